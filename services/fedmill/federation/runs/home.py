"""The project that a new run goes into, and what that means for its spec."""

from collections.abc import Set
from typing import Any

from fedmill.federation.access import projects
from fedmill.federation.access.authorization import Action, authorize
from fedmill.federation.access.tokens import Caller
from fedmill.federation.names import is_name, listing
from fedmill.federation.spec import Spec
from fedmill.storage.store import Transaction
from fedmill.storage.tables import Project
from fedmill_client.errors import InvalidSpec, NotFound


def find(tx: Transaction, caller: Caller, named: str | None, *, lock: projects.Lock = None) -> Project:
    try:
        project = projects.get(tx, named or caller.project or projects.DEFAULT, lock=lock)
        authorize(caller, Action.MANAGE_RUNS, project)
    except NotFound as error:
        raise InvalidSpec(f"project: {error.detail}") from None
    return project


def sites_for(tx: Transaction, caller: Caller, document: Any) -> list[str] | None:
    """The sites of the project that an unchecked spec names. Checking the spec refuses one that is no name."""
    named = document.get("project") if isinstance(document, dict) else None
    return find(tx, caller, named if isinstance(named, str) and is_name(named) else None).sites


def with_quorum(document: Any, project_sites: list[str] | None) -> Any:
    """In a project that lists its sites, ``"*"`` waits for as many as it has now, unless the spec says otherwise."""
    if not isinstance(document, dict) or project_sites is None or document.get("sites") not in ("*", ["*"]):
        return document
    has_uris = isinstance(data := document.get("data"), dict) and data.get("uris")
    if has_uris or any(document.get(key) is not None for key in ("updates_per_round", "sample")):
        return document
    return document | {"updates_per_round": len(project_sites)}


def named_sites(spec: Spec) -> frozenset[str]:
    return frozenset(spec.members or () if spec.sites == "*" else spec.sites)


def require_members(project: str, its_sites: list[str] | None, named: Set[str]) -> None:
    if its_sites is not None and (strangers := sorted(named - set(its_sites))):
        raise InvalidSpec(
            f"sites: project {project!r} does not have {listing(strangers)}; "
            f"its sites are {listing(its_sites, 10)}, and only an admin can add to them"
        )

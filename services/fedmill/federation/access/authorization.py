"""Who may do what. Every route names its action, and every run that it touches passes through here."""

from collections.abc import Iterable, Iterator
from enum import Enum, auto

from fedmill.federation.access.tokens import Caller, Role
from fedmill.federation.lookup import spec_of
from fedmill.storage.tables import Run
from fedmill_client.errors import Forbidden


class Action(Enum):
    LOOK_AROUND = auto()
    """Learn who one is, and which runs one can see."""
    READ = auto()
    """Read any record but weights and tokens."""
    READ_WEIGHTS = auto()
    """Download ``latest``, or a model that a task of one's own names."""
    READ_ANY_WEIGHTS = auto()
    MANAGE_RUNS = auto()
    MANAGE_ACCESS = auto()
    TAKE_PART = auto()
    """Take tasks and answer them."""


_GRANTS = {
    Role.ADMIN: set(Action) - {Action.TAKE_PART},
    Role.VIEWER: {Action.LOOK_AROUND, Action.READ},
    Role.SITE: {Action.LOOK_AROUND, Action.READ_WEIGHTS, Action.TAKE_PART},
}


def roles_for(action: Action) -> list[Role]:
    return [role for role, actions in _GRANTS.items() if action in actions]


def authorize(caller: Caller, action: Action, run: Run | None = None) -> None:
    """Raises ``Forbidden`` unless the caller may do this, and do it to this run if one is given."""
    if action not in _GRANTS[caller.role]:
        if caller.site and action is Action.READ_ANY_WEIGHTS:
            raise Forbidden("a site can download only latest, and the models that its tasks name")
        roles = " or ".join(roles_for(action))
        raise Forbidden(f"this needs a token with the role {roles}; yours has {caller.role}")
    if run is not None and not _can_see(caller, run):
        raise Forbidden(f"site {caller.site!r} does not take part in run {run.name!r}")


def visible(caller: Caller, runs: Iterable[Run]) -> Iterator[Run]:
    """Those of the runs that the caller may find in a list."""
    return (run for run in runs if _can_see(caller, run))


def _can_see(caller: Caller, run: Run) -> bool:
    return caller.site is None or spec_of(run).admits(caller.site)

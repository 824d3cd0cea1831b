"""Finds a run and its rounds, and caches its parsed spec, members and tensor layout."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from sqlalchemy import bindparam, select

from fedmill.aggregation.editions import EDITIONS, Edition
from fedmill.aggregation.method.components import STORED
from fedmill.federation.names import is_storable
from fedmill.federation.spec import Spec
from fedmill.federation.spec.warnings import warnings
from fedmill.storage.store import Transaction
from fedmill.storage.tables import Decline, Round, Run, Task, Update
from fedmill_client.errors import NotFound
from fedmill_client.wire.header import Layout

_BY_NAME = select(Run).where(Run.name == bindparam("name"))
_LOCKED_BY_NAME = _BY_NAME.with_for_update(key_share=True)
_LOCKED_BY_ID = select(Run).where(Run.id == bindparam("id")).with_for_update(key_share=True)
_LIVE = (
    select(Round).where(Round.run_id == bindparam("run_id"), Round.ended_at.is_(None)).order_by(Round.number)
)
LAST_UPDATE = (
    select(Task.uid, Update.round)
    .join(Task, Task.id == Update.task_id)
    .where(Update.run_id == bindparam("run_id"), Update.site == bindparam("site"))
    .order_by(Update.round.desc())
    .limit(1)
)
"""The task and round of a site's latest update in a run."""


def get(tx: Transaction, name: str, *, lock: bool = False) -> Run:
    run = tx.scalar(_LOCKED_BY_NAME if lock else _BY_NAME, {"name": name}) if is_storable(name) else None
    if run is None:
        raise no_run(name)
    return run


def no_run(name: str) -> NotFound:
    return NotFound(f"there is no run named {name[:80]!r}")


def lock(tx: Transaction, run_id: int) -> Run | None:
    """The run, locked until the transaction ends, unless it has been deleted."""
    return tx.scalar(_LOCKED_BY_ID, {"id": run_id})


def live_rounds(tx: Transaction, run: Run) -> list[Round]:
    """The rounds that are open or aggregating, oldest first. Only under ``async`` are there several."""
    return list(tx.scalars(_LIVE, {"run_id": run.id}))


def round(tx: Transaction, run: Run, number: int) -> Round:
    round = tx.get(Round, (run.id, number)) if 1 <= number <= run.opened_rounds else None
    if round is None:
        has = f"rounds 1 to {run.opened_rounds}" if run.opened_rounds else "no rounds yet"
        raise NotFound(f"run {run.name!r} has no round {number}; it has {has}")
    return round


@dataclass
class _Parsed:
    spec: Spec | None = None
    layout: Layout | None = None
    warnings: list[str] | None = None
    members: tuple[frozenset[str] | None] | None = None
    for_sites: dict[str, Any] | None = None


@lru_cache(maxsize=256)
def _parsed(revision: str) -> _Parsed:
    """A revision is random and its contents never change, so this cache cannot go stale."""
    return _Parsed()


def spec_of(run: Run) -> Spec:
    parsed = _parsed(run.revision)
    if parsed.spec is None:
        parsed.spec = Spec.model_validate(run.spec, context=STORED)
    return parsed.spec


def site_spec_of(run: Run) -> dict[str, Any]:
    """The spec as every site may see it: with no site's name or URI. Callers must not change it."""
    parsed = _parsed(run.revision)
    if parsed.for_sites is None:
        document = spec_of(run).model_dump(mode="json", exclude={"sites": True, "data": {"uri", "uris"}})
        parsed.for_sites = document | {"project": run.project}
    return parsed.for_sites


def members_of(run: Run) -> frozenset[str] | None:
    """The sites that both its spec and its project admit, or None if any may take part."""
    parsed = _parsed(run.revision)
    if parsed.members is None:
        named, pool = spec_of(run).members, run.project_sites
        parsed.members = (named if pool is None else frozenset(pool).intersection(named or pool),)
    return parsed.members[0]


def admits(run: Run, site: str) -> bool:
    return (members := members_of(run)) is None or site in members


def decline_of(tx: Transaction, run: Run, site: str) -> Decline | None:
    return tx.get(Decline, (run.id, site)) if run.declines else None


def layout_of(run: Run) -> Layout:
    """The types and shapes that all of a run's models share; in an analysis, those of the step's sums."""
    parsed = _parsed(run.revision)
    if parsed.layout is None:
        assert run.layout is not None, "the run has no model yet"
        parsed.layout = {name: (dtype, tuple(shape)) for name, (dtype, shape) in run.layout.items()}
    return parsed.layout


def warnings_of(run: Run) -> list[str]:
    parsed = _parsed(run.revision)
    if parsed.warnings is None:
        parsed.warnings = warnings(spec_of(run), layout_of(run) if run.latest else None)
    return parsed.warnings


def edition_of(run: Run) -> Edition:
    return EDITIONS[run.edition]

"""Finding a run, and its spec and tensor layout in parsed form."""

from dataclasses import dataclass
from functools import lru_cache

from sqlalchemy import bindparam, select

from fedmill.aggregation.components import STORED
from fedmill.federation.names import is_storable
from fedmill.federation.spec import Spec
from fedmill.storage.store import Transaction
from fedmill.storage.tables import Run
from fedmill_client.errors import Forbidden, NotFound
from fedmill_client.wire.header import Layout

_BY_NAME = select(Run).where(Run.name == bindparam("name"))
_LOCKED_BY_NAME = _BY_NAME.with_for_update(key_share=True)
_LOCKED_BY_ID = select(Run).where(Run.id == bindparam("id")).with_for_update(key_share=True)


def get(tx: Transaction, name: str, *, lock: bool = False) -> Run:
    key = ("locked run" if lock else "run", name)
    if key not in tx.fetched and is_storable(name):
        tx.fetched[key] = tx.scalar(_LOCKED_BY_NAME if lock else _BY_NAME, {"name": name})
    run: Run | None = tx.fetched.get(key)
    if run is None:
        raise NotFound(f"there is no run named {name[:80]!r}")
    return run


def lock(tx: Transaction, run_id: int) -> Run | None:
    """The run, locked until the transaction ends, unless it has been deleted."""
    return tx.scalar(_LOCKED_BY_ID, {"id": run_id})


@dataclass
class _Parsed:
    spec: Spec | None = None
    layout: Layout | None = None


@lru_cache(maxsize=256)
def _parsed(revision: str) -> _Parsed:
    """A revision is random and its contents never change, so this cache cannot go stale."""
    return _Parsed()


def spec_of(run: Run) -> Spec:
    parsed = _parsed(run.revision)
    if parsed.spec is None:
        parsed.spec = Spec.model_validate(run.spec, context=STORED)
    return parsed.spec


def layout_of(run: Run) -> Layout:
    """The types and shapes that all of a run's models share."""
    parsed = _parsed(run.revision)
    if parsed.layout is None:
        assert run.layout is not None, "the run has no model yet"
        parsed.layout = {name: (dtype, tuple(shape)) for name, (dtype, shape) in run.layout.items()}
    return parsed.layout


def require_member(run: Run, site: str) -> None:
    if not spec_of(run).admits(site):
        raise Forbidden(f"site {site!r} does not take part in run {run.name!r}")

"""What a site asks for, and which of its runs can give it."""

from dataclasses import dataclass

from sqlalchemy import ColumnElement, select

from fedmill.federation import lookup
from fedmill.federation.access.authorization import visible
from fedmill.federation.access.tokens import Caller
from fedmill.federation.states import RunState, TaskKind
from fedmill.storage.store import Transaction
from fedmill.storage.tables import Decline, Evaluation, Run
from fedmill_client.errors import Conflict


@dataclass(frozen=True)
class Wish:
    kinds: frozenset[TaskKind]
    features: frozenset[str]
    """What the site's client knows beyond the first release."""
    apps_only: bool = False
    skip: frozenset[str] = frozenset()

    def suits(self, run: Run) -> bool:
        spec = lookup.spec_of(run)
        has_work_for_an_agent = spec.app is not None or spec.analysis is not None
        return (
            run.name not in self.skip
            and spec.required_features <= self.features
            and (has_work_for_an_agent or not self.apps_only)
        )

    def require_features(self, run: Run) -> None:
        if lacking := sorted(lookup.spec_of(run).required_features - self.features):
            raise Conflict(
                f"run {run.name!r} needs a client that supports {' and '.join(lacking)}, since any other would send "
                "its update unprotected; upgrade fedmill at this site"
            )


def runs_to_ask(tx: Transaction, caller: Caller, wish: Wish, after: str | None) -> list[str]:
    """The site's runs that may have a task. They take turns by name, beginning after ``after``."""
    has_work: ColumnElement[bool] = Run.state.in_([RunState.RUNNING, RunState.PAUSED])
    if TaskKind.EVALUATE in wish.kinds:
        has_work |= Run.id.in_(select(Evaluation.run_id).where(Evaluation.closed_at.is_(None)))
    declined = select(Decline).where(Decline.run_id == Run.id, Decline.site == caller.site).exists()
    runs = tx.scalars(select(Run).where(has_work, ~declined)).all()
    names = [run.name for run in visible(caller, runs) if wish.suits(run)]
    return sorted(names, key=lambda name: (name <= (after or ""), name))

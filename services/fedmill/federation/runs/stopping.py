"""Ends a run before its last round: by hand, or when ``best.patience`` has run out."""

from sqlalchemy import func, select

from fedmill.federation import events, lookup, topics
from fedmill.federation.lookup import spec_of
from fedmill.federation.models import inventory, retention
from fedmill.federation.rounds import clock
from fedmill.federation.runs import lifecycle
from fedmill.federation.runs.kinds import kind_of
from fedmill.federation.states import RunState
from fedmill.storage.store import Transaction
from fedmill.storage.tables import Model, Run
from fedmill_client.errors import Conflict


def finish(tx: Transaction, run: Run) -> None:
    """Saying it twice is the same as saying it once."""
    if run.state == RunState.FINISHED:
        return
    if run.state not in (RunState.RUNNING, RunState.PAUSED):
        raise Conflict(f"cannot finish run {run.name!r}: it is {run.state}")
    if not kind_of(run).has_set_rounds:
        raise Conflict(f"run {run.name!r} has no result before its last round; you can cancel it")
    if run.state == RunState.PAUSED:
        clock.start(tx, run)
        tx.signal(topics.tasks_of(run.name))
    _stop(tx, run, f"{tx.actor} finished it early")


def apply_patience(tx: Transaction, run: Run) -> None:
    """Counts the scored models in today's lineage that came after ``best``."""
    best = spec_of(run).best
    if best is None or best.patience is None or run.best is None or run.state != RunState.RUNNING:
        return
    since = max(inventory.get(tx, run.id, run.best).round or 0, run.patient_after)
    later = (Model.run_id == run.id, Model.round > since, Model.in_lineage, Model.score.is_not(None))
    if tx.scalars(select(func.count()).where(*later)).one() >= best.patience:
        _stop(
            tx,
            run,
            f"best.patience: none of {best.patience} scored models in a row was better than {run.best}",
        )


def _stop(tx: Transaction, run: Run, reason: str) -> None:
    """Abandons the rounds under way, so that ``latest`` is the last model. The final evaluation follows."""
    if run.completed_rounds < run.round_limit:
        run.round_limit, run.stop_reason = run.completed_rounds, reason
        run.rounds_cut += len(lookup.live_rounds(tx, run))
        events.record(tx, run, "run.stopped", reason=reason)
        lifecycle.abandon_rounds(tx, run, "the run was finished early")
        retention.tidy(tx, run)
    lifecycle.advance(tx, run)

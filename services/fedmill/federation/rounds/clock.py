"""A run's clock, which stands still while the run is paused."""

from datetime import datetime, timedelta

from fedmill.federation import events, lookup
from fedmill.federation.states import RunState
from fedmill.storage.store import Transaction
from fedmill.storage.tables import Round, Run, now


def time_of(run: Run) -> datetime:
    return run.paused_at or now()


def start_deadline(run: Run, round: Round) -> None:
    if round.deadline is not None and round.deadline_at is None:
        round.deadline_at = time_of(run) + timedelta(seconds=round.deadline)


def pause(tx: Transaction, run: Run, reason: str | None = None) -> None:
    run.state, run.reason, run.paused_at = RunState.PAUSED, reason, time_of(run)
    events.record(tx, run, "run.paused", reason=reason)


def start(tx: Transaction, run: Run) -> None:
    """Starts or resumes the run. Its deadlines move by the length of the pause."""
    if run.paused_at:
        length = now() - run.paused_at
        for round in lookup.live_rounds(tx, run):
            round.deadline_at = round.deadline_at and round.deadline_at + length
            round.grace_at = round.grace_at and round.grace_at + length
        run.finish_by = run.finish_by and run.finish_by + length
    events.record(tx, run, "run.resumed" if run.paused_at else "run.started")
    run.state, run.reason, run.paused_at = RunState.RUNNING, None, None
    run.started_at = run.started_at or now()

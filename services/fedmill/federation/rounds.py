"""A round from its opening to its end. What follows from each step is up to ``course``."""

from datetime import datetime, timedelta

from sqlalchemy import bindparam, select, update

from fedmill.aggregation.stages import stages
from fedmill.federation import events, jobs, sampling, topics, workers
from fedmill.federation.closing import close_tasks
from fedmill.federation.lookup import spec_of
from fedmill.federation.states import RoundState
from fedmill.storage.store import Transaction
from fedmill.storage.tables import Job, Round, Run, Task, Update, now
from fedmill_client.errors import NotFound

MAX_SHARDS = 64
_LIVE = (
    select(Round).where(Round.run_id == bindparam("run_id"), Round.ended_at.is_(None)).order_by(Round.number)
)


def live(tx: Transaction, run: Run) -> list[Round]:
    """The rounds that are open or aggregating, oldest first. Only under ``async`` are there several."""
    return list(tx.scalars(_LIVE, {"run_id": run.id}))


def get(tx: Transaction, run: Run, number: int) -> Round:
    round = tx.get(Round, (run.id, number)) if 1 <= number <= run.opened_rounds else None
    if round is None:
        has = f"rounds 1 to {run.opened_rounds}" if run.opened_rounds else "no rounds yet"
        raise NotFound(f"run {run.name!r} has no round {number}; it has {has}")
    return round


def clock(run: Run) -> datetime:
    """The run's own time, which stands still while it is paused."""
    return run.paused_at or now()


def open_next(tx: Transaction, run: Run) -> Round:
    spec = spec_of(run)
    run.opened_rounds += 1
    round = Round(
        run_id=run.id,
        number=run.opened_rounds,
        state=RoundState.OPEN,
        rounds=run.round_limit,
        updates_per_round=spec.wanted,
        min_updates=spec.needed,
        deadline=spec.deadline,
        grace=spec.grace,
        config=spec.config,
    )
    tx.add(round)
    tx.flush()
    sampling.draw(tx, run, round)
    events.record(tx, run, "round.opened", round=round.number)
    tx.signal(topics.tasks_of(run.name))
    return round


def start_deadline(run: Run, round: Round) -> None:
    if round.deadline is not None and round.deadline_at is None:
        round.deadline_at = clock(run) + timedelta(seconds=round.deadline)


def review(tx: Transaction, run: Run, round: Round) -> bool:
    """Applies the quorum and the clock to an open round, and says whether it has closed."""
    time = clock(run)
    has_quorum = round.accepted >= round.min_updates
    if has_quorum and round.grace is not None and round.grace_at is None:
        round.grace_at = time + timedelta(seconds=round.grace)
    past_deadline = round.deadline_at is not None and round.deadline_at <= time
    past_grace = round.grace_at is not None and round.grace_at <= time

    if round.accepted >= round.updates_per_round or (
        has_quorum and (past_deadline or past_grace or round.overdue)
    ):
        close(tx, run, round)
        return True
    if past_deadline:
        if not round.overdue:
            round.overdue = True
            events.record(tx, run, "round.overdue", round=round.number, accepted=round.accepted)
        if round.draws:
            sampling.draw(tx, run, round)
            round.deadline_at = None
            start_deadline(run, round)
    return False


def close(tx: Transaction, run: Run, round: Round) -> None:
    round.state, round.closed_at = RoundState.AGGREGATING, now()
    sampling.forget(tx, round)
    if not spec_of(run).is_async:
        close_tasks(tx, run, Task.round == round.number)
    events.record(tx, run, "round.closed", round=round.number, accepted=round.accepted)


def queue(tx: Transaction, run: Run, round: Round) -> None:
    """Queues the first stage of a closed round, split if it is large and several workers can share it."""
    spec = spec_of(run)
    round.base = run.latest
    round.shards = min(max(round.bytes_uploaded // tx.store.shard_bytes, 1), MAX_SHARDS)
    if round.shards > 1:
        # Shards beyond the number of workers only add files to write and read.
        round.shards = min(round.shards, max(len(workers.alive(tx, spec.device)), 1))
    stage, count = stages(spec, round.shards)[0]
    jobs.enqueue(tx, run.id, round.number, stage, range(count), spec.device)


def end(tx: Transaction, run: Run, round: Round, state: RoundState) -> None:
    round.state, round.ended_at = state, now()
    round.run_state, round.completed_rounds = run.state, run.completed_rounds
    run.ended_rounds = round.number
    run.bytes_uploaded += round.bytes_uploaded
    run.bytes_downloaded += round.bytes_downloaded
    jobs.remove(tx, Job.run_id == run.id, Job.round == round.number)


def fail(tx: Transaction, run: Run, round: Round, reason: str) -> None:
    """Ends a round with no model."""
    round.reason = reason
    sampling.forget(tx, round)
    end(tx, run, round, RoundState.FAILED)
    # Updates that wait in later rounds were counted as one version staler than they now will be.
    later = (Update.run_id == run.id, Update.round > round.number, Update.staleness > 0)
    tx.execute(update(Update).where(*later).values(staleness=Update.staleness - 1))
    events.record(tx, run, "round.failed", round=round.number, reason=reason)

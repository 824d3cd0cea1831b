"""Opens and ends rounds. What happens in between is up to the run's round protocol."""

import secrets

from sqlalchemy import update

from fedmill.federation import events, queue, topics
from fedmill.federation.lookup import spec_of
from fedmill.federation.privacy import accounts
from fedmill.federation.rounds import attendance, phases, sampling, scheduling
from fedmill.federation.states import RoundState
from fedmill.storage.store import Transaction
from fedmill.storage.tables import Job, Round, Run, Update, now
from fedmill_client.wire.secure.messages import ROUND_ID_BYTES


def open_next(tx: Transaction, run: Run) -> Round:
    spec = spec_of(run)
    config = scheduling.next_config(tx, run)
    run.opened_rounds += 1
    sample = sampling.size(tx, run)
    round = Round(
        run_id=run.id,
        number=run.opened_rounds,
        state=RoundState.OPEN,
        rounds=run.round_limit,
        sample=sample,
        **spec.quorum_for(sample)._asdict(),
        deadline=spec.deadline,
        grace=spec.grace,
        config=config,
    )
    if spec.secure:
        round.secure_id, round.phase = secrets.token_hex(ROUND_ID_BYTES), phases.Phase.OFFER
    tx.add(round)
    tx.flush()
    sampling.draw(tx, run, round)
    events.record(tx, run, "round.opened", round=round.number)
    tx.signal(topics.tasks_of(run.name))
    return round


def end(tx: Transaction, run: Run, round: Round, state: RoundState) -> None:
    round.state, round.ended_at = state, now()
    round.run_state, round.completed_rounds = run.state, run.completed_rounds
    run.ended_rounds = round.number
    run.bytes_uploaded += round.bytes_uploaded
    run.bytes_downloaded += round.bytes_downloaded
    queue.remove(tx, Job.run_id == run.id, Job.round == round.number)
    if round.phase:
        phases.wake_sites(tx, round)


def fail(tx: Transaction, run: Run, round: Round, reason: str) -> None:
    """Ends a round with no model."""
    round.reason = reason
    attendance.record(tx, run, round)
    sampling.forget(tx, round)
    accounts.on_failed(tx, run, round)
    end(tx, run, round, RoundState.FAILED)
    # Updates that wait in later rounds were counted as one version staler than they now will be.
    later = (Update.run_id == run.id, Update.round > round.number, Update.staleness > 0)
    tx.execute(update(Update).where(*later).values(staleness=Update.staleness - 1))
    events.record(tx, run, "round.failed", round=round.number, reason=reason)

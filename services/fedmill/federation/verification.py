"""Recomputing a round from its kept updates, to confirm its model's digest."""

from sqlalchemy import select

from fedmill.federation import events, inventory, jobs, retention
from fedmill.federation.lookup import spec_of
from fedmill.federation.states import RoundState
from fedmill.storage.store import Transaction
from fedmill.storage.tables import Job, Round, Run, Update, now
from fedmill_client.errors import Conflict, Pruned


def request(tx: Transaction, run: Run, round: Round) -> None:
    spec = spec_of(run)
    if round.state != RoundState.COMPLETED:
        raise Conflict(f"round {round.number} is {round.state}, so it has no model to verify")
    if spec.privacy:
        raise Conflict("a private round cannot be recomputed: its noise is never stored")
    of_round = (Update.run_id == run.id, Update.round == round.number)
    if tx.scalar(select(Update.site).where(*of_round, Update.blob.is_(None)).limit(1)):
        raise Pruned(
            f"the updates of round {round.number} were not kept; keep_updates is {spec.keep_updates}"
        )
    if round.verification is None or round.verification["state"] != "pending":
        round.verification = {"state": "pending", "at": now().isoformat()}
        # Bytes are promised only for one type of processor.
        device = "cuda" if "cuda" in (round.device or "") else "cpu"
        jobs.enqueue(tx, run.id, round.number, jobs.VERIFY, [0], device)
        events.record(tx, run, "verification.requested", round=round.number)


def conclude(
    tx: Transaction, run: Run, round: Round, job: Job, sha256: str | None, reason: str | None = None
) -> None:
    expected = inventory.get(tx, run.id, round.model).sha256
    state = "failed" if sha256 is None else "confirmed" if sha256 == expected else "differs"
    round.verification = {"state": state, "sha256": sha256, "reason": reason, "at": now().isoformat()}
    jobs.remove(tx, Job.id == job.id)
    retention.tidy(tx, run)
    events.record(tx, run, f"verification.{state}", round=round.number, sha256=sha256, reason=reason)

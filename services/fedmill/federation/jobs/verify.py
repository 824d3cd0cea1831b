"""Recomputes a completed round from its kept updates, to confirm its model's digest."""

from dataclasses import replace

from sqlalchemy import select

from fedmill.federation import events, queue
from fedmill.federation.jobs.aggregate import Aggregate, RoundInput, run_stage
from fedmill.federation.jobs.base import Held, JobKind, Workspace
from fedmill.federation.lookup import spec_of
from fedmill.federation.models import inventory, retention
from fedmill.federation.queue import Claim
from fedmill.federation.states import RoundState
from fedmill.storage.store import Transaction
from fedmill.storage.tables import Job, Round, Run, Update, now
from fedmill_client.errors import Conflict, Pruned

STAGE = "verify"


def request(tx: Transaction, run: Run, round: Round) -> None:
    spec = spec_of(run)
    if round.state != RoundState.COMPLETED:
        raise Conflict(f"round {round.number} is {round.state}, so it has no model to verify")
    if round.model is None:
        raise Conflict(f"round {round.number} is a step of an analysis, so it has no model to verify")
    if spec.site_privacy:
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
        queue.enqueue(tx, run.id, round.number, STAGE, [0], device)
        events.record(tx, run, "verification.requested", round=round.number)


class Verify(JobKind[RoundInput, str]):
    stages = (STAGE,)

    def load(self, tx: Transaction, run: Run, round: Round, claim: Claim) -> RoundInput:
        return replace(Aggregate().load(tx, run, round, claim), stage="whole", shards=1)

    def compute(self, given: RoundInput, workspace: Workspace) -> str:
        result = run_stage(given, workspace, workspace.scratch_file(), workspace.scratch_file())
        assert result is not None
        return result.sha256

    def commit(self, tx: Transaction, held: Held, result: str) -> None:
        _conclude(tx, held, result, None)

    def give_up(self, tx: Transaction, held: Held, reason: str) -> None:
        _conclude(tx, held, None, reason)


def _conclude(tx: Transaction, held: Held, sha256: str | None, reason: str | None) -> None:
    run, round, job, _ = held
    expected = inventory.get(tx, run.id, round.model).sha256
    state = "failed" if sha256 is None else "confirmed" if sha256 == expected else "differs"
    round.verification = {"state": state, "sha256": sha256, "reason": reason, "at": now().isoformat()}
    queue.remove(tx, Job.id == job.id)
    retention.tidy(tx, run)
    events.record(tx, run, f"verification.{state}", round=round.number, sha256=sha256, reason=reason)

"""The outcome of a job of any kind: its result is committed once, under its fence, or it is tried again."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from sqlalchemy import select

from fedmill.federation import jobs, lookup, queue, workers
from fedmill.federation.jobs.base import Held
from fedmill.federation.queue import Claim
from fedmill.federation.runs import lifecycle
from fedmill.storage.store import Blob, Transaction
from fedmill.storage.tables import BLOB_COLUMNS, Round
from fedmill_client.errors import FedmillError

RETRY_SECONDS = 0.25
DEVICE_RETRY_SECONDS = 2


@dataclass(frozen=True)
class Outcomes:
    """The ways in which one claim can end. Each may be repeated."""

    claim: Claim
    shard_bytes: int
    """For the next round, which may be waiting to be queued."""

    def commit(self, tx: Transaction, result: object, blobs: Sequence[Blob], seconds: float) -> bool:
        """Records the result, or drops its blobs if the claim has lapsed, and says which."""
        if (held := self._hold(tx)) is None:
            # The claim may have lapsed by this very result's commit, if word of that was lost.
            keys = {blob.key for blob in blobs}
            for column in BLOB_COLUMNS:
                of_run = select(column).where(column.class_.run_id == self.claim.run_id, column.is_not(None))
                keys -= set(tx.scalars(of_run.where(column.in_(keys))))
            tx.discard(*keys)
            return False
        self._end(tx, held, jobs.kind_of(self.claim.stage).commit, result)
        workers.note_job(tx, self.claim.worker, held.run.project, seconds, sum(blob.size for blob in blobs))
        return True

    def postpone(self, tx: Transaction, error: str, wait_seconds: float) -> None:
        """The job met a full disk or a service that is down. That is not its fault, and costs no attempt."""
        if job := queue.held(tx, self.claim):
            job.attempts -= 1
            queue.release(job, error, wait_seconds)

    def device_fault(self, tx: Transaction, error: FedmillError) -> None:
        """A GPU that is full or has failed never costs a round its updates."""
        if (held := self._hold(tx)) and not jobs.kind_of(self.claim.stage).avoid_device_fault(
            tx, held, error
        ):
            held.job.attempts = 1  # Enough for the next try to know that it is not the first.
            queue.release(held.job, error.detail, DEVICE_RETRY_SECONDS)

    def crash(self, tx: Transaction, error: str | None = None) -> bool:
        """The job raised ``error``, or has used up its attempts by killing the workers that took it.

        Says whether that counts. Once a claim has lapsed, the job's files may go at any moment.
        """
        if held := self._hold(tx):
            if error is not None and held.job.attempts < queue.MAX_ATTEMPTS:
                queue.release(held.job, error, RETRY_SECONDS * held.job.attempts)
            else:
                self.give_up(tx, f"its job crashed {queue.MAX_ATTEMPTS} times: {error or held.job.error}")
        return held is not None

    def give_up(self, tx: Transaction, reason: str) -> None:
        """No further attempt would help."""
        if held := self._hold(tx):
            self._end(tx, held, jobs.kind_of(self.claim.stage).give_up, reason)

    def _hold(self, tx: Transaction) -> Held | None:
        run = lookup.lock(tx, self.claim.run_id)
        job = queue.held(tx, self.claim) if run else None
        if run is None or job is None or job.done:
            return None
        return Held(run, tx.get_one(Round, (run.id, job.round)), job, self.claim.device)

    def _end(self, tx: Transaction, held: Held, record: Callable[..., None], detail: object) -> None:
        was_live = held.round.ended_at is None
        record(tx, held, detail)
        if held.round.ended_at:
            lifecycle.after_round(tx, held.run, self.shard_bytes)
            if was_live:
                held.round.run_state = held.run.state

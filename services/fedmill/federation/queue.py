"""The queue of jobs: rows with a lease, a fence and a count of attempts.

The broker only wakes workers. Whether a job exists, who holds it and whether it is done is decided here.
"""

import uuid
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import ColumnElement, bindparam, delete, func, or_, select, update

from fedmill.federation import topics, workers
from fedmill.storage.store import Transaction
from fedmill.storage.tables import Job, Run, Worker, now

MAX_ATTEMPTS = 5
ANNOUNCE_AGAIN = timedelta(seconds=3)

_CLAIMABLE = ~Job.done & (Job.available_at <= bindparam("at"))
_ANY_CLAIMABLE = select(Job.id).where(_CLAIMABLE).limit(1)
_LAST_SERVED = func.coalesce(
    select(Worker.last_served).where(Worker.name == bindparam("worker")).scalar_subquery(), ""
)
_NEXT = (
    select(Job, Run.project, _LAST_SERVED)
    .join(Run, Run.id == Job.run_id)
    .where(_CLAIMABLE)
    .order_by(Run.project <= _LAST_SERVED, Run.project, Job.id)
    .limit(1)
    .with_for_update(skip_locked=True, of=Job)
)
_NEXT_FOR_CPU = _NEXT.where(Job.device != "cuda")
_HELD = select(Job).where(Job.id == bindparam("id"), Job.fence == bindparam("fence")).with_for_update()
_UNANNOUNCED = _CLAIMABLE & or_(Job.announced_at.is_(None), Job.announced_at < bindparam("before"))
_ANY_UNANNOUNCED = select(Job.id).where(_UNANNOUNCED).limit(1)
_ANNOUNCE = (
    update(Job)
    .where(Job.id.in_(select(Job.id).where(_UNANNOUNCED).with_for_update(skip_locked=True)))
    .values(announced_at=bindparam("at"))
    .returning(Job.device)
)


@dataclass(frozen=True)
class Claim:
    """A worker's hold on a job. It is good for as long as the job's row has this fence."""

    job_id: int
    fence: str
    worker: str
    run_id: int
    round: int
    stage: str
    item: int
    device: str
    attempts: int


def enqueue(tx: Transaction, run_id: int, round: int, stage: str, items: Iterable[int], device: str) -> None:
    tx.add_all(Job(run_id=run_id, round=round, stage=stage, item=item, device=device) for item in items)
    tx.signal(topics.JOBS)


def remove(tx: Transaction, *conditions: ColumnElement[bool]) -> None:
    """Removes jobs with their outputs. Whoever is working on one can no longer commit."""
    tx.discard(*tx.scalars(delete(Job).where(*conditions).returning(Job.output)))


def any_claimable(tx: Transaction, for_seconds: float = 0) -> bool:
    """Whether a job could have been claimed for at least so long."""
    return tx.connection().scalar(_ANY_CLAIMABLE, {"at": now() - timedelta(seconds=for_seconds)}) is not None


def claim(tx: Transaction, worker: str, device: str, lease_seconds: float) -> Claim | None:
    """Takes a job that nobody holds and that a worker with this device can do.

    Each worker goes round the projects that have one, and takes a project's oldest.
    """
    query = _NEXT if device.startswith("cuda") else _NEXT_FOR_CPU
    found = tx.execute(query, {"worker": worker, "at": now()}).first()
    if found is None:
        return None
    job, project, last_served = found
    if project != last_served:
        tx.execute(update(Worker).where(Worker.name == worker).values(last_served=project))
    if job.fence is not None:
        job.error = f"worker {job.worker} died or hung while it held the job; it may have run out of memory"
    job.attempts += 1
    job.fence, job.worker, job.announced_at = uuid.uuid4().hex, worker, None
    job.claimed_at = job.claimed_at or now()
    job.available_at = now() + timedelta(seconds=lease_seconds)
    on = "cpu" if job.device == "cpu" else device
    return Claim(job.id, job.fence, worker, job.run_id, job.round, job.stage, job.item, on, job.attempts)


def renew(tx: Transaction, claim: Claim, lease_seconds: float) -> None:
    until = now() + timedelta(seconds=lease_seconds)
    tx.execute(update(Job).where(Job.id == claim.job_id, Job.fence == claim.fence).values(available_at=until))


def held(tx: Transaction, claim: Claim) -> Job | None:
    """The claim's job, locked, unless another worker has taken it over or it has been removed."""
    return tx.scalar(_HELD, {"id": claim.job_id, "fence": claim.fence})


def release(job: Job, error: str, wait_seconds: float) -> None:
    job.fence, job.error, job.available_at = None, error, now() + timedelta(seconds=wait_seconds)


def release_all_of(tx: Transaction, worker: str, error: str) -> None:
    """The worker knows that its job's process is dead, so nobody need wait for the lease to end."""
    its_own = select(Job).where(Job.worker == worker, Job.fence.is_not(None), ~Job.done)
    for job in tx.scalars(its_own.with_for_update()):
        release(job, error, 0)
        tx.signal(topics.JOBS)


def any_unannounced(tx: Transaction) -> bool:
    return tx.connection().scalar(_ANY_UNANNOUNCED, _announcing()) is not None


def announce(tx: Transaction) -> dict[str, int]:
    """How many workers to wake, by the device asked for. A job is due again while nobody claims it."""
    due = Counter(tx.connection().scalars(_ANNOUNCE, _announcing()))
    # A woken worker goes on until no job is left, and one that starts looks by itself.
    return {device: min(count, len(workers.alive(tx, device))) for device, count in due.items()}


def _announcing() -> dict[str, datetime]:
    return {"at": now(), "before": now() - ANNOUNCE_AGAIN}

"""The queue of jobs: rows with a lease, a fence and a count of attempts.

The broker only wakes workers. Whether a job exists, who holds it and whether it is done is decided here.
"""

import uuid
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy import ColumnElement, delete, func, or_, select, update

from fedmill.federation import topics, workers
from fedmill.storage.store import Transaction
from fedmill.storage.tables import Job, Run, Worker, now

MAX_ATTEMPTS = 5
ANNOUNCE_AGAIN = timedelta(seconds=3)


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


def _claimable() -> ColumnElement[bool]:
    return ~Job.done & (Job.available_at <= now())


def any_claimable(tx: Transaction, for_seconds: float = 0) -> bool:
    """Whether a job could have been claimed for at least so long."""
    since = Job.available_at <= now() - timedelta(seconds=for_seconds)
    return tx.scalar(select(Job.id).where(~Job.done, since).limit(1)) is not None


def claim(tx: Transaction, worker: str, device: str, lease_seconds: float) -> Claim | None:
    """Takes a job that nobody holds and that a worker with this device can do.

    Each worker goes round the projects that have one, and takes a project's oldest.
    """
    last = func.coalesce(select(Worker.last_served).where(Worker.name == worker).scalar_subquery(), "")
    query = (
        select(Job, Run.project, last)
        .join(Run, Run.id == Job.run_id)
        .where(_claimable())
        .order_by(Run.project <= last, Run.project, Job.id)
        .limit(1)
        .with_for_update(skip_locked=True, of=Job)
    )
    found = tx.execute(query if device.startswith("cuda") else query.where(Job.device != "cuda")).first()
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
    return tx.scalar(select(Job).where(Job.id == claim.job_id, Job.fence == claim.fence).with_for_update())


def release(job: Job, error: str, wait_seconds: float) -> None:
    job.fence, job.error, job.available_at = None, error, now() + timedelta(seconds=wait_seconds)


def release_all_of(tx: Transaction, worker: str, error: str) -> None:
    """The worker knows that its job's process is dead, so nobody need wait for the lease to end."""
    its_own = select(Job).where(Job.worker == worker, Job.fence.is_not(None), ~Job.done)
    for job in tx.scalars(its_own.with_for_update()):
        release(job, error, 0)
        tx.signal(topics.JOBS)


def _unannounced() -> ColumnElement[bool]:
    return _claimable() & or_(Job.announced_at.is_(None), Job.announced_at < now() - ANNOUNCE_AGAIN)


def any_unannounced(tx: Transaction) -> bool:
    return tx.scalar(select(Job.id).where(_unannounced()).limit(1)) is not None


def announce(tx: Transaction) -> dict[str, int]:
    """How many workers to wake, by the device asked for. A job is due again while nobody claims it."""
    due = tx.scalars(select(Job).where(_unannounced()).with_for_update(skip_locked=True)).all()
    for job in due:
        job.announced_at = now()
    # A woken worker goes on until no job is left, and one that starts looks by itself.
    return {
        device: min(sum(job.device == device for job in due), len(workers.alive(tx, device)))
        for device in {job.device for job in due}
    }

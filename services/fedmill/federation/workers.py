"""The workers that are alive, and their devices."""

from datetime import timedelta
from typing import NamedTuple

from sqlalchemy import bindparam, delete, select

from fedmill.storage.store import Transaction
from fedmill.storage.tables import Worker, now

HEARTBEAT_SECONDS = 5
ALIVE_FOR = timedelta(seconds=4 * HEARTBEAT_SECONDS)
LISTED_FOR = timedelta(days=1)
_LOCKED = select(Worker).where(Worker.name == bindparam("name")).with_for_update()
_SEEN_SINCE = select(Worker).where(Worker.last_seen_at > bindparam("since"))


class Totals(NamedTuple):
    jobs_done: int = 0
    job_seconds: float = 0
    bytes_written: int = 0


def heartbeat(tx: Transaction, name: str, host: str, device: str, hardware: str) -> None:
    if worker := tx.scalar(select(Worker).where(Worker.name == name)):
        worker.last_seen_at = now()
    else:
        tx.execute(delete(Worker).where(Worker.last_seen_at < now() - LISTED_FOR))
        tx.add(Worker(name=name, host=host, device=device, hardware=hardware))


def note_job(tx: Transaction, name: str, project: str, seconds: float, written: int) -> None:
    if worker := tx.scalar(_LOCKED, {"name": name}):
        before = totals(worker, project)
        its_part = Totals(before.jobs_done + 1, before.job_seconds + seconds, before.bytes_written + written)
        worker.by_project = (worker.by_project or {}) | {project: its_part}
        worker.jobs_done += 1
        worker.job_seconds += seconds
        worker.bytes_written += written


def totals(worker: Worker, project: str | None) -> Totals:
    """Of its work for one project, or for all."""
    if project is None:
        return Totals(worker.jobs_done, worker.job_seconds, worker.bytes_written)
    return Totals(*(worker.by_project or {}).get(project, ()))


def forget(tx: Transaction, project: str) -> None:
    for worker in tx.scalars(select(Worker).order_by(Worker.id).with_for_update()):
        worker.by_project = {
            name: part for name, part in (worker.by_project or {}).items() if name != project
        }


def sign_off(tx: Transaction, name: str) -> None:
    tx.execute(delete(Worker).where(Worker.name == name))


def is_alive(worker: Worker) -> bool:
    return worker.last_seen_at > now() - ALIVE_FOR


def alive(tx: Transaction, device: str = "auto") -> list[Worker]:
    """The live workers that can serve a run which asks for this device."""
    found = tx.scalars(_SEEN_SINCE, {"since": now() - ALIVE_FOR})
    return [worker for worker in found if device != "cuda" or worker.device.startswith("cuda")]

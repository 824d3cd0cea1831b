"""The workers that are alive, and their devices."""

from datetime import timedelta

from sqlalchemy import delete, select

from fedmill.storage.store import Transaction
from fedmill.storage.tables import Worker, now

HEARTBEAT_SECONDS = 5
ALIVE_FOR = timedelta(seconds=4 * HEARTBEAT_SECONDS)
LISTED_FOR = timedelta(days=1)


def heartbeat(tx: Transaction, name: str, host: str, device: str, hardware: str) -> None:
    if worker := tx.scalar(select(Worker).where(Worker.name == name)):
        worker.last_seen_at = now()
    else:
        tx.execute(delete(Worker).where(Worker.last_seen_at < now() - LISTED_FOR))
        tx.add(Worker(name=name, host=host, device=device, hardware=hardware))


def sign_off(tx: Transaction, name: str) -> None:
    tx.execute(delete(Worker).where(Worker.name == name))


def is_alive(worker: Worker) -> bool:
    return worker.last_seen_at > now() - ALIVE_FOR


def alive(tx: Transaction, device: str = "auto") -> list[Worker]:
    """The live workers that can serve a run which asks for this device."""
    found = tx.scalars(select(Worker).where(Worker.last_seen_at > now() - ALIVE_FOR))
    return [worker for worker in found if device != "cuda" or worker.device.startswith("cuda")]

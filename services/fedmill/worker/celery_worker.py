"""``fedmill worker``: a Celery worker whose one spawned process does the jobs, on one device.

The parent sends heartbeats and outlives a job that crashes its process.
"""

import multiprocessing
import socket
import tempfile
import uuid
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from celery import signals
from celery.exceptions import WorkerLostError

from fedmill import broker, logs
from fedmill.aggregation import devices
from fedmill.background import Background
from fedmill.federation import queue, workers
from fedmill.logs import log
from fedmill.settings import Settings
from fedmill.storage.store import Store
from fedmill.worker import job_process
from fedmill.worker.runner import Identity, find_device, sign_off, start_heartbeat
from fedmill_client.errors import Invalid, Transient


def run(settings: Settings, device: str, threads: int | None) -> int:
    """Works until SIGTERM or Ctrl-C, finishes the job in hand, and returns the exit code."""
    if settings.broker_url is None:
        raise Invalid("a worker needs FEDMILL_BROKER_URL; without it, `fedmill serve` does the work itself")
    app = broker.celery_app(settings.broker_url.get_secret_value())
    app.conf.imports = [job_process.__name__]
    identity = Identity.of_this_process(*_find_device_apart(settings, device))
    store = settings.open_store()
    store.check_database()
    queues = [broker.ANY_QUEUE, *([broker.CUDA_QUEUE] if identity.device.startswith("cuda") else [])]

    stop_file = Path(tempfile.gettempdir(), f"fedmill-worker-{uuid.uuid4().hex}.stop")
    job_process.hand_over(settings, identity, threads, stop_file)

    def on_ready(sender: Any, **_: Any) -> None:
        # By itself Celery looks for a dead child every five seconds.
        sender.timer.call_repeatedly(0.25, sender.pool.maintain_pool)
        app.send_task(broker.TASK, queue=queues[-1])

    def on_shutdown(**_: Any) -> None:
        stop_file.touch()
        log.info("worker.draining", worker=identity.name)

    def on_failure(exception: BaseException, **_: Any) -> None:
        if isinstance(exception, WorkerLostError):
            _note_lost_child(store, identity, exception)

    signals.worker_ready.connect(on_ready, weak=False)
    signals.task_failure.connect(on_failure, weak=False)
    signals.worker_shutting_down.connect(on_shutdown, weak=False)
    app.set_current()
    with Background() as background:
        start_heartbeat(store, identity, background)
        log.info("worker.started", worker=identity.name, device=identity.device, hardware=identity.hardware)
        worker = app.Worker(
            hostname=identity.name,
            concurrency=1,
            queues=queues,
            quiet=True,
            without_gossip=True,
            without_mingle=True,
            without_heartbeat=True,
        )
        worker.start()
    stop_file.unlink(missing_ok=True)
    sign_off(store, identity)
    log.info("worker.stopped", worker=identity.name)
    return int(worker.exitcode or 0)


def _find_device_apart(settings: Settings, name: str) -> tuple[str, str]:
    """Whoever tries a GPU holds some of its memory until the end, so that is not this process."""
    if name == "cpu" or not devices.has_driver():
        return find_device(name)
    log_settings = (settings.log_format, settings.log_level)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), logs.configure, log_settings) as pool:
        return pool.submit(find_device, name).result()


def _note_lost_child(store: Store, identity: Identity, error: BaseException) -> None:
    how = str(error).partition(": ")[2].partition(" Job")[0]
    hint = "; it may have run out of memory" if "SIGKILL" in how else ""
    with suppress(Transient), store.write() as tx:
        queue.release_all_of(
            tx, identity.name, f"its process on worker {identity.name} ended with {how}{hint}"
        )


def is_healthy(settings: Settings) -> bool:
    """Whether a worker on this host has sent a heartbeat lately."""
    with settings.open_store().read() as tx:
        return any(worker.host == socket.gethostname() for worker in workers.alive(tx))

"""``fedmill worker``: a Celery worker whose one spawned process does the jobs, on one device.

The parent sends heartbeats and outlives a job that crashes its process.
"""

import importlib
import json
import os
import signal
import socket
import tempfile
import uuid
from contextlib import suppress
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any

from celery import shared_task, signals
from celery.exceptions import WorkerLostError

from fedmill import broker, logs
from fedmill.background import Background
from fedmill.federation import queue, workers
from fedmill.logs import log
from fedmill.settings import Settings, load_settings
from fedmill.storage.store import Store
from fedmill.worker.runner import Identity, Runner, sign_off, start_heartbeat
from fedmill_client.errors import Invalid, Transient

_HANDOVER = "_FEDMILL_WORKER"
"""The environment variable in which the parent tells its child who they are."""


def run(settings: Settings, device: str, threads: int | None) -> int:
    """Works until SIGTERM or Ctrl-C, finishes the job in hand, and returns the exit code."""
    if settings.broker_url is None:
        raise Invalid("a worker needs FEDMILL_BROKER_URL; without it, `fedmill serve` does the work itself")
    app = broker.celery_app(settings.broker_url.get_secret_value())
    app.conf.imports = [__name__]
    identity = Identity.of_this_process(device)
    store = settings.open_store()
    store.check_schema()
    queues = [broker.ANY_QUEUE, *([broker.CUDA_QUEUE] if identity.device.startswith("cuda") else [])]

    # The child takes no further job once this file exists.
    stop_file = Path(tempfile.gettempdir(), f"fedmill-worker-{uuid.uuid4().hex}.stop")
    os.environ[_HANDOVER] = json.dumps(
        {
            "identity": asdict(identity),
            "threads": threads,
            "stop": str(stop_file),
            "dir": str(settings.data_dir),
        }
    )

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


@cache
def _runner() -> tuple[Runner, Path]:
    handover = json.loads(os.environ[_HANDOVER])
    settings = load_settings(data_dir=handover["dir"])
    logs.configure(settings.log_format, settings.log_level)
    identity = Identity(**handover["identity"])
    runner = Runner(
        settings.open_store(), identity, settings.lease_seconds, settings.shard_bytes, handover["threads"]
    )
    return runner, Path(handover["stop"])


@shared_task(name=broker.TASK)  # type: ignore[untyped-decorator]
def work() -> None:
    runner, stop_file = _runner()
    # systemd and `kill -- -GROUP` signal the child too, and the job in hand is to be finished all the same.
    usual = signal.signal(signal.SIGTERM, signal.SIG_IGN)
    try:
        runner.drain(stopping=stop_file.exists)
    except Transient as error:
        log.warning("the job will be announced again", error=error.detail)
    finally:
        signal.signal(signal.SIGTERM, usual)


@signals.worker_process_init.connect  # type: ignore[untyped-decorator]
def _load_the_kernels(**_: Any) -> None:
    importlib.import_module("fedmill.aggregation.engine.aggregation")


@signals.setup_logging.connect  # type: ignore[untyped-decorator]
def _keep_our_logging(**_: Any) -> None:
    """Celery leaves logging alone if anyone listens to this signal."""

"""``fedmill worker``: a Celery worker whose one spawned process does the jobs, on one device.

The parent sends heartbeats and outlives a job that crashes its process.
"""

import json
import os
import socket
import tempfile
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any

from celery import shared_task, signals

from fedmill import broker, logs
from fedmill.chores import Chores
from fedmill.federation import workers
from fedmill.logs import log
from fedmill.settings import Settings, load_settings
from fedmill.worker.runner import Identity, Runner, keep_house, sign_off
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

    with tempfile.TemporaryDirectory(prefix="fedmill-worker-") as folder:
        # The child goes on for as long as this file exists.
        running = Path(folder, "running")
        running.touch()
        os.environ[_HANDOVER] = json.dumps(
            {
                "identity": asdict(identity),
                "threads": threads,
                "running": str(running),
                "dir": str(settings.data_dir),
            }
        )
        signals.worker_shutting_down.connect(lambda **_: running.unlink(missing_ok=True), weak=False)
        signals.worker_ready.connect(lambda **_: app.send_task(broker.TASK, queue=queues[-1]), weak=False)
        app.set_current()
        with Chores() as chores:
            keep_house(store, identity, chores)
            log.info(
                "worker.started", worker=identity.name, device=identity.device, hardware=identity.hardware
            )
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
    sign_off(store, identity)
    return int(worker.exitcode or 0)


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
    runner = Runner(settings.open_store(), identity, settings.lease_seconds, handover["threads"])
    return runner, Path(handover["running"])


@shared_task(name=broker.TASK)  # type: ignore[untyped-decorator]
def work() -> None:
    runner, running = _runner()
    try:
        runner.drain(stopping=lambda: not running.exists())
    except Transient as error:
        log.warning("the job will be announced again", error=error.detail)


@signals.setup_logging.connect  # type: ignore[untyped-decorator]
def _keep_our_logging(**_: Any) -> None:
    """Celery leaves logging alone if anyone listens to this signal."""

"""The child of ``fedmill worker`` that does the jobs: when Celery wakes it, and when a wake-up fails to come."""

import importlib
import json
import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any

from celery import shared_task, signals

from fedmill import broker, logs
from fedmill.aggregation.devices import DeviceLost
from fedmill.federation import queue
from fedmill.logs import log
from fedmill.settings import Settings, load_settings
from fedmill.worker.runner import Identity, Runner
from fedmill_client.errors import Transient

LOOK_EVERY_SECONDS = 2
UNANNOUNCED_SECONDS = 5
"""A job that has waited so long for a worker has probably lost its wake-up."""
_HANDOVER = "_FEDMILL_WORKER"


def hand_over(settings: Settings, identity: Identity, threads: int | None, stop_file: Path) -> None:
    """Tells the children of this process who they are. They take no further job once ``stop_file`` exists."""
    os.environ[_HANDOVER] = json.dumps(
        {
            "identity": asdict(identity),
            "threads": threads,
            "stop": str(stop_file),
            "dir": str(settings.data_dir),
        }
    )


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
    with _at_work():
        runner, stop_file = _runner()
        runner.drain(stopping=stop_file.exists)


def _look_unasked(*_: object) -> None:
    """An alarm calls it in the main thread, between Celery's tasks, so a shutdown waits for it as for those."""
    with _at_work():
        runner, stop_file = _runner()
        with runner.store.read() as tx:
            is_late = queue.any_claimable(tx, UNANNOUNCED_SECONDS)
        if is_late and not stop_file.exists() and runner.run_one(stop_file.exists):
            log.warning("a job was done with no wake-up; check FEDMILL_BROKER_URL and the broker")
            runner.drain(stopping=stop_file.exists)


@contextmanager
def _at_work() -> Iterator[None]:
    signal.alarm(0)
    # systemd and `kill -- -GROUP` signal the child too, and the job in hand is to be finished all the same.
    usual = signal.signal(signal.SIGTERM, signal.SIG_IGN)
    try:
        yield
    except DeviceLost:
        log.warning("worker.restarting", reason="its GPU cannot be used again by the same process")
        os._exit(os.EX_SOFTWARE)
    except Transient as error:
        log.debug("the job will be announced again", error=error.detail)
    except Exception:
        log.exception("background work failed", name="jobs")
    finally:
        signal.signal(signal.SIGTERM, usual)
        signal.alarm(LOOK_EVERY_SECONDS)


@signals.worker_process_init.connect  # type: ignore[untyped-decorator]
def _start(**_: Any) -> None:
    importlib.import_module("fedmill.aggregation.engine.aggregation")
    signal.signal(signal.SIGALRM, _look_unasked)
    signal.alarm(LOOK_EVERY_SECONDS)


@signals.worker_process_shutdown.connect  # type: ignore[untyped-decorator]
def _end(**_: Any) -> None:
    signal.alarm(0)


@signals.setup_logging.connect  # type: ignore[untyped-decorator]
def _keep_our_logging(**_: Any) -> None:
    """Celery leaves logging alone if anyone listens to this signal."""

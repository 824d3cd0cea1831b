"""That an agent runs on a state directory, and what it is doing: its lock, its status file and its log."""

import fcntl
import json
import logging
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from logging.handlers import RotatingFileHandler
from pathlib import Path

from fedmill_client.errors import Conflict
from fedmill_client.records import Json

LOCK, STATUS, LOG = "agent.lock", "agent.json", "agent.log"
LOG_FORMAT = "%(asctime)s %(levelname)s %(message)s"
LOG_BYTES, OLD_LOGS = 10 << 20, 4
VERSION = 1


@contextmanager
def sole_agent(state_dir: Path) -> Iterator[None]:
    """The kernel frees the lock however the process ends."""
    with (state_dir / LOCK).open("a") as file:
        # `status` takes the lock for an instant to look.
        for _ in range(20):
            with suppress(BlockingIOError):
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            time.sleep(0.05)
        else:
            raise already_running(state_dir)
        yield


def already_running(state_dir: Path) -> Conflict:
    pid = read_status(state_dir).get("pid")
    return Conflict(f"an agent is already running on {state_dir}" + (f" (process {pid})" if pid else ""))


def is_running(state_dir: Path) -> bool:
    try:
        with (state_dir / LOCK).open() as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


def write_status(state_dir: Path, status: Json) -> None:
    """Whole or not at all. It need not survive a crash, which makes it untrue."""
    draft = state_dir / f"{STATUS}.new"
    draft.write_text(json.dumps({"version": VERSION, "pid": os.getpid(), **status}))
    draft.replace(state_dir / STATUS)


def read_status(state_dir: Path) -> Json:
    with suppress(FileNotFoundError, ValueError):
        status: Json = json.loads((state_dir / STATUS).read_bytes())
        return status
    return {}


@contextmanager
def logging_to(state_dir: Path) -> Iterator[None]:
    """The site's own log, which has what apps print and the details of their failures."""
    logger = logging.getLogger("fedmill_client")
    handler = RotatingFileHandler(state_dir / LOG, maxBytes=LOG_BYTES, backupCount=OLD_LOGS, encoding="utf-8")
    handler.setFormatter(logging.Formatter(LOG_FORMAT))
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.setLevel(level)
        logger.removeHandler(handler)
        handler.close()

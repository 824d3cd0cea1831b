"""``FEDMILL_METRICS_DIR``: a JSON Lines file for each run, with one line for each round that has ended.

A file says by its last line how far it has got, so coordinators can restart, and can share the directory.
"""

import json
import mmap
import tempfile
from datetime import datetime
from pathlib import Path

from filelock import FileLock
from sqlalchemy import select

from fedmill.federation.views import exports
from fedmill.storage.store import Store, Transaction
from fedmill.storage.tables import Round, Run
from fedmill_client.errors import Invalid


class MetricsFiles:
    def __init__(self, store: Store, directory: Path) -> None:
        try:
            directory.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=directory).close()
        except OSError as error:
            raise Invalid(f"FEDMILL_METRICS_DIR: cannot write in {directory}: {error.strerror}") from None
        self._store, self._directory = store, directory
        self._written: dict[int, int] = {}

    def catch_up(self) -> None:
        with self._store.read() as tx:
            for run in tx.scalars(select(Run).where(Run.ended_rounds > 0)).all():
                if self._written.get(run.id) != run.ended_rounds:
                    with FileLock(self._directory / ".lock"):
                        self._append(tx, run, self._directory / f"{run.name}.jsonl")
                    self._written[run.id] = run.ended_rounds

    def _append(self, tx: Transaction, run: Run, path: Path) -> None:
        after = 0
        if last := _last_whole_line(path):
            record = json.loads(last)
            opened_at = datetime.fromisoformat(record["opened_at"])
            round = tx.get(Round, (run.id, record["number"]))
            if round and round.ended_at and round.opened_at == opened_at:
                after = round.number
            else:
                # It is another run's that had this name, or is ahead of a database restored from a backup.
                path.rename(path.with_name(f"{path.name}.{opened_at:%Y%m%dT%H%M%S%f}"))
        with path.open("a", encoding="utf-8") as file:
            file.writelines(map(exports.json_line, exports.ended_rounds(tx, run, after)))


def _last_whole_line(path: Path) -> bytes:
    """Also cuts off what a crash left of a line after it."""
    if not path.exists() or path.stat().st_size == 0:
        return b""
    with path.open("r+b") as file:
        with mmap.mmap(file.fileno(), 0) as data:
            end = data.rfind(b"\n") + 1
            line = data[data.rfind(b"\n", 0, max(end - 1, 0)) + 1 : end]
        file.truncate(end)
    return line

"""One round's journal: its update, secrets and decisions, each durable before anything follows from it.

A round has a ``.log`` of JSON lines, an ``.update`` and a ``.lock``. When it ends they are erased, and its id joins
the list of rounds that this site never enters again.
"""

import json
import os
import tempfile
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from io import BufferedRandom, BufferedReader
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from fedmill_client.errors import Conflict
from fedmill_client.files.write_back import WriteBack
from fedmill_client.records import Json
from fedmill_client.site.secure.keys import Keyring


class Journal:
    """Nothing but ``peek`` and ``was_entered`` may be used before ``acquire``."""

    def __init__(self, keyring: Keyring, round_id: str) -> None:
        self.keyring, self.round_id, self._state = keyring, round_id, keyring.state
        self._folder = self._state.path / keyring.folder / "rounds"
        self._log, self._update = self._folder / f"{round_id}.log", self._folder / f"{round_id}.update"
        self._lock = FileLock(self._folder / f"{round_id}.lock", mode=0o600, thread_local=False)
        self._changing = threading.RLock()
        self.facts: Json = {}
        """All that has been recorded."""

    @staticmethod
    def round_ids(keyring: Keyring) -> set[str]:
        folder = keyring.state.find(keyring.folder / "rounds")
        return (
            {file.stem for file in folder.iterdir() if file.suffix in (".log", ".update")}
            if folder
            else set()
        )

    def peek(self) -> Json | None:
        """The first entry, if there is a whole one."""
        with self._state.explaining(), suppress(FileNotFoundError, ValueError), self._log.open("rb") as log:
            entry: Json = json.loads(log.readline())
            return entry
        return None

    def was_entered(self) -> bool:
        """Whether the site has been in this round, and left it."""
        return self.round_id.encode() in (self._state.read(self.keyring.folder / "rounds.txt") or b"")

    def acquire(self) -> bool:
        """False if another process, or another client in this one, has the journal."""
        self._state.folder(self._folder)
        with self._state.explaining():
            try:
                self._lock.acquire(blocking=False)
            except Timeout:
                return False
        return True

    def load(self) -> bool:
        """False if it is damaged, so that a decision may be missing from it."""
        with self._held(), _open(self._log) as log:
            content = log.read()
            # Nothing followed from a line that a crash cut off. The last whole one may not be on the disk yet.
            log.truncate(whole := content.rfind(b"\n") + 1)
            self._sync(log)
        try:
            for line in content[:whole].splitlines():
                self.facts |= json.loads(line)
        except (ValueError, TypeError):
            return False
        return True

    def write_update(self, chunks: Iterable[bytes | memoryview]) -> None:
        with self._held(), _open(self._update) as file:
            file.truncate(0)
            write_back = WriteBack()
            for chunk in chunks:
                file.write(chunk)
                if not self._state.is_scratch:
                    write_back.advance(file.fileno(), file.tell())
            self._sync(file)

    def record(self, **facts: Any) -> None:
        with self._held(), _open(self._log) as log:
            log.seek(0, os.SEEK_END)
            log.write(json.dumps(facts).encode() + b"\n")
            self._sync(log)
            if not self.facts:
                self._state.sync_folder(self._folder)
        self.facts |= facts

    @property
    def has_update(self) -> bool:
        return self._update.exists()

    @contextmanager
    def masking(self) -> Iterator[tuple[BufferedReader, BufferedRandom]]:
        """The update, and a nameless file for its masked form, which can be made again and so needs no sync."""
        with (
            self._state.explaining(),
            self._update.open("rb") as update,
            tempfile.TemporaryFile(dir=self._folder) as masked,
        ):
            yield update, masked

    def drop_update(self) -> None:
        with self._held():
            self._update.unlink(missing_ok=True)

    def end(self) -> None:
        with self._held():
            if not self.was_entered():
                self._state.append(self.keyring.folder / "rounds.txt", self.round_id.encode())
            self.erase()

    def erase(self) -> None:
        """Alone, only for a round in which no secret has been shared: the site may enter it anew."""
        with self._held():
            self._log.unlink(missing_ok=True)
            self._update.unlink(missing_ok=True)
            self.facts = {}
            self.release()
            with suppress(OSError):
                Path(self._lock.lock_file).unlink()

    def release(self) -> None:
        """Any thread may call it. From then on nothing more can be recorded, so no new decision can leave."""
        with self._changing:
            self._lock.release()

    @contextmanager
    def _held(self) -> Iterator[None]:
        with self._changing, self._state.explaining():
            if not self._lock.is_locked:
                raise Conflict("the client was closed before the secure round had ended")
            yield

    def _sync(self, file: BufferedRandom) -> None:
        file.flush()
        self._state.sync(file.fileno())


def _open(file: Path) -> BufferedRandom:
    return open(file, "r+b", opener=lambda path, flags: os.open(path, flags | os.O_CREAT, 0o600))

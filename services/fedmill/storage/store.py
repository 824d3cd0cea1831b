"""The database and the blob store, and the transaction that keeps the two consistent."""

import errno
import re
import sqlite3
import threading
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from sqlalchemy import Engine, exc, func, select
from sqlalchemy.orm import Session

from fedmill.logs import log
from fedmill.storage import schema
from fedmill.storage.blobs import open_store
from fedmill.storage.database import open_engine, parse_url
from fedmill.storage.signals import CHANNEL, Signals
from fedmill.storage.tables import Installation
from fedmill_client.errors import Conflict, StorageFull, Transient, Unavailable

HOLD = "hold"
"""While this folder of the blob store has anything in it, a backup is under way and no blob is deleted."""


class Expired(Unavailable):
    """A file waited so long for its row that the sweep may have taken it. It must be made again."""

    def __init__(self) -> None:
        super().__init__("storing the file took longer than FEDMILL_SWEEP_AFTER_SECONDS allows")


class Missing(Unavailable):
    """A blob is not there."""


@dataclass(frozen=True)
class Blob:
    """A durable file that no row names yet."""

    key: str
    size: int


def blob_age(key: str) -> float:
    """Seconds since a blob was stored. Its key says when. A file that is not ours never grows old."""
    stamp = re.fullmatch(r".*/([0-9]+)-[0-9a-f]{32}", key)
    return time.time() - int(stamp[1]) / 1000 if stamp else 0


class Transaction(Session):
    """A session that also notes what must follow its commit. ``actor`` is who its events are from."""

    def __init__(self, engine: Engine, actor: str, sweep_after: float) -> None:
        super().__init__(engine, expire_on_commit=False)
        self.actor, self._sweep_after = actor, sweep_after
        self.topics: set[str] = set()
        self.discarded: list[str] = []
        self.log_lines: list[dict[str, Any]] = []

    def signal(self, topic: str) -> None:
        self.topics.add(topic)

    def adopt(self, blob: Blob) -> str:
        """The key to put in a row, whose run must be locked. Refuses a blob so old that the sweep may want it."""
        if blob_age(blob.key) > self._sweep_after / 2:
            raise Expired
        return blob.key

    def discard(self, *keys: str | None) -> None:
        """Deletes these blobs once the rows that named them are gone for good."""
        self.discarded.extend(key for key in keys if key)


class Store:
    def __init__(self, database_url: str, storage_url: str, scratch: Path, sweep_after: float) -> None:
        self.url = parse_url(database_url)
        self.is_postgres = self.url.get_backend_name() == "postgresql"
        self.blobs = open_store(storage_url, scratch)
        self.signals = Signals()
        self.sweep_after = sweep_after
        self._writer = open_engine(self.url, writes=True)
        self._reader = open_engine(self.url, writes=False)
        # SQLite's own wait for its lock sleeps and polls; this one hands over at once.
        self._turn: AbstractContextManager[object] = nullcontext() if self.is_postgres else threading.Lock()

    def close(self) -> None:
        self._writer.dispose()
        self._reader.dispose()

    def migrate(self) -> None:
        with self.write() as tx:
            schema.migrate(tx.connection())

    def check_schema(self) -> None:
        with self.read() as tx:
            if not schema.is_current(tx.connection()):
                raise Conflict("the database does not have this release's schema; run `fedmill migrate`")

    @contextmanager
    def read(self) -> Iterator[Transaction]:
        with transient_faults(), Transaction(self._reader, "", self.sweep_after) as tx:
            yield tx

    @contextmanager
    def write(self, actor: str = "fedmill") -> Iterator[Transaction]:
        """Commits if the block returns. An ``Unavailable`` from here leaves it unknown whether it did."""
        with transient_faults(), self._turn, Transaction(self._writer, actor, self.sweep_after) as tx:
            yield tx
            if self.is_postgres:
                for topic in tx.topics:
                    tx.execute(select(func.pg_notify(CHANNEL, topic)))
            tx.commit()
        if not self.is_postgres:
            self.signals.deliver(tx.topics)
        for line in tx.log_lines:
            log.log(**line)
        self.delete(tx.discarded)

    def delete(self, keys: Sequence[str]) -> None:
        """Deletes blobs that no row names. If that cannot be done now, the sweep will do it."""
        try:
            if keys and not self.is_held():
                self.blobs.delete(keys)
        except (OSError, Transient) as error:
            log.warning("blobs are left for the sweep", error=str(error))

    def is_held(self) -> bool:
        return any(self.blobs.keys(HOLD))

    @cached_property
    def folder(self) -> str:
        with self.read() as tx:
            return tx.scalars(select(Installation.id)).one()

    @contextmanager
    def scratch_file(self) -> Iterator[Path]:
        """A path to write to, removed afterwards unless ``keep`` has taken it."""
        path = self.blobs.scratch / uuid.uuid4().hex
        try:
            with transient_faults():
                yield path
        finally:
            path.unlink(missing_ok=True)

    def keep(self, file: Path) -> Blob:
        """Makes a scratch file a durable blob."""
        key = f"{self.folder}/{time.time_ns() // 1_000_000}-{uuid.uuid4().hex}"
        try:
            size = file.stat().st_size
        except FileNotFoundError:
            raise Expired from None
        try:
            self.blobs.put(key, file)
        except OSError:
            self.delete([key])
            raise
        return Blob(key, size)

    def stream(self, key: str, start: int, end: int) -> Iterator[bytes]:
        """A blob's bytes. A row named it a moment ago, so if it is gone the caller should look again."""
        try:
            yield from self.blobs.stream(key, start, end)
        except FileNotFoundError:
            log.warning("a blob is missing", key=key)
            raise Missing("the file is not in the blob store; it may have just been removed") from None


@contextmanager
def transient_faults() -> Iterator[None]:
    """Turns a full disk and an unreachable database into errors that say to try again."""
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise StorageFull("the server's disk is full; nothing was lost, try again later") from error
        raise
    except exc.TimeoutError as error:
        raise Unavailable("every connection to the database is busy") from error
    except exc.DBAPIError as error:
        cause = error.orig
        if getattr(cause, "sqlstate", None) == "53100" or (
            getattr(cause, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL
        ):
            raise StorageFull("the database's disk is full; nothing was lost, try again later") from error
        if error.connection_invalidated or isinstance(error, exc.OperationalError | exc.InterfaceError):
            raise Unavailable("the database is unavailable") from error
        raise

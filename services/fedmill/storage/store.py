"""The database and the blob store, and the transaction that keeps the two consistent."""

import errno
import re
import threading
import time
import uuid
from collections.abc import Generator, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import Any

from sqlalchemy import Engine, exc, insert, select, text, update
from sqlalchemy.orm import Session

from fedmill.logs import log
from fedmill.storage import schema
from fedmill.storage.blobs import open_store
from fedmill.storage.database import as_transient, parse_url, sqlite_engine
from fedmill.storage.outages import BlobsUnavailable, Dependency, Outages, cause_of
from fedmill.storage.signals import CHANNEL, Signals
from fedmill.storage.tables import Event, Installation
from fedmill_client.errors import Conflict, Invalid, StorageFull, Transient, Unavailable

HOLD = "hold"
"""While this folder of the blob store has anything in it, a backup is under way and no blob is deleted."""
PROBES = "probes"
_DISK_TROUBLE = (errno.EACCES, errno.EIO, errno.EMFILE, errno.ENFILE, errno.EROFS, errno.ESTALE)
_ADD_EVENTS = insert(Event).inline()
_NOTIFY = text(f"SELECT pg_notify('{CHANNEL}', topic) FROM unnest(CAST(:topics AS text[])) AS topic")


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


def _new_key(folder: str) -> str:
    return f"{folder}/{time.time_ns() // 1_000_000}-{uuid.uuid4().hex}"


def blob_age(key: str) -> float:
    """Seconds since a blob was stored. Its key says when. A file that is not ours never grows old."""
    stamp = re.fullmatch(r".*/([0-9]+)-[0-9a-f]{32}", key)
    return time.time() - int(stamp[1]) / 1000 if stamp else 0


class Transaction(Session):
    """A session that also notes what must follow its commit. ``actor`` is who its events are from."""

    def __init__(self, engine: Engine, actor: str, sweep_after: float, outages: Outages) -> None:
        super().__init__(engine, expire_on_commit=False)
        self.actor, self._sweep_after, self.outages = actor, sweep_after, outages
        self.topics: set[str] = set()
        self.discarded: list[str] = []
        self.events: list[dict[str, Any]] = []
        self.log_lines: list[dict[str, Any]] = []

    def write_events(self) -> None:
        """They wait for the commit, to share one statement. Call this before a statement that must reach them."""
        if self.events:
            self.flush()
            self.connection().execute(_ADD_EVENTS, self.events)
            self.events = []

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
        self.outages = Outages()
        self._has_probed = False
        self._postgres = None
        if self.is_postgres:
            from fedmill.storage.postgres import Postgres

            try:
                self._postgres = Postgres(self.url)
            except exc.ArgumentError as error:
                raise Invalid(f"FEDMILL_DATABASE_URL cannot be used: {error}") from None
            self._writer, self._reader = self._postgres.writer, self._postgres.reader
        else:
            self._writer, self._reader = (sqlite_engine(self.url, writes=writes) for writes in (True, False))
        # SQLite's own wait for its lock sleeps and polls; this one hands over at once.
        self._turn: AbstractContextManager[object] = nullcontext() if self.is_postgres else threading.Lock()

    def close(self) -> None:
        self._writer.dispose()
        self._reader.dispose()

    def migrate(self) -> None:
        with self.write() as tx:
            schema.migrate(tx.connection())

    def check_database(self) -> None:
        """Raises, with the remedy, unless this release can work with the database."""
        with self.read() as tx:
            tx.connection()
            if self._postgres:
                self._postgres.check()
            if not schema.is_current(tx.connection()):
                raise Conflict("the database does not have this release's schema; run `fedmill migrate`")

    @contextmanager
    def read(self) -> Iterator[Transaction]:
        with self._transaction(self._reader, "") as tx:
            yield tx

    @contextmanager
    def write(self, actor: str = "fedmill") -> Iterator[Transaction]:
        """Commits if the block returns. An ``Unavailable`` from here leaves it unknown whether it did."""
        with self._turn, self._transaction(self._writer, actor) as tx:
            yield tx
            tx.write_events()
            if self.is_postgres and tx.topics:
                tx.connection().execute(_NOTIFY, {"topics": list(tx.topics)})
            tx.commit()
        self.outages.clear(Dependency.DATABASE)
        if not self.is_postgres:
            self.signals.deliver(tx.topics)
        for line in tx.log_lines:
            log.log(**line)
        self.delete(tx.discarded)

    def relay_signals(self, stop: threading.Event) -> None:
        """Delivers other processes' signals until ``stop`` is set or Postgres is lost."""
        assert self._postgres is not None
        try:
            with closing(self._postgres.listen()) as topics:
                for topic in takewhile(lambda _: not stop.is_set(), topics):
                    self.signals.deliver([topic] if topic else [])
        except Transient as error:
            self.outages.note(Dependency.DATABASE, error)
            raise

    def delete(self, keys: Sequence[str]) -> None:
        """Deletes blobs that no row names. If that cannot be done now, the sweep will do it."""
        try:
            if keys and not self.is_held():
                self.blobs.delete(keys)
        except (OSError, Transient) as error:
            log.warning("blobs are left for the sweep", error=cause_of(error))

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
            with self.using_blobs():
                yield path
        finally:
            with self.using_blobs():
                path.unlink(missing_ok=True)

    def keep(self, file: Path) -> Blob:
        """Makes a scratch file a durable blob."""
        key = _new_key(self.folder)
        try:
            size = file.stat().st_size
        except FileNotFoundError:
            raise Expired from None
        with self._putting([key]):
            self.blobs.put(key, file)
        return Blob(key, size)

    def keep_small(self, contents: Sequence[bytes]) -> list[Blob]:
        """Makes each a durable blob, or none."""
        files = {_new_key(self.folder): content for content in contents}
        with self._putting(list(files)):
            self.blobs.put_small(files)
        return [Blob(key, len(content)) for key, content in files.items()]

    def stream(self, key: str, start: int, end: int) -> Generator[bytes]:
        """A blob's bytes. A row named it a moment ago, so if it is gone the caller should look again."""
        try:
            with self.using_blobs():
                yield from self.blobs.stream(key, start, end)
        except FileNotFoundError:
            log.warning("a blob is missing", key=key)
            raise Missing("the file is not in the blob store; it may have just been removed") from None

    def probe_database(self) -> None:
        with self.write() as tx:
            tx.execute(update(Installation).values(id=Installation.id))

    def probe_blobs(self) -> None:
        """Writes a small blob, reads it back and deletes it. It needs no database, and no backup holds it."""
        key = _new_key(PROBES)
        with self.scratch_file() as file:
            self.is_held()  # First, since some stores create a bucket that is written to.
            file.write_bytes(b"probe")
            self.blobs.put(key, file)
            try:
                b"".join(self.blobs.stream(key, 0, len(b"probe")))
            finally:
                self.blobs.delete([key])
        self.outages.clear(Dependency.BLOBS)

    def watch(self) -> None:
        """Finds out whether the database is back, and whether the blob store is back or still there."""
        with suppress(Transient):
            if self.outages.get(Dependency.DATABASE):
                self.probe_database()
        with suppress(Transient):
            if self.outages.get(Dependency.BLOBS) or not self._has_probed:
                self._has_probed = True
                self.probe_blobs()
            else:
                with self.using_blobs():
                    self.blobs.scratch.stat()  # A folder that is gone lists as empty.
                    self.is_held()

    @contextmanager
    def using_blobs(self) -> Iterator[None]:
        """Turns a disk's or a bucket's trouble into an error that says to try again, and notes the outage."""
        try:
            try:
                yield
            except OSError as error:
                if error.errno in (errno.ENOSPC, errno.EDQUOT):
                    raise StorageFull(
                        "the server's disk is full; nothing was lost, try again later"
                    ) from error
                if error.errno in _DISK_TROUBLE:
                    raise BlobsUnavailable(f"the server cannot use its files: {error.strerror}") from error
                if error.errno in (errno.ENOENT, errno.ENOTDIR) and not self.blobs.scratch.is_dir():
                    raise BlobsUnavailable("the server cannot use its files: their folder is gone") from error
                raise
        except (StorageFull, BlobsUnavailable) as error:
            self.outages.note(Dependency.BLOBS, error)
            raise

    @contextmanager
    def _putting(self, keys: Sequence[str]) -> Iterator[None]:
        """Leaves none of them behind if the block fails."""
        with self.using_blobs():
            try:
                yield
            except OSError:
                self.delete(keys)
                raise
        self.outages.clear(Dependency.BLOBS)

    @contextmanager
    def _transaction(self, engine: Engine, actor: str) -> Iterator[Transaction]:
        try:
            with Transaction(engine, actor, self.sweep_after, self.outages) as tx:
                yield tx
        except exc.SQLAlchemyError as error:
            if (transient := as_transient(error)) is None:
                raise
            transient.__cause__ = error
            self.outages.note(Dependency.DATABASE, transient)
            raise transient from error

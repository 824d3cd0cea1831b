"""Writes an upload to disk as it streams, hashing and checking it on the way."""

import hashlib
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cached_property
from io import BufferedWriter

from fedmill.federation.uploads.scan import Scan
from fedmill.storage.store import Blob, Store
from fedmill_client.errors import DigestMismatch, Transient
from fedmill_client.files.write_back import WriteBack
from fedmill_client.wire.header import Header


@dataclass(frozen=True)
class Upload:
    """A whole, checked and durable tensor file."""

    blob: Blob
    sha256: str
    header: Header


class Spool:
    """Takes bytes into a scratch file. Closing it without ``keep`` leaves nothing behind.

    ``inspect`` sees each chunk before it is written, and refuses the upload by raising.
    """

    def __init__(self, store: Store, inspect: Callable[[bytes], None] | None = None) -> None:
        self._store, self._inspect = store, inspect
        self._hash = hashlib.sha256()
        self._size, self._write_back = 0, WriteBack()
        self._stack = ExitStack()
        self._path = self._stack.enter_context(store.scratch_file())

    @cached_property
    def _file(self) -> BufferedWriter:
        """Opened for the first bytes, so that an upload which sends next to nothing holds no descriptor."""
        return self._stack.enter_context(self._path.open("wb"))

    def write(self, chunk: bytes) -> None:
        if self._inspect:
            self._inspect(chunk)
        self._hash.update(chunk)
        with self._store.using_blobs():
            self._size += self._file.write(chunk)
        if self._store.blobs.keeps_files:
            self._write_back.advance(self._file.fileno(), self._size)

    def digest(self, expected: str | None) -> str:
        """The SHA-256 of what was written, checked against the sender's if it gave one."""
        return check_digest(self._hash.hexdigest(), expected)

    def keep(self) -> Blob:
        with self._store.using_blobs():
            self._file.close()
        return self._store.keep(self._path)

    def close(self) -> None:
        # Closing flushes, which fails again on a full disk. The file is of no use by now.
        with suppress(OSError, Transient):
            self._stack.close()


def check_digest(actual: str, expected: str | None) -> str:
    if expected is not None and expected.lower() != actual:
        raise DigestMismatch(f"the bytes that arrived have the SHA-256 {actual}, not {expected}")
    return actual


def finish(spool: Spool, scan: Scan, expected_sha256: str | None) -> Upload:
    sha256 = spool.digest(expected_sha256)
    header = scan.finish()
    return Upload(spool.keep(), sha256, header)

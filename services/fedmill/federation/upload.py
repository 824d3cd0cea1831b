"""A tensor file on its way in: checked, hashed and written as it streams, and never held whole."""

import hashlib
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass

from fedmill.federation.scan import Scan
from fedmill.storage.store import Blob, Store, transient_faults
from fedmill_client.errors import DigestMismatch, StorageFull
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
        with ExitStack() as stack:
            self._path = stack.enter_context(store.scratch_file())
            self._file = stack.enter_context(self._path.open("wb"))
            self._stack = stack.pop_all()

    def write(self, chunk: bytes) -> None:
        if self._inspect:
            self._inspect(chunk)
        self._hash.update(chunk)
        with transient_faults():
            self._file.write(chunk)

    def digest(self, expected: str | None) -> str:
        """The SHA-256 of what was written, checked against the sender's if it gave one."""
        actual = self._hash.hexdigest()
        if expected is not None and expected.lower() != actual:
            raise DigestMismatch(f"the bytes that arrived have the SHA-256 {actual}, not {expected}")
        return actual

    def keep(self) -> Blob:
        with transient_faults():
            self._file.close()
            return self._store.keep(self._path)

    def close(self) -> None:
        # Closing flushes, which fails again on a full disk. The file is of no use by now.
        with suppress(OSError, StorageFull):
            self._stack.close()


def finish(spool: Spool, scan: Scan, expected_sha256: str | None) -> Upload:
    sha256 = spool.digest(expected_sha256)
    header = scan.finish()
    return Upload(spool.keep(), sha256, header)

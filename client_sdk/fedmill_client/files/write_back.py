"""Starts a large file's way to the disk early, so that its fsync has little left to wait for."""

import ctypes
import sys
from functools import cache

WRITE_BACK_BYTES = 4 << 20


class WriteBack:
    """Follows a file that is written from its start to its end."""

    def __init__(self) -> None:
        self._started = 0

    def advance(self, descriptor: int, written: int) -> None:
        if length := (written - self._started) // WRITE_BACK_BYTES * WRITE_BACK_BYTES:
            start_writing_back(descriptor, self._started, length)
            self._started += length


def start_writing_back(descriptor: int, offset: int, length: int) -> None:
    """Has the disk work while the rest is written. Only a hint: the final fsync waits, and reports any failure."""
    if sys.platform == "linux":
        sync_file_range_write = 2
        _libc().sync_file_range(
            descriptor, ctypes.c_int64(offset), ctypes.c_int64(length), sync_file_range_write
        )


@cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None)

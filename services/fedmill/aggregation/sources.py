"""Bytes from a path or from range requests, behind one interface."""

import mmap
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedmill.aggregation.records import Ranges, Source

Request = tuple[int, memoryview]
"""An offset, and the bytes to fill from there."""

HEAD_BYTES = 1 << 16
MAX_GAP_BYTES = 1 << 18
MAX_REQUEST_BYTES = 4 << 20


class Reader:
    """Safe to share between threads."""

    size: int
    remote = False

    def fill(self, requests: Sequence[Request]) -> None:
        raise NotImplementedError

    def view(self, offset: int, length: int) -> Any:
        """Those bytes without a copy, for as long as the result is held; None where a copy is cheaper."""
        return None

    def read(self, offset: int, length: int) -> bytes:
        data = bytearray(length)
        self.fill([(offset, memoryview(data))] if length else [])
        return bytes(data)

    def close(self) -> None:
        pass


class Held(Reader):
    """A small file, kept in memory."""

    def __init__(self, data: bytes) -> None:
        self._data, self.size = memoryview(data), len(data)

    def fill(self, requests: Sequence[Request]) -> None:
        for offset, target in requests:
            target[:] = self._data[offset : offset + len(target)]


class Local(Reader):
    """A file on disk. Unless ``keep_open``, it holds a descriptor only while it is being read."""

    def __init__(self, path: Path, keep_open: bool) -> None:
        self._path, self.size = path, path.stat().st_size
        self._kept = os.open(path, os.O_RDONLY) if keep_open else None

    @contextmanager
    def _opened(self) -> Iterator[int]:
        descriptor = os.open(self._path, os.O_RDONLY) if self._kept is None else self._kept
        try:
            yield descriptor
        finally:
            if self._kept is None:
                os.close(descriptor)

    def fill(self, requests: Sequence[Request]) -> None:
        with self._opened() as descriptor:
            for offset, target in requests:
                while count := os.preadv(descriptor, [target], offset):
                    if count == len(target):
                        break
                    offset, target = offset + count, target[count:]
                else:
                    raise OSError(f"{self._path} ends at byte {offset}, earlier than when it was opened")

    def view(self, offset: int, length: int) -> Any:
        # Only a window is mapped, so the pages leave the process with it, however large the kernel's folios.
        if length < 1 << 17:
            return None
        skip = offset % mmap.ALLOCATIONGRANULARITY
        with self._opened() as descriptor:
            window = mmap.mmap(descriptor, skip + length, access=mmap.ACCESS_COPY, offset=offset - skip)
        return memoryview(window)[skip:]

    def close(self) -> None:
        if self._kept is not None:
            os.close(self._kept)
            self._kept = None


class Remote(Reader):
    """Range requests. Reads that lie near each other become one."""

    remote = True

    def __init__(self, ranges: Ranges) -> None:
        self._ranges, self.size = ranges, ranges.size

    def fill(self, requests: Sequence[Request]) -> None:
        for start, end, members in _coalesce(sorted(requests, key=lambda request: request[0])):
            data = np.frombuffer(self._ranges.read(start, end - start), np.uint8).data
            if len(data) != end - start:
                raise OSError(f"asked for {end - start} bytes from byte {start}, and got {len(data)}")
            for offset, target in members:
                target[:] = data[offset - start : offset - start + len(target)]


def _coalesce(requests: Iterable[Request]) -> Iterator[tuple[int, int, list[Request]]]:
    start = end = 0
    members: list[Request] = []
    for offset, target in requests:
        stop = offset + len(target)
        if members and (offset - end > MAX_GAP_BYTES or stop - start > MAX_REQUEST_BYTES):
            yield start, end, members
            members = []
        start, end = (start, max(end, stop)) if members else (offset, stop)
        members.append((offset, target))
    if members:
        yield start, end, members


def open_source(source: Source, *, keep_open: bool = False) -> Reader:
    return Local(Path(source), keep_open) if isinstance(source, str | os.PathLike) else Remote(source)


def bytes_of(array: NDArray[Any]) -> memoryview:
    """The memory of a contiguous vector of any type."""
    return array.view(np.uint8).data

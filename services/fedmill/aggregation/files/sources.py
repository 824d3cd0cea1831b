"""Bytes from a path or from range requests, behind one interface."""

import mmap
import os
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedmill.aggregation.files import system
from fedmill.aggregation.files.read_ahead import Scratch, Shelf
from fedmill.aggregation.records import Addresses, Ranges, Source

Request = tuple[int, memoryview]
"""An offset, and the bytes to fill from there."""

HEAD_BYTES = 1 << 16
MIN_MAPPED_BYTES = 1 << 17
HUGE_PAGE_BYTES = 2 << 20
WINDOW_BYTES = 64 << 20
MAX_GAP_BYTES = 1 << 18
MAX_REQUEST_BYTES = 4 << 20


class Reader:
    """Safe to share between threads."""

    size: int

    def fill(self, requests: Sequence[Request]) -> None:
        raise NotImplementedError

    def gather(self, offsets: Addresses, lengths: Addresses, out: NDArray[np.uint8]) -> None:
        """Fills ``out`` with those ranges, end to end."""
        ranges, memory = (
            zip(offsets.tolist(), lengths.tolist(), lengths.cumsum().tolist(), strict=True),
            out.data,
        )
        self.fill([(offset, memory[end - length : end]) for offset, length, end in ranges])

    def view(self, offset: int, count: int, dtype: np.dtype[Any]) -> NDArray[Any] | None:
        """Those values without a copy, and not to be changed; None where a copy is cheaper."""
        return None

    def map(self) -> mmap.mmap | None:
        """The whole file, to be read only; None if it is not on disk, or there is no room for its addresses."""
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
        self._window: tuple[int, mmap.mmap | None] = (0, None)

    def fill(self, requests: Sequence[Request]) -> None:
        descriptor = self._open()
        try:
            for offset, target in requests:
                while (count := os.preadv(descriptor, [target], offset)) < len(target):
                    if not count:
                        raise OSError(f"{self._path} ends at byte {offset}, earlier than when it was opened")
                    offset, target = offset + count, target[count:]
        finally:
            self._release(descriptor)

    def gather(self, offsets: Addresses, lengths: Addresses, out: NDArray[np.uint8]) -> None:
        if self._kept is None or not system.gather(self._kept, offsets, lengths, out):
            super().gather(offsets, lengths, out)

    def view(self, offset: int, count: int, dtype: np.dtype[Any]) -> NDArray[Any] | None:
        """The pages leave the process when the array is dropped.

        Everything here spans whole huge pages, since one fault may map a folio of that size.
        """
        if count * dtype.itemsize < MIN_MAPPED_BYTES:
            return None
        first, end = offset - offset % HUGE_PAGE_BYTES, offset + count * dtype.itemsize
        end = min(self.size, end + -end % HUGE_PAGE_BYTES)
        start, window = self._window
        if window is None or not start <= first <= end <= start + len(window):
            # A little of what lies behind is kept too, for threads that are a few tiles late.
            margin = 0 if self._kept is None else WINDOW_BYTES
            start = max(0, first - margin // 4)
            length, descriptor = min(self.size, end + margin) - start, self._open()
            try:
                window = mmap.mmap(descriptor, length, access=mmap.ACCESS_COPY, offset=start)
            finally:
                self._release(descriptor)
            if self._kept is not None:
                self._window = start, window
        values = np.frombuffer(window, dtype, count, offset - start)
        if self._kept is not None:
            weakref.finalize(values, window.madvise, mmap.MADV_DONTNEED, first - start, end - first)
        return values

    def map(self) -> mmap.mmap | None:
        with suppress(OSError):
            if self._kept is not None:
                return mmap.mmap(self._kept, self.size, access=mmap.ACCESS_READ)
        return None

    def close(self) -> None:
        if self._kept is not None:
            os.close(self._kept)
            self._kept, self._window = None, (0, None)

    def _open(self) -> int:
        return os.open(self._path, os.O_RDONLY) if self._kept is None else self._kept

    def _release(self, descriptor: int) -> None:
        if descriptor != self._kept:
            os.close(descriptor)


class Remote(Reader):
    """Range requests. Reads that lie near each other become one."""

    def __init__(self, ranges: Ranges) -> None:
        self._ranges, self.size = ranges, ranges.size
        self._shelf: Shelf | None = None

    def read_ahead(self, scratch: Scratch, number: int) -> None:
        self._shelf = Shelf(scratch, number, self.size, self._fetch)

    def fill(self, requests: Sequence[Request]) -> None:
        groups = list(_coalesce(sorted(requests, key=lambda request: request[0])))
        wanted = sum(len(target) for _, target in requests)
        if groups and self._shelf and self._shelf.suits(groups[-1][1] - groups[0][0], wanted):
            for request in (request for _, _, members in groups for request in members):
                self._shelf.fill(*request)
            return
        for start, end, members in groups:
            data = self._fetch(start, end)
            for offset, target in members:
                target[:] = data[offset - start : offset - start + len(target)]

    def _fetch(self, start: int, end: int) -> memoryview:
        data = np.frombuffer(self._ranges.read(start, end - start), np.uint8).data
        if len(data) != end - start:
            raise OSError(f"asked for {end - start} bytes from byte {start}, and got {len(data)}")
        return data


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
    if isinstance(source, str):
        source = Path(source)
    return Local(source, keep_open) if isinstance(source, Path) else Remote(source)


def bytes_of(array: NDArray[Any]) -> memoryview:
    """The memory of a contiguous vector of any type."""
    return array.view(np.uint8).data

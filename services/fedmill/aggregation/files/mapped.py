"""A round's updates mapped side by side, so that a kernel reads them where they lie in the page cache."""

import mmap
import threading
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from fedmill.aggregation.files import system
from fedmill.aggregation.files.reading import File, Spans, TensorIndex
from fedmill.aggregation.files.sources import HUGE_PAGE_BYTES
from fedmill.aggregation.records import Addresses

MOST_FILES = 48
"""Each has a huge page or two in the process at a time. With more, sorting and multiplying outweigh a copy."""


class MappedFiles:
    """Safe to share between threads. A huge page leaves the process once the tiles have passed it."""

    def __init__(self, files: Sequence[File], maps: Sequence[mmap.mmap]) -> None:
        self._maps = maps
        self._indexes = list({file.index: None for file in files})
        self._index_of = np.array([self._indexes.index(file.index) for file in files])
        self._shifts = np.array([file.shift for file in files], np.intp)
        self._starts = np.array([np.frombuffer(one, np.uint8).ctypes.data for one in maps], np.intp)
        self._sizes = np.array([len(one) for one in maps], np.intp)
        self._lock = threading.Lock()
        self._readers: Counter[int] = Counter()
        self._latest = 0

    @classmethod
    def of(cls, files: Sequence[File]) -> "MappedFiles | None":
        """None unless they are few, and all can be mapped."""
        maps = [file.reader.map() for file in files] if len(files) <= MOST_FILES else []
        usable = [one for one in maps if one is not None]
        return cls(files, usable) if usable and len(usable) == len(files) else None

    def offsets(self, spans: Mapping[TensorIndex, Spans], dtype: np.dtype[Any]) -> Addresses | None:
        """Where a tile begins in each file, if in each it is one aligned span of that type."""
        own = [spans[index] for index in self._indexes]
        if any(len(its) > 1 or its[0].dtype != dtype for its in own):
            return None
        offsets: Addresses = np.array([its[0].offset for its in own], np.intp)[self._index_of] + self._shifts
        return None if (offsets % dtype.itemsize).any() else offsets

    @contextmanager
    def reading(self, offsets: Addresses, length: int) -> Iterator[Addresses]:
        if offsets.min() < 0 or (offsets + length > self._sizes).any():
            raise ValueError("a tile lies outside its file")  # No kernel checks an address.
        pages = range(
            int(offsets.min()) // HUGE_PAGE_BYTES, (int(offsets.max()) + length - 1) // HUGE_PAGE_BYTES + 1
        )
        with self._lock:
            self._readers.update(pages)
            self._latest = pages[-1]
        try:
            yield self._starts + offsets
        finally:
            with self._lock:
                self._readers.subtract(pages)
                # The next tile will probably begin in the latest page.
                passed = [page for page, count in self._readers.items() if not count and page != self._latest]
                for page in passed:
                    del self._readers[page]
            for start in (page * HUGE_PAGE_BYTES for page in passed):
                lengths = (self._sizes - start).clip(0, HUGE_PAGE_BYTES)
                system.advise(self._starts + start, lengths, mmap.MADV_DONTNEED)

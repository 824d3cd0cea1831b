"""What the limits count: in one process, or in memory that all of a coordinator's processes share."""

import hashlib
import mmap
import os
import struct
import time
from collections import Counter
from functools import lru_cache, partial
from typing import Protocol

from fedmill.token_bucket import TokenBucket

CELLS = 1 << 18


class Bucket(Protocol):
    rate: float

    def take(self, amount: float = 1) -> float: ...


class Counts:
    """Of one process. Each key is changed from one thread only."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()

    def __getitem__(self, key: str) -> int:
        return self._counts[key]

    def add(self, key: str, change: int) -> None:
        self._counts[key] += change
        if not self._counts[key]:
            del self._counts[key]

    def bucket(self, key: str, rate: float, burst: float) -> Bucket:
        return TokenBucket(rate, burst)


class SharedCounts(Counts):
    """Make it before forking. Each process writes a row of its own, so one that dies leaves no lock and no count.

    A key has two cells, chosen by a secret hash, and its count is the lesser (a count-min sketch). So a token is
    charged for another's requests only if both of its cells are shared, which no caller can bring about.
    """

    def __init__(self, processes: int) -> None:
        self._rows = [memoryview(mmap.mmap(-1, 4 * CELLS)).cast("i") for _ in range(processes)]
        self._full_at = memoryview(mmap.mmap(-1, 8 * CELLS)).cast("d")
        self._cells = lru_cache(1 << 15)(partial(_cells_of, os.urandom(16)))
        self._own = self._rows[0]

    def use_row(self, process: int) -> None:
        self._own = self._rows[process]

    def clear_row(self, process: int) -> None:
        self._rows[process].cast("B")[:] = bytes(4 * CELLS)

    def __getitem__(self, key: str) -> int:
        return min(sum(row[cell] for row in self._rows) for cell in self._cells(key))

    def add(self, key: str, change: int) -> None:
        for cell in self._cells(key):
            self._own[cell] += change

    def bucket(self, key: str, rate: float, burst: float) -> Bucket:
        return _SharedBucket(self._full_at, self._cells(key), rate, burst)


class _SharedBucket:
    """A ``TokenBucket`` whose whole state is the instant at which it will be full again.

    It needs no lock: if two processes write in the same microsecond, one request goes uncharged.
    """

    def __init__(
        self, full_at: "memoryview[float]", cells: tuple[int, int], rate: float, burst: float
    ) -> None:
        self._full_at, self._cells, self.rate, self._burst = full_at, cells, rate, burst

    def take(self, amount: float = 1) -> float:
        now, amount = time.monotonic(), min(amount, self._burst)
        lacking = max(min(self._full_at[cell] for cell in self._cells) - now, 0) * self.rate + amount
        if lacking > self._burst:
            return (lacking - self._burst) / self.rate
        for cell in self._cells:
            self._full_at[cell] = max(self._full_at[cell], now + lacking / self.rate)
        return 0


def _cells_of(secret: bytes, key: str) -> tuple[int, int]:
    first, second = struct.unpack("II", hashlib.blake2b(key.encode(), digest_size=8, key=secret).digest())
    return first % (CELLS // 2), CELLS // 2 + second % (CELLS // 2)

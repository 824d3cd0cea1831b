"""Tiles are computed on several threads and consumed in order, so that threads never change a sum."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

import numpy as np

from fedmill.aggregation.files.tiles import Tile

MEMORY_BYTES = 192 << 20
"""What all the threads of one job may hold together, unless more are asked for."""
MIN_THREADED_VALUES = 1 << 20

R = TypeVar("R")


def thread_count(wanted: int | None, thread_bytes: int, values: int) -> int:
    """One for a round too small to pay for more; by default, one a core while they fit in memory."""
    if values < MIN_THREADED_VALUES:
        return 1
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, wanted or min(cores, MEMORY_BYTES // thread_bytes))


@contextmanager
def in_order(function: Callable[[Tile], R], tiles: Sequence[Tile], threads: int) -> Iterator[Iterator[R]]:
    """The results, a few tiles ahead of their consumer. No thread outlives the block."""

    def compute(tile: Tile) -> R:
        # Overflow is expected here, and is found by looking at results.
        with np.errstate(all="ignore"):
            return function(tile)

    def results(pool: ThreadPoolExecutor) -> Iterator[R]:
        ahead: deque[Future[R]] = deque()
        for tile in tiles:
            ahead.append(pool.submit(compute, tile))
            if len(ahead) > 2 * threads:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()

    if threads == 1 or len(tiles) < 2:
        yield map(compute, tiles)
        return
    pool = ThreadPoolExecutor(threads, "aggregation")
    try:
        yield results(pool)
    finally:
        pool.shutdown(cancel_futures=True)

"""The kernels tuned for the processor."""

import math
import threading
import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedmill.aggregation.files.columns import Columns, Rows
from fedmill.aggregation.kernels import ranks, sums
from fedmill.aggregation.kernels.memory import CACHE_LINE
from fedmill.aggregation.records import Addresses, Floats

STRIP_BYTES = 1 << 17
"""Of all rows together, to be sorted from the second-level cache."""


class CpuKernels(threading.local):
    """Each thread reuses its buffers: touching fresh memory costs more than a sum does."""

    xp: Any = np

    def __init__(self) -> None:
        self._buffer = np.empty(0, np.uint8)
        self._total = np.empty(0)
        self._free: list[NDArray[np.uint8]] = []

    def working(self) -> AbstractContextManager[Any]:
        return nullcontext()

    def put(self, values: NDArray[Any]) -> Floats:
        return values.astype(np.float64, copy=False)

    def get(self, values: Floats) -> Floats:
        return values

    def moments(self, columns: Columns, against: Floats | None = None) -> Floats:
        against = np.empty(0) if against is None else against
        lines = columns.lines(range(len(columns.absolute)), self._spare(columns))
        pairs = zip(lines, columns.absolute.tolist(), strict=True)
        return np.array([sums.moments(columns.origin, *pair, against) for pair in pairs]).T

    def gram(self, columns: Columns) -> Floats:
        count = len(columns.absolute)
        padded = count + -count % 4
        out = np.empty((padded, padded))
        with self._addresses(columns, range(count)) as addresses:
            for dtype in dict.fromkeys([columns.dtype, np.dtype(np.float64)]):
                out.fill(0)
                # The padding keeps the rows of a chunk out of each other's cache sets.
                chunk = _aligned_zeros((padded, sums.GRAM_CHUNK + 16), dtype)
                sums.gram(columns.origin, addresses, columns.absolute, chunk, out)
                if sums.mirror(out, columns.origin, addresses, columns.absolute):
                    break
        return out[:count, :count]

    def weighted_sum(self, columns: Columns, rows: Rows, factors: Floats) -> Floats:
        total, absolute = self._vector(columns.width), columns.absolute[rows]
        total.fill(0)
        if in_place := columns.in_place():
            with in_place as addresses:
                sums.add_rows(total, columns.origin, addresses[rows], absolute, factors)
            return total
        lines = columns.lines(rows, self._spare(columns))
        for eight in (slice(start, start + 8) for start in range(0, len(rows), 8)):
            held = list(islice(lines, 8))
            addresses = np.array([line.ctypes.data for line in held], np.intp)
            sums.add_rows(total, columns.origin, addresses, absolute[eight], factors[eight])
            del held  # unmaps them
        return total

    def middle(self, columns: Columns, rows: Rows, scales: Floats, keep: int, nearest: bool) -> Floats:
        read, out = np.asarray(rows)[scales != 0], self._vector(columns.width)
        if not len(read):
            return np.zeros(columns.width)
        before, after, dtype = columns.absolute[read], 0.0, np.dtype(np.float64)
        if (scales == 1).all() and (before == before[0]).all():
            # The values rank as their deltas do, and in their own type they are exact.
            before, after, dtype = np.zeros(len(read)), before[0], columns.dtype
        block = (len(rows) + 1, ranks.LANES)
        blocks = _aligned_zeros((max(STRIP_BYTES // (math.prod(block) * dtype.itemsize), 1), *block), dtype)
        with self._addresses(columns, read.tolist()) as addresses:
            is_finite = ranks.middle(
                addresses, before, scales[scales != 0], columns.origin, after, keep, nearest, blocks, out
            )
        if not is_finite:
            columns.refuse_non_finite()
        return out

    def advance(self, model: NDArray[Any], step: Floats, dtype: Any) -> NDArray[Any]:
        out = self._result(len(model), dtype)
        sums.add_rounded(model, step, out)
        return out

    @contextmanager
    def _addresses(self, columns: Columns, rows: Rows) -> Iterator[Addresses]:
        """Of those rows' values, where they lie or else in a copy."""
        if in_place := columns.in_place():
            with in_place as addresses:
                yield addresses[rows]
        else:
            lines = columns.read(rows, self._matrix(columns, len(rows)))
            yield lines.ctypes.data + np.arange(len(rows), dtype=np.intp) * columns.origin.nbytes

    def _result(self, width: int, dtype: Any) -> NDArray[Any]:
        """Its memory comes back to this thread once its consumer has dropped it."""
        size = width * np.dtype(dtype).itemsize
        if not self._free or len(memory := self._free.pop()) < size:
            memory = np.empty(size, np.uint8)
        out = np.frombuffer(memory.data, dtype, width)
        weakref.finalize(out, self._free.append, memory)
        return out

    def _vector(self, width: int) -> Floats:
        if len(self._total) < width:
            self._total = np.empty(width)
        return self._total[:width]

    def _spare(self, columns: Columns) -> NDArray[Any]:
        """Room for as many rows as are worth fetching together, in a multiple of eight."""
        small = columns.width * columns.dtype.itemsize <= 1 << 14
        return self._matrix(columns, 64 if small else 8)

    def _matrix(self, columns: Columns, count: int) -> NDArray[Any]:
        size = count * columns.width * columns.dtype.itemsize
        if len(self._buffer) < size:
            self._buffer = np.empty(size, np.uint8)
        return self._buffer[:size].view(columns.dtype).reshape(count, columns.width)


def _aligned_zeros(shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    size = math.prod(shape) * dtype.itemsize
    memory = np.zeros(size + CACHE_LINE, np.uint8)
    skip = -memory.ctypes.data % CACHE_LINE
    return memory[skip : skip + size].view(dtype).reshape(shape)

"""The kernels tuned for the processor."""

import threading
from contextlib import AbstractContextManager, nullcontext
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedmill.aggregation.files.columns import Columns, Rows
from fedmill.aggregation.kernels import ranks, sums
from fedmill.aggregation.records import Floats

CACHE_LINE = 64


class CpuKernels(threading.local):
    """Each thread reuses its buffers: touching fresh memory costs more than a sum does."""

    xp: Any = np

    def __init__(self) -> None:
        self._buffer = np.empty(0, np.uint8)
        self._total = np.empty(0)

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
        lines = columns.read(range(count), self._matrix(columns, count))
        padded = count + -count % 4
        out = np.empty((padded, padded))
        for dtype in dict.fromkeys([columns.dtype, np.dtype(np.float64)]):
            out.fill(0)
            # The padding keeps the rows of a chunk out of each other's cache sets.
            chunk = _aligned_zeros(padded, sums.GRAM_CHUNK + 16, dtype)
            sums.gram(columns.origin, lines, columns.absolute, chunk, out)
            if sums.mirror(out, lines, columns.absolute):
                break
        return out[:count, :count]

    def weighted_sum(self, columns: Columns, rows: Rows, factors: Floats) -> Floats:
        total = self._zeros(columns.width)
        lines = columns.lines(rows, self._spare(columns))
        absolutes = columns.absolute[rows].tolist()
        for start in range(0, len(rows), 8):
            eight, absolute = tuple(islice(lines, 8)), absolutes[start : start + 8]
            if absolute == absolute[:1] * 8:
                sums.add_eight(total, columns.origin, eight, absolute[0], factors[start : start + 8])
            else:
                for row in zip(eight, absolute, factors[start:], strict=False):
                    sums.add_one(total, columns.origin, *row)
            del eight  # unmaps them
        return total

    def middle(self, columns: Columns, rows: Rows, scales: Floats, keep: int, nearest: bool) -> Floats:
        read = np.asarray(rows)[scales != 0]
        lines = columns.read(read.tolist(), self._matrix(columns, len(read))) if len(read) else None
        out = self._zeros(columns.width)
        if lines is None:
            return out
        before, after, dtype = columns.absolute[read], 0.0, np.dtype(np.float64)
        if (scales == 1).all() and (before == before[0]).all():
            # The values rank as their deltas do, and in their own type they are exact.
            before, after, dtype = np.zeros(len(read)), before[0], columns.dtype
        block = _aligned_zeros(len(rows) + 1, ranks.LANES, dtype)
        if not ranks.middle(
            lines, before, scales[scales != 0], columns.origin, after, keep, nearest, block, out
        ):
            columns.refuse_non_finite()
        return out

    def advance(self, model: NDArray[Any], step: Floats, dtype: Any) -> NDArray[Any]:
        out = np.empty(len(model), dtype)
        sums.add_rounded(model, step, out)
        return out

    def _zeros(self, width: int) -> Floats:
        if len(self._total) < width:
            self._total = np.empty(width)
        self._total[:width] = 0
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


def _aligned_zeros(count: int, width: int, dtype: np.dtype[Any]) -> NDArray[Any]:
    size = count * width * dtype.itemsize
    memory = np.zeros(size + CACHE_LINE, np.uint8)
    skip = -memory.ctypes.data % CACHE_LINE
    return memory[skip : skip + size].view(dtype).reshape(count, width)

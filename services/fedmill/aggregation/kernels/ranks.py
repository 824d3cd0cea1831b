"""Order statistics by a sorting network, on many columns at once. Nothing is compiled for a particular n."""

from typing import Any

import numpy as np
from llvmlite import ir  # type: ignore[import-untyped]
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from fedmill.aggregation.kernels.compiling import compiled
from fedmill.aggregation.records import Floats

LANES = 64


def _exchange(_: Any, block: Any, low: Any, high: Any) -> Any:
    """Leaves the lesser values of two lines of ``block`` in the one and the greater in the other.

    Written as vectors because a loop would check on every call whether the lines overlap.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(block)(context, builder, arguments[0]).data
        lines = builder.bitcast(data, ir.VectorType(context.get_data_type(block.dtype), LANES).as_pointer())
        first, second = (builder.gep(lines, [index]) for index in arguments[1:])
        a, b = builder.load(first, align=4), builder.load(second, align=4)
        builder.store(builder.select(builder.fcmp_ordered("<", a, b), a, b), first, align=4)
        builder.store(builder.select(builder.fcmp_ordered(">", a, b), a, b), second, align=4)

    return types.void(block, types.intp, types.intp), generate


exchange: Any = intrinsic(_exchange)  # type: ignore[no-untyped-call]


@compiled()
def _sort(block: NDArray[Any]) -> None:
    """Sorts each column by Batcher's merge exchange (Knuth, vol. 3, algorithm 5.2.2 M)."""
    count, top = len(block), 1
    while 2 * top < count:
        top *= 2
    p = top
    while p:
        q, r, d = top, 0, p
        while True:
            for start in range(r, count - d, 2 * p):
                for i in range(start, min(start + p, count - d)):
                    exchange(block, i, i + d)
            if q == p:
                break
            q, r, d = q // 2, p, q - p
        p //= 2


@compiled()
def middle(
    lines: NDArray[Any], before: Floats, scales: Floats, origin: NDArray[Any], after: float,
    keep: int, nearest: bool, block: NDArray[Any], out: Floats,
) -> bool:  # fmt: skip
    """Ranks ``scale·(line − before·origin)`` in ``block``; ``out`` is the mean of the kept, less ``after·origin``.

    Lines that ``lines`` lacks are zeros. Returns whether every value was finite.
    """
    count, finite = len(block), True
    first = np.empty(LANES, np.int64)
    for start in range(0, len(out), LANES):
        x, total = origin[start : start + LANES], out[start : start + LANES]
        width = len(x)
        for row in range(len(lines)):
            if scales[row] == 1 and before[row] == 0:
                for j in range(width):
                    block[row, j] = lines[row, np.uint64(start + j)]
            else:
                for j in range(width):
                    block[row, j] = scales[row] * (lines[row, np.uint64(start + j)] - before[row] * x[j])
        for row in range(len(lines), count):
            for j in range(width):
                block[row, j] = 0
        values = block.reshape(-1)
        for j in range(len(values)):
            finite &= values[j] - values[j] == 0
        _sort(block)

        for j in range(width):
            total[j] = 0
        if nearest:
            for j in range(width):
                first[j] = 0
            for row in range(count - keep):
                for j in range(width):
                    median = (np.float64(block[(count - 1) // 2, j]) + block[count // 2, j]) / 2
                    first[j] += median - block[row, j] > block[row + keep, j] - median
            for row in range(count):
                for j in range(width):
                    total[j] += block[row, j] - after * x[j] if first[j] <= row < first[j] + keep else 0.0
        else:
            for row in range((count - keep) // 2, (count + keep) // 2):
                for j in range(width):
                    total[j] += block[row, j] - after * x[j]
        for j in range(width):
            total[j] /= keep
    return finite

"""Order statistics by a sorting network, on many columns at once. Nothing is compiled for a particular n."""

from typing import Any

import numpy as np
from llvmlite import ir  # type: ignore[import-untyped]
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from fedmill.aggregation.jit import compiled
from fedmill.aggregation.kernels.memory import CACHE_LINE, declare_function, line_at, prefetch
from fedmill.aggregation.records import Addresses, Floats

LANES = 64
"""Columns that are sorted together: for 32 rows, 8 kB."""
REGISTER_BYTES = 32
NO_NAN = ("nnan", "nsz")

SORT_FOURS = ((0, 1), (2, 3), (4, 5), (6, 7), (0, 2), (1, 3), (4, 6), (5, 7), (1, 2), (5, 6))
MERGE_FOURS = ((0, 4), (1, 5), (2, 6), (3, 7), (2, 4), (3, 5), (1, 2), (3, 4), (5, 6))


def _in_registers(*network: tuple[int, int]) -> Any:
    """A small fixed network over evenly spaced lines of a block, with one load and one store of each value.

    A line past the end stands for the last one. Written as vectors, because a loop would check on every
    call whether the lines overlap.
    """

    def declare(_: Any, block: Any, first: Any, stride: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            array = context.make_array(block)(context, builder, arguments[0])
            last = builder.sub(builder.extract_value(array.shape, 0), cgutils.intp_t(1))
            lanes = REGISTER_BYTES * 8 // block.dtype.bitwidth
            vector = ir.VectorType(context.get_data_type(block.dtype), lanes)
            # Not a comparison and a choice, of which LLVM makes masked stores that are slow on AMD.
            kind, suffix = ir.FunctionType(vector, [vector] * 2), f"v{lanes}f{block.dtype.bitwidth}"
            picks = [
                declare_function(builder.module, kind, f"llvm.{name}.{suffix}")
                for name in ("minnum", "maxnum")
            ]
            data, index, lines = builder.bitcast(array.data, vector.as_pointer()), arguments[1], []
            for _ in range(max(high for _, high in network) + 1):
                line = builder.select(builder.icmp_signed("<", index, last), index, last)
                lines.append(builder.gep(data, [builder.mul(line, cgutils.intp_t(LANES // lanes))]))
                index = builder.add(index, arguments[2])
            with cgutils.for_range(builder, cgutils.intp_t(LANES // lanes)) as loop:
                places = [builder.gep(line, [loop.index]) for line in lines]
                values = [builder.load(place, align=4) for place in places]
                for low, high in network:
                    pair = [values[low], values[high]]
                    values[low], values[high] = (builder.call(pick, pair, fastmath=NO_NAN) for pick in picks)
                for value, place in zip(values, places, strict=True):
                    builder.store(value, place, align=4)

        return types.void(block, types.intp, types.intp), generate

    return intrinsic(declare)


exchange = _in_registers((0, 1))
sort_eight = _in_registers(*SORT_FOURS, *MERGE_FOURS)
merge_fours = _in_registers(*MERGE_FOURS)


@compiled()
def _sort(block: NDArray[Any], low: int, high: int) -> None:
    """Batcher's odd-even merge sort of each column, as far as the ranks from ``low`` up to ``high`` need it.

    The last line is infinity, and stands for all beyond it.
    """
    count = len(block) - 1
    for first in range(0, count, 8):
        sort_eight(block, first, 1)
    run = 8
    while run < count:
        start, stop = (0, count) if 2 * run < count else (low, high)
        for base in range(0, count - run, 2 * run):
            for first in range(base, base + run // 4):
                merge_fours(block, first, run // 4)
            end, gap = min(base + 2 * run, count), run // 8
            while gap:
                # From here on, a value moves by less than twice the gap.
                for first in range(max(base + gap, start - 2 * gap + 1), min(end - gap, stop + gap - 1)):
                    if first & gap:
                        exchange(block, first, gap)
                gap //= 2
        run *= 2


@compiled()
def _load(
    rows: Addresses, before: Floats, scales: Floats, start: int, x: NDArray[Any], blocks: NDArray[Any]
) -> bool:
    """Deals a strip of each row out to the blocks, and says whether every value was finite."""
    finite = True
    for row in range(len(rows)):
        scale, absolute = scales[row], before[row]
        # The rows are more than the processor follows by itself.
        ahead = (rows[row + 1] if row + 1 < len(rows) else rows[0] + x.nbytes) + start * x.itemsize
        for number in range((len(x) + LANES - 1) // LANES):
            for offset in range(0, LANES * x.itemsize, CACHE_LINE):
                prefetch(ahead + number * LANES * x.itemsize + offset)
            origin = x[number * LANES : (number + 1) * LANES]
            line, target = line_at(rows[row], start + number * LANES, origin), blocks[number, row]
            if scale == 1 and absolute == 0:
                for j in range(len(line)):
                    target[j] = value = line[j]
                    finite &= value - value == 0
            else:
                for j in range(len(line)):
                    target[j] = scale * (line[j] - absolute * origin[j])
                    finite &= target[j] - target[j] == 0
    return finite


@compiled()
def middle(
    rows: Addresses,
    before: Floats,
    scales: Floats,
    origin: NDArray[Any],
    after: float,
    keep: int,
    nearest: bool,
    blocks: NDArray[Any],
    out: Floats,
) -> bool:
    """Ranks ``scale·(row − before·origin)``, and puts the mean of those kept, less ``after·origin``, in ``out``.

    Each of ``blocks`` has a line for each row and one more; rows whose addresses are lacking are zeros. Returns
    whether every value was finite.
    """
    count, strip, finite = blocks.shape[1] - 1, len(blocks) * LANES, True
    low, high = (0, count) if nearest else ((count - keep) // 2, (count + keep) // 2)
    first = np.empty(LANES, np.int64)
    blocks[:, count] = np.inf
    for start in range(0, len(out), LANES):
        if start % strip == 0:
            finite &= _load(rows, before, scales, start, origin[start : start + strip], blocks)
        block, x, total = (
            blocks[start % strip // LANES],
            origin[start : start + LANES],
            out[start : start + LANES],
        )
        width = len(x)
        for j in range(width):
            total[j] = 0
        for row in range(len(rows), count):
            for j in range(width):
                block[row, j] = 0
        _sort(block, low, high)

        if nearest:
            for j in range(width):
                first[j] = 0
            for row in range(count - keep):
                for j in range(width):
                    median = (np.float64(block[(count - 1) // 2, j]) + block[count // 2, j]) / 2
                    first[j] += median - block[row, j] > block[row + keep, j] - median
            for row in range(count):
                for j in range(width):
                    kept = (first[j] <= row) & (row < first[j] + keep)
                    total[j] += block[row, j] - after * x[j] if kept else 0.0
        else:
            for row in range(low, high):
                for j in range(width):
                    total[j] += block[row, j] - after * x[j]
        for j in range(width):
            total[j] /= keep
    return finite

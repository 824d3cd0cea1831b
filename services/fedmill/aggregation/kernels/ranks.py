"""Order statistics by a sorting network, on many columns at once. Nothing is compiled for a particular n."""

from typing import Any

import numpy as np
from llvmlite import ir  # type: ignore[import-untyped]
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from fedmill.aggregation.jit import compiled
from fedmill.aggregation.records import Floats

LANES = 64
"""Columns that are sorted together: for 32 rows, 8 kB."""
REGISTER_BYTES = 32
NO_NAN = ("nnan", "nsz")
_function: Any = cgutils.get_or_insert_function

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
                _function(builder.module, kind, f"llvm.{name}.{suffix}") for name in ("minnum", "maxnum")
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


def _prefetch(_: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = _function(builder.module, kind, "llvm.prefetch.p0")
        for_reading_data_soon = [cgutils.int32_t(flag) for flag in (0, 2, 1)]
        builder.call(function, [builder.inttoptr(arguments[0], cgutils.voidptr_t), *for_reading_data_soon])

    return types.void(types.intp), generate


exchange = _in_registers((0, 1))
sort_eight = _in_registers(*SORT_FOURS, *MERGE_FOURS)
merge_fours = _in_registers(*MERGE_FOURS)
prefetch: Any = intrinsic(_prefetch)


@compiled()
def _sort(block: NDArray[Any]) -> None:
    """Batcher's odd-even merge sort of each column. The last line is infinity, and stands for all beyond it."""
    count = len(block) - 1
    for first in range(0, count, 8):
        sort_eight(block, first, 1)
    run = 8
    while run < count:
        for base in range(0, count - run, 2 * run):
            for first in range(base, base + run // 4):
                merge_fours(block, first, run // 4)
            end, gap = min(base + 2 * run, count), run // 8
            while gap:
                for first in range(base + gap, end - gap):
                    if first & gap:
                        exchange(block, first, gap)
                gap //= 2
        run *= 2


@compiled()
def middle(
    lines: NDArray[Any],
    before: Floats,
    scales: Floats,
    origin: NDArray[Any],
    after: float,
    keep: int,
    nearest: bool,
    block: NDArray[Any],
    out: Floats,
) -> bool:
    """Ranks ``scale·(line − before·origin)``, and adds the mean of those kept, less ``after·origin``, to ``out``.

    ``block`` has a line for each row and one more; rows that ``lines`` lacks are zeros. Returns whether every
    value was finite.
    """
    count, finite = len(block) - 1, True
    values, first = block.reshape(-1), np.empty(LANES, np.int64)
    for j in range(LANES):
        block[count, j] = np.inf
    for start in range(0, len(out), LANES):
        x, total = origin[start : start + LANES], out[start : start + LANES]
        width = len(x)
        for row in range(len(lines)):
            scale, absolute = scales[row], before[row]
            if scale == 1 and absolute == 0:
                for j in range(width):
                    block[row, j] = lines[row, np.uint64(start + j)]
            else:
                for j in range(width):
                    block[row, j] = scale * (lines[row, np.uint64(start + j)] - absolute * x[j])
            # There are more rows than the processor follows by itself.
            ahead = np.intp(lines.ctypes.data) + row * lines.strides[0] + (start + LANES) * lines.itemsize
            for offset in range(0, LANES * lines.itemsize, 64):
                prefetch(ahead + offset)
        for row in range(len(lines), count):
            for j in range(width):
                block[row, j] = 0
        for j in range(count * LANES):
            finite &= values[j] - values[j] == 0
        _sort(block)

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
            for row in range((count - keep) // 2, (count + keep) // 2):
                for j in range(width):
                    total[j] += block[row, j] - after * x[j]
        for j in range(width):
            total[j] /= keep
    return finite

"""The loops that sum. A row's delta is ``line − absolute·origin``."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedmill.aggregation.jit import compiled
from fedmill.aggregation.kernels.memory import CACHE_LINE, line_at, prefetch
from fedmill.aggregation.records import Addresses, Floats

Vector = NDArray[Any]
GRAM_CHUNK = 1024


@compiled("contract")
def add_rows(total: Floats, origin: Vector, rows: Addresses, absolute: Floats, factors: Floats) -> None:
    """Adds each row's delta times its factor, in order."""
    for first in range(0, len(rows), 8):
        eight = slice(first, first + 8)
        if (absolute[eight] == absolute[first]).sum() == 8:
            _add_eight(total, origin, rows[eight], absolute[first], factors[eight])
            continue
        for row in range(first, min(first + 8, len(rows))):
            line, factor, its_absolute = line_at(rows[row], 0, origin), factors[row], absolute[row]
            for j in range(len(total)):
                total[j] += factor * (line[j] - its_absolute * origin[j])


@compiled("contract")
def _add_eight(total: Floats, origin: Vector, rows: Addresses, absolute: float, factors: Floats) -> None:
    """With an eighth of the traffic to ``total`` that single rows need, and the same rounding."""
    a, b = line_at(rows[0], 0, origin), line_at(rows[1], 0, origin)
    c, d = line_at(rows[2], 0, origin), line_at(rows[3], 0, origin)
    e, f = line_at(rows[4], 0, origin), line_at(rows[5], 0, origin)
    g, h = line_at(rows[6], 0, origin), line_at(rows[7], 0, origin)
    fa, fb, fc, fd, fe, ff, fg, fh = factors
    for j in range(len(total)):
        x = absolute * origin[j]
        half = total[j] + fa * (a[j] - x) + fb * (b[j] - x) + fc * (c[j] - x) + fd * (d[j] - x)
        total[j] = half + fe * (e[j] - x) + ff * (f[j] - x) + fg * (g[j] - x) + fh * (h[j] - x)


@compiled()
def add_rounded(model: Vector, step: Floats, out: Vector) -> None:
    for j in range(len(out)):
        out[j] = model[j] + step[j]


@compiled("reassoc", "contract")
def moments(origin: Vector, line: Vector, absolute: float, against: Floats) -> tuple[float, float, float]:
    """The delta's sum of squares, largest absolute value, and product with ``against`` unless that is empty."""
    squares = product = 0.0
    # Non-negative floats are ordered as their bits are, and a maximum of integers vectorizes.
    peak = np.int64(0)
    for j in range(len(line)):
        delta = line[j] - absolute * origin[j]
        squares += delta * delta
        peak = max(peak, np.float64(abs(delta)).view(np.int64))
    for j in range(len(against)):
        product += (line[j] - absolute * origin[j]) * against[j]
    return squares, float(np.int64(peak).view(np.float64)), product


@compiled()
def gram(origin: Vector, rows: Addresses, absolute: Floats, chunk: Vector, out: Floats) -> None:
    """Adds the deltas' inner products to the lower triangle of ``out``.

    Products are summed in the type of ``chunk`` for ``GRAM_CHUNK`` columns, and those sums in float64. Both
    ``chunk``, which starts as zeros, and ``out`` have their rows padded to a multiple of four.
    """
    groups = len(chunk) * (len(chunk) + 4) // 16
    share = GRAM_CHUNK * origin.itemsize // CACHE_LINE * len(rows) // groups + 1
    for start in range(0, len(origin), GRAM_CHUNK):
        x = origin[start : start + GRAM_CHUNK]
        for row in range(len(rows)):
            line, delta = line_at(rows[row], start, x), chunk[row]
            factor = chunk.dtype.type(absolute[row])
            for j in range(len(x)):
                delta[j] = line[j] - factor * x[j]
        # While the processor multiplies, it fetches the next chunk, a few lines for each group of products.
        row = offset = 0
        for i in range(0, len(chunk), 4):
            for k in range(0, i + 4, 2):
                for _ in range(share):
                    if row < len(rows):
                        prefetch(rows[row] + (start + GRAM_CHUNK) * x.itemsize + offset)
                        offset += CACHE_LINE
                        if offset >= x.nbytes:
                            row, offset = row + 1, 0
                _four_by_two(chunk, i, k, len(x), out)


@compiled("reassoc", "contract")
def _four_by_two(chunk: Vector, i: int, k: int, width: int, out: Floats) -> None:
    """Eight products at once, held in registers. Every pair is summed in the same order, so equal rows tie."""
    ap = bp = cp = dp = aq = bq = cq = dq = chunk.dtype.type(0)
    for j in range(width):
        a, b, c, d = chunk[i, j], chunk[i + 1, j], chunk[i + 2, j], chunk[i + 3, j]
        p, q = chunk[k, j], chunk[k + 1, j]
        ap, bp, cp, dp = ap + a * p, bp + b * p, cp + c * p, dp + d * p
        aq, bq, cq, dq = aq + a * q, bq + b * q, cq + c * q, dq + d * q
    for row, (with_p, with_q) in enumerate(((ap, aq), (bp, bq), (cp, cq), (dp, dq))):
        out[i + row, k] += with_p
        out[i + row, k + 1] += with_q


@compiled()
def mirror(products: Floats, origin: Vector, rows: Addresses, absolute: Floats) -> bool:
    """Copies the lower triangle to the upper, and says whether float32 was enough for these products.

    It was not if a square overflowed or came near underflow, or if a distance lost three digits by
    cancelling. Rows that are the same lose nothing: their distance is exactly zero.
    """
    enough = True
    twin = np.arange(len(rows))
    for i in range(len(rows)):
        enough &= products[i, i] < 1e37
        for k in range(i):
            products[k, i] = products[i, k]
            squares = products[i, i] + products[k, k]
            if enough and not (squares > 1e-25 and squares - 2 * products[i, k] > 1e-3 * squares):
                may_be_twins = twin[i] == i and absolute[i] == absolute[k]
                if may_be_twins and _same(line_at(rows[i], 0, origin), line_at(rows[k], 0, origin)):
                    twin[i] = twin[k]
                enough = twin[i] == twin[k]
    return enough


@compiled()
def _same(a: Vector, b: Vector) -> bool:
    same = True
    for j in range(len(a)):
        same &= a[j] == b[j]
    return same

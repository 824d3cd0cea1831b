"""The loops that sum. A row's delta is ``line − absolute·origin``."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedmill.aggregation.jit import compiled
from fedmill.aggregation.records import Floats

Vector = NDArray[Any]
GRAM_CHUNK = 1024


@compiled("contract")
def add_one(total: Floats, origin: Vector, line: Vector, absolute: float, factor: float) -> None:
    for j in range(len(total)):
        total[j] += factor * (line[j] - absolute * origin[j])


@compiled("contract")
def add_eight(
    total: Floats, origin: Vector, lines: tuple[Vector, ...], absolute: float, factors: Floats
) -> None:
    """Eight calls of ``add_one`` in one loop, with an eighth of the traffic to ``total``."""
    a, b, c, d, e, f, g, h = lines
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
def gram(origin: Vector, lines: Vector, absolute: Floats, chunk: Vector, out: Floats) -> None:
    """Adds the deltas' inner products to the lower triangle of ``out``.

    Products are summed in the type of ``chunk`` for ``GRAM_CHUNK`` columns, and those sums in float64. Both
    ``chunk``, which starts as zeros, and ``out`` have their rows padded to a multiple of four.
    """
    for start in range(0, len(origin), GRAM_CHUNK):
        x = origin[start : start + GRAM_CHUNK]
        for row in range(len(lines)):
            line, delta = lines[row][start : start + GRAM_CHUNK], chunk[row]
            factor = chunk.dtype.type(absolute[row])
            for j in range(len(x)):
                delta[j] = line[j] - factor * x[j]
        for i in range(0, len(chunk), 4):
            for k in range(0, i + 4, 2):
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
def mirror(products: Floats, lines: Vector, absolute: Floats) -> bool:
    """Copies the lower triangle to the upper, and says whether float32 was enough for these products.

    It was not if a square overflowed or came near underflow, or if a distance lost three digits by
    cancelling. Rows that are the same lose nothing: their distance is exactly zero.
    """
    enough = True
    twin = np.arange(len(lines))
    for i in range(len(lines)):
        enough &= products[i, i] < 1e37
        for k in range(i):
            products[k, i] = products[i, k]
            squares = products[i, i] + products[k, k]
            if enough and not (squares > 1e-25 and squares - 2 * products[i, k] > 1e-3 * squares):
                if twin[i] == i and absolute[i] == absolute[k] and _same(lines[i], lines[k]):
                    twin[i] = twin[k]
                enough = twin[i] == twin[k]
    return enough


@compiled()
def _same(a: Vector, b: Vector) -> bool:
    same = True
    for j in range(len(a)):
        same &= a[j] == b[j]
    return same

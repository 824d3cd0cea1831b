"""Round edges for a histogram, chosen so that they tell nothing exact of the least and the greatest value.

Bins of one width span the middle 98% of the values. If any lie outside, an outer bin is widened by a coarse step.
"""

import math
from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedmill_client.analyses.sketch import EVERYTHING
from fedmill_client.analyses.table import Floats

_WIDENINGS = (0, 1, 3, *(10**power for power in range(1, 29)))
RUNGS = len(_WIDENINGS)


def even_edges(low: float, high: float, bins: int, whole: bool) -> list[float]:
    """``bins`` + 1 multiples of a round width, from at most ``low`` to more than ``high``."""
    size = max(abs(low), abs(high))
    least = max((high - low or size or 1) / bins, size * 1e-14, 1 if whole else 0)
    if whole and low == high:
        least = max(1, size * 1e-14)
    widths, spare = _round_widths(Decimal(repr(least)), whole), -1
    while spare < 0:
        width = next(widths)
        first = math.floor(Decimal(repr(low)) / width)
        spare = first + bins - 1 - math.floor(Decimal(repr(high)) / width)
    first = max(first - spare // 2, 0) if low >= 0 else first - spare // 2
    return [float((first + index) * width) for index in range(bins + 1)]


def _round_widths(least: Decimal, whole: bool) -> Iterator[Decimal]:
    for power in count(least.adjusted() - 1):
        for digits in (10, 15, 20, 25, 30, 40, 50, 60, 80):
            width = Decimal(digits).scaleb(power)
            if width >= least and (not whole or width == int(width)):
                yield width


def rungs(edges: Sequence[float]) -> Floats:
    """The candidates for the first edge and for the last, from the nearest outwards."""
    first, second, last = (Decimal(repr(float(edge))) for edge in (edges[0], edges[1], edges[-1]))
    lower = [float(first - (second - first) * widening) for widening in _WIDENINGS]
    upper = [float(last + (second - first) * widening) for widening in _WIDENINGS]
    return np.array([lower, upper])


def tally(ordered: Floats, edges: Sequence[float]) -> NDArray[np.intp]:
    """A site's counts, with whatever lies outside in the outer bins. A bin holds its lower edge."""
    return np.diff(np.searchsorted(ordered, edges[1:-1]), prepend=0, append=len(ordered))


def is_discrete(values: Floats, edges: Sequence[float]) -> bool:
    """Whether a site's values repeat, and its bins mostly hold a single one, as those of a dose or a score do."""
    distinct = np.unique(values)
    return bool(len(distinct) <= min(len(values) / 2, 1.5 * np.count_nonzero(tally(distinct, edges))))


def outside(ordered: Floats, edges: Sequence[float]) -> NDArray[np.intp]:
    """How many of a site's values each rung leaves out."""
    lower, upper = np.searchsorted(ordered, rungs(edges))
    return np.stack([lower, len(ordered) - upper])


def covering(edges: Sequence[float], left_out: NDArray[Any], negative: bool) -> list[float]:
    """The edges with the outer two moved out until they hold every value, but below zero only if one is."""
    first, last = (
        float(ladder[np.argmin(counts)]) if counts.min() == 0 else limit
        for ladder, counts, limit in zip(rungs(edges), left_out, EVERYTHING, strict=True)
    )
    return [first if negative else max(first, 0.0), *edges[1:-1], last]

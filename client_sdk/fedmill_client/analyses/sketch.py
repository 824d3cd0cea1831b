"""Finds order statistics of pooled values from summed counts, with no range known beforehand.

The server keeps a sketch: ordered, disjoint cells, each with the number of values in it. In a round it names some
cells as windows. Both sides derive the same cuts in a window, and a site counts its values below and at each cut.
The first cuts are the powers of ten. Later ones are round decimals, on which ties in real data usually lie.
"""

import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Collection, Hashable, Sequence
from decimal import Decimal
from itertools import accumulate
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fedmill_client.analyses.base import AnalysisError, Sum
from fedmill_client.analyses.table import Field, Floats
from fedmill_client.errors import Invalid

Grain = Literal["whole", "float32", "float64"]
"""Which values can occur, so that a search ends when it has found one."""

EVERYTHING = (-(2.0**101), 2.0**101)
"""A window that holds every value that a site accepts."""
MOST_CUTS = 128
_CUTS_A_ROUND = 1 << 17
_POWERS = [float(f"1e{power}") for power in range(-31, 32)]


class Cell(NamedTuple):
    """``size`` values lie from ``low`` to ``high``, both included."""

    low: float
    high: float
    size: int


def grain_of(field: Field) -> Grain:
    if field.kind != "float":
        return "whole"
    return "float64" if field.dtype == "float64" else "float32"


def cuts_for(windows: int) -> int:
    """How many cuts each of this many windows gets."""
    return min(MOST_CUTS, max(8, _CUTS_A_ROUND // max(1, windows)))


def layout(searched: Sequence[Hashable], count: int, most_windows: int) -> Sum:
    """The answer to windows in these sketches, unless they make a finer grid than a search needs."""
    if count > MOST_CUTS or max(Counter(searched).values(), default=0) > most_windows:
        raise Invalid("the request has more cuts than the spec allows")
    return Sum("int64", (len(searched), 2, count))


def cuts(window: Sequence[float], count: int, grain: Grain) -> Floats:
    """Exactly ``count`` ascending values in the window, the same on any machine."""
    low, high = window
    if low < 0 < high:
        points = [*(-power for power in reversed(_POWERS)), 0.0, *_POWERS]
    else:
        least = Decimal((high - low) / (count - 1))
        power = least.adjusted()
        step = next(digit for digit in (1, 2, 5, 10) if Decimal(digit).scaleb(power) >= least)
        first = math.ceil(Decimal(low).scaleb(-power) / step)
        points = [float(f"{(first + index) * step}e{power}") for index in range(count)]
    padded = np.array([*points, *[high] * count][:count]).clip(low, high)
    if grain == "float32":
        return padded.astype(np.float32).astype(np.float64)
    return np.floor(padded) if grain == "whole" else padded


def count_at(ordered: Floats, points: Floats) -> NDArray[np.intp]:
    """How many of a site's sorted values lie below each point, and how many up to it."""
    return np.stack([np.searchsorted(ordered, points, "left"), np.searchsorted(ordered, points, "right")])


def _next(points: Floats, sign: int, grain: Grain) -> Floats:
    if grain == "float32":
        return np.nextafter(points.astype(np.float32), np.float32(sign * np.inf)).astype(np.float64)
    nearest = np.nextafter(points, sign * np.inf)
    return np.where(np.abs(points) < 2**53, points + sign, nearest) if grain == "whole" else nearest


class Sketch:
    """Ranks count from 0. Only cells that hold values are kept."""

    def __init__(self, cells: Sequence[Sequence[Any]]) -> None:
        self.cells = [Cell(*cell) for cell in cells if cell[2]]
        self.ends = list(accumulate(cell.size for cell in self.cells))
        self.size = self.ends[-1] if self.cells else 0

    def index(self, rank: int) -> int:
        return bisect_right(self.ends, rank)

    def refined(self, counts: dict[float, NDArray[Any]], grain: Grain) -> "Sketch":
        """Divides the windows. ``counts`` has the summed ``count_at`` of each, by its low end."""
        cells: list[Any] = []
        for cell, end in zip(self.cells, self.ends, strict=True):
            if cell.low not in counts:
                cells.append(cell)
                continue
            tallies = counts[cell.low]
            points = cuts(cell[:2], tallies.shape[1], grain)
            points, first = np.unique(points + 0.0, return_index=True)
            lows = np.append(cell.low, np.column_stack([points, _next(points, 1, grain)]))
            highs = np.append(np.column_stack([_next(points, -1, grain), points]), cell.high)
            sizes = np.diff(tallies[:, first].T.ravel(), prepend=end - cell.size, append=end)
            if (sizes < 0).any():
                raise AnalysisError("the sites' counts contradict those of an earlier round", "inconsistent")
            cells += zip(lows.tolist(), highs.tolist(), sizes.tolist(), strict=True)
        return Sketch(cells)

    def around(self, ranks: Collection[int]) -> "Sketch":
        """The same with each run of cells that hold none of these ranks made one, which keeps the state small."""
        needed, cells, joins = {self.index(rank) for rank in ranks}, list[Cell](), False
        for index, cell in enumerate(self.cells):
            if joins and index not in needed:
                cells[-1] = Cell(cells[-1].low, cell.high, cells[-1].size + cell.size)
            else:
                cells.append(cell)
            joins = index not in needed
        return Sketch(cells)

    def windows(self, ranks: Collection[int], most: float = 0) -> list[tuple[float, float]]:
        """The cells of these ranks that are wider than a point and hold more than ``most`` values."""
        cells = (self.cells[index] for index in sorted({self.index(rank) for rank in ranks}))
        return [(cell.low, cell.high) for cell in cells if cell.low < cell.high and cell.size > most]

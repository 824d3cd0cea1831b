"""Quantiles from a sketch. As in pandas, the quantile p lies at the position (n − 1)·p among the sorted values."""

import math

from fedmill_client.analyses.sketch import Sketch

TOLERANCE = 0.004
"""An estimate of the quantile p is known to lie between the true quantiles p ± this."""


def ranks(sketch: Sketch, p: float) -> set[int]:
    """Those on which the estimate rests."""
    positions = [_position(sketch, p + shift) for shift in (-TOLERANCE, 0, TOLERANCE)]
    return {rounded(position) for position in positions for rounded in (math.floor, math.ceil)}


def is_settled(sketch: Sketch, p: float) -> bool:
    return _bounds(sketch, p - TOLERANCE)[1] <= _bounds(sketch, p + TOLERANCE)[0]


def estimate(sketch: Sketch, p: float) -> float:
    least, most = _bounds(sketch, p - TOLERANCE)[1], _bounds(sketch, p + TOLERANCE)[0]
    middle = sum(_bounds(sketch, p)) / 2
    return min(max(middle, least), most) if least <= most else middle


def nearest(sketch: Sketch, p: float) -> float:
    """An estimate of the nearest order statistic. Unlike an interpolation, it tells nothing of n."""
    cell = sketch.cells[sketch.index(round(_position(sketch, p)))]
    return min(max(estimate(sketch, p), cell.low), cell.high)


def touches_an_end(sketch: Sketch, p: float) -> bool:
    """Whether the quantile is computed from the least or the greatest value."""
    return not 1 <= _position(sketch, p) <= sketch.size - 2


def _position(sketch: Sketch, p: float) -> float:
    return (sketch.size - 1) * min(max(p, 0), 1)


def _bounds(sketch: Sketch, p: float) -> tuple[float, float]:
    position = _position(sketch, p)
    below, above = (sketch.cells[sketch.index(rounded(position))] for rounded in (math.floor, math.ceil))
    share = position % 1
    return below.low + share * (above.low - below.low), below.high + share * (above.high - below.high)

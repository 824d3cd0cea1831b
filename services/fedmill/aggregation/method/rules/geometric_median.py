"""The geometric median, found on the Gram matrix alone."""

from typing import Literal

import numpy as np

from fedmill.aggregation.method.rules.base import Average, Decision, Rule
from fedmill.aggregation.records import Floats, Json, Survey

SMOOTHING = 1e-6
TOLERANCE = 1e-7
MAX_ITERATIONS = 1000


class GeometricMedian(Rule):
    """The point with the least sum of distances to the deltas.

    Smoothed Weiszfeld (Pillutla et al. 2022): z ← Σ aᵢδᵢ with aᵢ ∝ 1/max(ν, ‖z − δᵢ‖), from the medoid. ν is
    ``SMOOTHING`` times the median distance from the medoid. It stops when no weight changes by more than
    ``TOLERANCE`` of itself: the steps away from the medoid are tiny at first, but the weights' ratios are not.
    """

    needs = "gram"
    ignores_zeroed = True

    type: Literal["geometric_median"] = "geometric_median"

    def decide(self, survey: Survey, state: Json) -> Decision:
        weights = np.zeros(len(survey.sites))
        rows = np.flatnonzero(survey.gram.diagonal() < np.finfo(np.float64).max / 16)
        if not len(rows):
            return Decision(Average(weights + 1))
        distances = survey.squared_distances()[np.ix_(rows, rows)]
        medoid = int(np.sqrt(distances, out=distances).sum(axis=1).argmin())
        smoothing = SMOOTHING * np.sort(distances[medoid])[len(rows) // 2]
        del distances
        if smoothing == 0:  # most deltas are one and the same
            weights[rows[medoid]] = 1
        else:
            weights[rows] = _weiszfeld(survey.gram[np.ix_(rows, rows)], medoid, smoothing)
        return Decision(Average(weights))


def _weiszfeld(gram: Floats, start: int, smoothing: float) -> Floats:
    # With the origin moved to the start, small distances from it do not cancel.
    gram -= gram[start].copy()
    gram -= gram[:, [start]]
    weights: Floats = np.zeros(len(gram))
    weights[start] = 1
    for _ in range(MAX_ITERATIONS):
        # Not `@`, whose rounding can depend on the number of BLAS threads.
        products = np.einsum("ij,j->i", gram, weights)
        squares = gram.diagonal() - 2 * products + (weights * products).sum()
        previous, weights = weights, smoothing / np.maximum(np.sqrt(np.maximum(squares, 0)), smoothing)
        weights /= weights.sum()
        if (np.abs(weights - previous) <= TOLERANCE * weights).all():
            break
    return weights

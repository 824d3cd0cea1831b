"""Cox's proportional hazards, stratified by site, with Efron's approximation for ties.

Each site has its own baseline hazard, so the partial likelihood is a sum over sites and no time leaves one. With
w = exp(η), a time that has d events, risk set S, and R = S less those events, adds

    Σ η(events) − Σₗ log(f·w(R) + (1 − f)·w(S)),    f = l/d,  l = 0 … d − 1.

Its derivatives are means and covariances of the terms over risk sets. Rows join the risk set from the latest time
backwards, and each adds δδᵀ to its sum of squares, where δ is the row's distance from the mean so far (West's
weighted update). So the information is one weighted cross-product of the δ, in which nothing cancels, and the
weights stay in logarithms, where nothing overflows.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from fedmill_client.analyses.base import AnalysisError, Json
from fedmill_client.analyses.design import Design
from fedmill_client.analyses.newton import Newton
from fedmill_client.analyses.options import Options
from fedmill_client.analyses.regression import Likelihood, Regression
from fedmill_client.analyses.table import Floats, Mask, Table

_WIDEST = 500
"""How far the logarithm of the risk set's weight may rise within a chunk."""


class _Weights(NamedTuple):
    """What the derivatives need of η. All but ``ties`` have one value a row."""

    value: float
    totals: Floats
    """The logarithm of the risk set's weight, once the row has joined."""
    gradient: Floats
    information: Floats
    ties: Floats
    """For each time with events, the weight of the distance between the means of S and R."""


class _PartialLikelihood:
    """Holds the rows' order: latest first, and at one time the censored before the events."""

    def __init__(self, design: Design, times: Floats, events: Mask) -> None:
        self.outcome = events.astype(np.float64)
        self._design, self._order = design, np.lexsort((events, -times))
        self._events = np.flatnonzero(events[self._order])
        _, first, self._time, counts = np.unique(
            -times[self._order][self._events], return_index=True, return_inverse=True, return_counts=True
        )
        self._first, self._last = self._events[first], self._events[first + counts - 1]
        self._rank = self._events - self._first[self._time]
        self._fraction = self._rank / counts[self._time]

    def derivatives(
        self, center: Floats, scale: Floats, coefficients: Floats, unit: float
    ) -> tuple[float, Floats, Floats]:
        size = len(coefficients)
        gradient, information = np.zeros(size), np.zeros((size, size))
        if not len(self._events):
            return 0, gradient, information
        origin, rows = self._origin(center), self._design.rows[self._order]
        eta = self._design.predict(origin, coefficients)[self._order]
        weights = self._weights(eta)
        tied = weights.ties > 0
        first, last, ties = self._first[tied], self._last[tied], np.sqrt(weights.ties[tied])
        waiting = np.empty((size, 0))  # The means of R, for times whose events run on into the next chunk.
        for place, block, means in self._running(
            eta, weights, lambda at: self._design.block(rows[at], origin)
        ):
            block -= means[:, :-1]
            gradient += block @ weights.gradient[place]
            block *= np.sqrt(weights.information[place])
            begun, ended = (slice(*np.searchsorted(at, [place.start, place.stop])) for at in (first, last))
            waiting = np.hstack([waiting, means[:, first[begun] - place.start]])
            after = means[:, last[ended] - place.start + 1]
            moves, waiting = (
                (after - waiting[:, : after.shape[1]]) * ties[ended],
                waiting[:, after.shape[1] :],
            )
            information += block @ block.T + moves @ moves.T
        return weights.value, gradient / scale, information / np.outer(scale, scale)

    def slopes(self, center: Floats, coefficients: Floats, direction: Floats, lengths: Floats) -> list[float]:
        if not len(self._events):
            return [0.0] * len(lengths)
        origin = self._origin(center)
        start, change = (self._design.predict(origin, by)[self._order] for by in (coefficients, direction))
        slopes = []
        for length in lengths:
            eta = start + length * change
            weights = self._weights(eta)
            pieces = self._running(eta, weights, lambda at: change[None, at])
            slopes.append(
                sum((block - means[:, :-1])[0] @ weights.gradient[at] for at, block, means in pieces)
            )
        return slopes

    def _origin(self, center: Floats) -> Floats:
        """Any origin gives the same sums. The site's own median makes a constant term exactly zero."""
        rows = self._design.rows
        origin: Floats = np.median(self._design.block(rows[:: len(rows) // 1000 + 1], 0 * center), axis=1)
        return origin

    def _weights(self, eta: Floats) -> _Weights:
        events, time, f = self._events, self._time, self._fraction
        totals = np.logaddexp.accumulate(eta)
        before = np.append(-np.inf, totals[:-1])
        others = np.exp(before - totals)
        at_risk = totals[self._last]
        survivors = np.exp(before[self._first] - at_risk)[time]  # w(R) / w(S)
        share = f * survivors + (1 - f)  # Efron's denominator over w(S)

        def by_time(values: Floats) -> Floats:
            return np.asarray(np.bincount(time, values), np.float64)

        hazard = np.full(len(eta), -np.inf)
        hazard[self._last] = np.log(by_time(1 / share)) - at_risk
        expected = np.exp(eta + np.logaddexp.accumulate(hazard[::-1])[::-1])
        expected[events] -= np.exp(eta[events] - at_risk[time]) * by_time(f / share)[time]
        gradient = np.zeros(len(eta))
        own = np.exp(eta[events] - totals[events])
        gradient[events] = others[events] + own * (by_time(f * survivors / share)[time] - self._rank)
        value = float((eta[events] - at_risk[time] - np.log(share)).sum())
        ties = by_time(f * (1 - f) * survivors / share**2)
        return _Weights(value, totals, gradient, others * np.maximum(expected, 0), ties)

    def _running(
        self, eta: Floats, weights: _Weights, read: Callable[[slice], Floats]
    ) -> Iterator[tuple[slice, Floats, Floats]]:
        """Chunks of terms, with the risk set's mean before each row and, last, after the chunk."""
        totals, start, mean = weights.totals, 0, np.zeros(1)
        while start < len(eta):
            reach = int(np.searchsorted(totals, totals[start] + _WIDEST, "right"))
            place = slice(start, max(start + 1, min(start + self._design.chunk_rows, reach)))
            block, shift = read(place), totals[place.stop - 1]
            shares = np.exp(np.append(totals[start - 1] if start else -np.inf, eta[place]) - shift)
            means = np.empty((len(block), len(shares)))
            means[:, 0] = mean * shares[0]
            np.multiply(block, shares[1:], out=means[:, 1:])
            np.cumsum(means, axis=1, out=means)
            means /= np.cumsum(shares)
            means[:, 0], mean, start = mean, means[:, -1].copy(), place.stop
            yield place, block, means


class Cox(Regression):
    keys = ("time", "event", "predictors")
    has_intercept = False
    scope = "within every site"

    def __init__(self, options: Options) -> None:
        self.time = options.field("time", ("float", "integer"))
        super().__init__(options, options.flag_field("event"), self.time)
        if self.time == self.outcome:
            raise options.error("event", "must be another field than time")

    def likelihood(self, table: Table, design: Design) -> Likelihood:
        times = table[self.time].numbers(design.rows)
        table[self.time].require(times >= 0, "zero or more")
        return _PartialLikelihood(design, times, table[self.outcome].flags(design.rows))

    def begin(self, n: int, means: Floats, sizes: Floats) -> Newton:
        if means[-1] <= 0:
            name = self.outcome.name
            raise AnalysisError(f"no complete row has an event in {name!r}", "constant", [name])
        return Newton(
            means[:-1], sizes[:-1], np.zeros(len(self.names)), negligible=1e-12 * n * float(means[-1])
        )

    def report(self, fit: Newton, state: Json) -> Json:
        coefficients = self.coefficients(fit)
        for figures in coefficients.values():
            figures["hazard_ratio"] = _ratio(figures["estimate"])
            figures["hazard_ratio_ci"] = [_ratio(end) for end in figures["ci"]]
        return {"coefficients": coefficients, "events": round(state["total"])}


def _ratio(coefficient: float) -> float | None:
    """None if no float is that large, as for one unit of a predictor that is measured in billionths."""
    return math.exp(coefficient) if coefficient < 709 else None

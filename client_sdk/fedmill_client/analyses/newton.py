"""Newton's method for a concave log-likelihood that is a sum over sites. This is the server's part.

A ``fit`` round gives the log-likelihood ℓ, its gradient g and the information H at one point, and the next point
is d = H⁻¹g further on. Sites centre and scale each term as the request says, by its weighted mean and spread at
the last point, so neither an offset, a unit nor an outlier that has lost its weight costs any digits.

A ``search`` round gives the slope of ℓ at many points along d at once. It follows a step that lowered ℓ, and also
a crawl, in which standard errors grow with every step. Both separation and an extreme outlier begin as a crawl. An
outlier's ends once its weight is gone and the other rows decide. It is separation only if the gain left in a
term, (d / standard error)², falls to nothing while that error still grows, or if the information vanishes.
"""

import math
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from fedmill_client.analyses.base import Json, Sums
from fedmill_client.analyses.information import Singular, inverse
from fedmill_client.analyses.table import Floats

PROBES = 16
"""The points of one search."""


class Separated(Exception):
    """The likelihood rises for ever along these terms."""

    def __init__(self, terms: list[int]) -> None:
        self.terms = terms


@dataclass(frozen=True)
class Newton:
    """The state of one fit. Coefficients are in the fields' own units, and an intercept comes first."""

    center: Floats
    scale: Floats
    point: Floats
    """Where the next ``fit`` round is made, or the next search starts."""
    negligible: float
    """The gain in a term that is lost in rounding."""
    unit: float = 1
    """The size of a gaussian outcome, by which sites divide its residuals."""
    linear: bool = False
    """Whether ℓ is quadratic, so that one step finds the maximum and a second only polishes it."""
    lengths: Floats | None = None
    """The multiples of ``direction`` to probe, if the next round is a search."""
    rises: bool = True
    """Whether ℓ at ``point`` is known to be no lower than at the last point."""
    converged: bool = False
    # What was found at the last point:
    iterations: int = 0
    likelihood: float = 0
    gain: float = 0
    """gᵀH⁻¹g, the square of Newton's decrement."""
    direction: Floats | None = None
    estimates: Floats | None = None
    """One step on from that point, with the intercept for terms of zero."""
    errors: Floats | None = None
    spread: Floats | None = None
    """Each term's spread at the start, by which coefficients are compared."""
    growing: bool = False

    def to_json(self) -> Json:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {
            name: v.tolist() if isinstance(v, np.ndarray | np.generic) else v for name, v in values.items()
        }

    @classmethod
    def from_json(cls, state: Json) -> Self:
        values: dict[str, Any] = {
            k: np.array(v, float) if isinstance(v, list) else v for k, v in state.items()
        }
        return cls(**values)

    def request(self) -> Json:
        state = self.to_json()
        request = {"center": state["center"], "coefficients": state["point"]}
        if self.lengths is None:
            return {"step": "fit", **request, "scale": state["scale"], "unit": state["unit"]}
        return {"step": "search", **request, "direction": state["direction"], "lengths": state["lengths"]}

    def advance(self, sums: Sums) -> "Newton":
        """Raises ``Singular`` or ``Separated``."""
        if self.lengths is not None:
            return self._after_search(self.lengths, sums["slopes"])
        likelihood = float(sums["likelihood"][0]) * self.unit**2
        fell = not self.rises and likelihood < self.likelihood - 1e-11 * abs(self.likelihood)
        if self.direction is not None and (fell or sums["overflow"][0]):
            return replace(
                self,
                point=self.point - self.direction,
                lengths=np.ldexp(np.ones(PROBES), np.arange(1 - PROBES, 1)),
            )
        try:
            return self._after_fit(likelihood, sums["gradient"] * self.unit, sums["information"])
        except Singular:
            if self.growing:
                raise Separated(self.moving()) from None
            raise

    def moving(self) -> list[int]:
        """The terms that the last step changed most."""
        assert self.direction is not None
        assert self.spread is not None
        moves = np.abs(self.direction[-len(self.spread) :]) * self.spread
        return np.flatnonzero(moves >= 0.25 * moves.max()).tolist()

    def _after_search(self, lengths: Floats, slopes: Floats) -> "Newton":
        assert self.direction is not None
        rising = int(np.cumprod(slopes >= 0).sum())
        if not rising and lengths[0] < 1:
            return replace(self, lengths=lengths * 0.5**PROBES)
        step = self.direction * lengths[max(rising - 1, 0)]
        return replace(self, point=self.point + step, direction=step, lengths=None, rises=rising > 0)

    def _after_fit(self, likelihood: float, gradient: Floats, information: Floats) -> "Newton":
        terms, intercept = len(self.center), len(self.point) > len(self.center)
        weight, mean, pull = 1.0, np.zeros(terms), 0.0
        if intercept:
            # Eliminating the intercept centres the terms at their weighted means.
            weight, pull, squares = float(information[0, 0]), float(gradient[0]), np.diag(information)[1:]
            if weight <= 0:
                raise Singular([0])
            mean = information[0, 1:] / weight
            information = information[1:, 1:] - weight * np.outer(mean, mean)
            gradient = gradient[1:] - pull * mean
            if (np.diag(information) < 1e-4 * squares).any():
                # A centre lay so far from the weighted rows that the subtraction lost digits. Ask again.
                return replace(self._recentred(mean, squares / weight), rises=True)
        covariance = inverse(information)
        step = covariance @ gradient
        gain = float(gradient @ step + pull**2 / weight)
        errors = np.sqrt(np.diag(covariance))
        spent = (step / errors) ** 2 < self.negligible
        direction, errors = step / self.scale, errors / self.scale
        growth = np.ones(terms) if self.errors is None else errors / self.errors[-terms:]
        if intercept:
            direction = np.r_[pull / weight - mean @ step, direction]
            offset = self.center / self.scale + mean
            errors = np.r_[math.sqrt(1 / weight + offset @ covariance @ offset), errors]
        estimates = self.point + direction
        if intercept:
            estimates[0] -= self.center @ estimates[1:]
        variances = np.diag(information) / weight
        after = replace(
            self,
            iterations=self.iterations + 1,
            likelihood=likelihood,
            gain=gain,
            direction=direction,
            estimates=estimates,
            errors=errors,
            spread=self.scale * np.sqrt(variances) if self.spread is None else self.spread,
            growing=bool((growth > 1.2).any()),
        )._recentred(mean, variances)
        change = np.abs(growth - 1).max()
        if self.iterations and (
            self.linear or (gain < 1e-14 and change < 1e-2) or (gain < 1e-6 and change < 1e-9)
        ):
            return replace(after, converged=True)
        if max(gain, self.gain) < max(1e-6, 1e3 * self.negligible) and (spent & (growth > 1.2)).any():
            raise Separated(after.moving())
        if after.growing and self.iterations > 2 and not self.rises and gain > 0.2 * self.gain > 0:
            # Each unit of length divides a crawl's gain by e.
            longest = max(2, math.log(gain / self.negligible) + 1)
            return replace(after, lengths=np.geomspace(1, longest, PROBES))
        assert after.direction is not None
        return replace(after, point=after.point + after.direction, rises=self.linear)

    def _recentred(self, mean: Floats, variances: Floats) -> "Newton":
        """The same state, in terms that are moved by ``mean`` and scaled to these ``variances``."""
        center = self.center + mean * self.scale
        # Reaching zero exactly lets a term that is zero in every weighted row show no variance at all.
        center[np.abs(center) < 1e-13 * np.abs(self.center)] = 0
        shift = center - self.center

        def moved(coefficients: Floats) -> Floats:
            if len(coefficients) == len(center):
                return coefficients
            return np.concatenate([[coefficients[0] + shift @ coefficients[1:]], coefficients[1:]])

        return replace(
            self,
            center=center,
            scale=self.scale * np.sqrt(np.where(variances > 0, variances, 1)),
            point=moved(self.point),
            direction=None if self.direction is None else moved(self.direction),
        )

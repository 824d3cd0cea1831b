"""Generalised linear models with their canonical links: linear, logistic and Poisson regression.

With η = Xβ, mean μ and variance function v, a site sends its log-likelihood, g = Xᵀ(y − μ) and
H = Xᵀ diag(v(μ)) X. Standard errors are √diag(φH⁻¹), where φ is 1, or RSS / (n − p) for the gaussian family.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fedmill_client.analyses.base import Json
from fedmill_client.analyses.design import Design
from fedmill_client.analyses.newton import Newton
from fedmill_client.analyses.options import Options
from fedmill_client.analyses.regression import Likelihood, Regression
from fedmill_client.analyses.table import Floats, Table

Family = Callable[[Floats, float, Floats], tuple[Floats, Floats, Floats]]
"""From y, the intercept and the rest of η: each row's log-likelihood, y − μ and v(μ)."""


def _gaussian(y: Floats, intercept: float, rest: Floats) -> tuple[Floats, Floats, Floats]:
    residuals = (y - intercept) - rest
    return -0.5 * residuals**2, residuals, np.ones(len(y))


def _binomial(y: Floats, intercept: float, rest: Floats) -> tuple[Floats, Floats, Floats]:
    # Written in the odds of the rarer outcome, which keep their digits where μ rounds to 1.
    signs = 2 * y - 1
    margins = signs * (intercept + rest)
    odds = np.exp(-np.abs(margins))
    missed = np.where(margins > 0, odds, 1) / (1 + odds)
    return np.minimum(margins, 0) - np.log1p(odds), signs * missed, odds / (1 + odds) ** 2


def _poisson(y: Floats, intercept: float, rest: Floats) -> tuple[Floats, Floats, Floats]:
    # Relative to the saturated model, so that large counts do not swamp a step's gain.
    means = np.exp(intercept + rest)
    return y * (intercept + rest - np.log(np.where(y > 0, y, 1))) + (y - means), y - means, means


FAMILIES: dict[str, Family] = {"gaussian": _gaussian, "binomial": _binomial, "poisson": _poisson}


@dataclass
class _Likelihood:
    family: Family
    design: Design
    outcome: Floats

    def derivatives(
        self, center: Floats, scale: Floats, coefficients: Floats, unit: float
    ) -> tuple[float, Floats, Floats]:
        size = len(coefficients)
        value, gradient, information = 0.0, np.zeros(size), np.zeros((size, size))
        for place, block in self.design.blocks(center):
            values, residuals, weights = self.family(
                self.outcome[place], coefficients[0], coefficients[1:] @ block
            )
            value += values.sum()
            gradient += np.append(residuals.sum(), block @ residuals)
            information[0] += np.append(weights.sum(), block @ weights)
            block *= np.sqrt(weights)
            information[1:, 1:] += block @ block.T
        information[:, 0] = information[0]
        scale = np.append(1, scale)
        return value / unit**2, gradient / scale / unit, information / np.outer(scale, scale)

    def slopes(self, center: Floats, coefficients: Floats, direction: Floats, lengths: Floats) -> list[float]:
        slopes = [0.0] * len(lengths)
        for place, block in self.design.blocks(center):
            rest, change = coefficients[1:] @ block, direction[0] + direction[1:] @ block
            for index, length in enumerate(lengths):
                slopes[index] += (
                    self.family(self.outcome[place], coefficients[0], rest + length * change)[1] @ change
                )
        return slopes


class Glm(Regression):
    keys = ("family", "outcome", "predictors")
    has_intercept = True

    def __init__(self, options: Options) -> None:
        self.family = options.choice("family", FAMILIES)
        binary = self.family == "binomial"
        outcome = options.flag_field("outcome") if binary else options.field("outcome", ("float", "integer"))
        super().__init__(options, outcome)

    def likelihood(self, table: Table, design: Design) -> Likelihood:
        column = table[self.outcome]
        outcome = column.numbers(design.rows)
        if self.family == "binomial":
            column.flags(design.rows)
        if self.family == "poisson":
            column.require(outcome >= 0, "zero or more")
        return _Likelihood(FAMILIES[self.family], design, outcome)

    def begin(self, n: int, means: Floats, sizes: Floats) -> Newton:
        """Starts from the model with only an intercept."""
        mean, point = float(means[-1]), np.zeros(len(self.names))
        if self.family == "gaussian":
            point[0] = mean
            return Newton(means[:-1], sizes[:-1], point, negligible=0, unit=float(sizes[-1]), linear=True)
        if mean <= 0 or (self.family == "binomial" and mean >= 1):
            raise self.constant_outcome()
        point[0] = math.log(mean / (1 - mean) if self.family == "binomial" else mean)
        return Newton(means[:-1], sizes[:-1], point, negligible=1e-18)

    def report(self, fit: Newton, state: Json) -> Json:
        dispersion = 1.0
        if self.family == "gaussian":
            assert fit.spread is not None
            squares = max(0, -2 * fit.likelihood - fit.gain)
            dispersion = squares / (state["n"] - len(self.names))
            if math.sqrt(dispersion) + np.abs(fit.point[1:]) @ fit.spread < 1e-15 * fit.unit:
                raise self.constant_outcome()
        return {"family": self.family, "coefficients": self.coefficients(fit, dispersion)}

"""The ε of a history of steps, from ``dp-accounting``. Every approximation here errs upward."""

import bisect
import decimal
import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from fedmill_client.privacy.steps import History, Steps, variance

_MOST_POINTS = 100_000
"""Of the grid of privacy losses. With it, no declaration can make the computation large."""
_ORDERS = [*range(2, 12), 16, 24, 32, 48, 64, 128, 256]


@lru_cache(maxsize=4096)
def gaussian_epsilon(multiplier: float, delta: float) -> float:
    """Of one Gaussian release, exactly (Balle and Wang 2018). k with the multiplier z are one with z/√k."""
    import dp_accounting

    with np.errstate(divide="ignore"):
        return float(dp_accounting.get_epsilon_gaussian(multiplier, delta))


def precision(history: History) -> float:
    """Σ 1/z² over all steps, by which Gaussian releases compose where nothing is sampled."""
    return math.fsum(steps.steps / steps.noise_multiplier**2 for steps in history)


@lru_cache(maxsize=4096)
def epsilon(history: History, delta: float) -> float:
    """Under the addition or removal of one unit.

    Exact with no sampling, and otherwise from the distribution of the privacy loss (Doroshenko et al. 2022).
    Where that would be too large or too fine to compute, it is the looser bound of Rényi divergences.
    """
    if not history:
        return 0.0
    unsampled = gaussian_epsilon(precision(history) ** -0.5, delta)
    if all(steps.sample_rate == 1 for steps in history):
        return unsampled
    by_losses = _by_losses(history, delta)
    return min(unsampled, by_losses if math.isfinite(by_losses) else _by_renyi(history, delta))


def least_multiplier(fits: Callable[[float], bool], digits: int, near: float = 1.0) -> float | None:
    """The least noise multiplier of that many significant digits that fits, from 0.001 up to 10⁶.

    The search starts at ``near``, and so is short if that is about right.
    """
    decade = 9 * 10 ** (digits - 1)

    def value(index: int) -> float:
        power, place = divmod(index, decade)
        return float(f"{decade // 9 + place}e{power - 2 - digits}")

    grid = range(9 * decade + 1)
    low = high = min(bisect.bisect_left(grid, near, key=value), grid[-1])
    stride = 1
    while not fits(value(high)):
        if high == grid[-1]:
            return None
        low, high, stride = high + 1, min(high + stride, grid[-1]), stride * 8
    if stride == 1:
        while (low := max(high - stride, 0)) < high and fits(value(low)):
            high, stride = low, stride * 8
    return value(bisect.bisect_left(grid, True, low, high, key=lambda index: fits(value(index))))


def _by_losses(history: History, delta: float) -> float:
    whole = tuple(steps for steps in history if steps.sample_rate == 1)
    kinds = [steps for steps in history if steps.sample_rate < 1]
    kinds += [Steps(precision(whole) ** -0.5, 1, 1)] if whole else []
    total, count = sum(map(variance, kinds)), sum(steps.steps for steps in kinds)
    widest = max(steps.noise_multiplier**-2 for steps in kinds)
    if total > 400 or widest > 400 or count > 10**7:
        return math.inf
    # A grid that is a tenth of a step's deviation widens the whole distribution by under a thousandth.
    wanted = min(math.sqrt(total / count) / 10, math.sqrt(total) / 100)
    reach = max(total + 20 * math.sqrt(total), widest / 2 + 10 * math.sqrt(widest))
    interval = 2.0 ** math.floor(math.log2(max(wanted, reach / _MOST_POINTS, 1e-6)))
    with np.errstate(all="ignore"):
        composed, *others = (_losses(steps, interval) for steps in kinds)
        for other in others:
            composed = composed.compose(other)
        return float(composed.get_epsilon_for_delta(delta))


def _losses(steps: Steps, interval: float) -> Any:
    one = _one_step(steps.noise_multiplier, steps.sample_rate, interval)
    if steps.steps <= 10_000:
        return one.self_compose(steps.steps)
    # The library raises a small grid's size to the power of the count, which takes minutes for a large one.
    thousands, rest = divmod(steps.steps, 1000)
    composed = one.self_compose(1000, tail_mass_truncation=1e-18).self_compose(thousands)
    return composed.compose(one.self_compose(rest)) if rest else composed


@lru_cache(maxsize=64)
def _one_step(multiplier: float, rate: float, interval: float) -> Any:
    from dp_accounting.pld import privacy_loss_distribution

    return privacy_loss_distribution.from_gaussian_mechanism(
        multiplier, sampling_prob=rate, value_discretization_interval=interval
    )


def _by_renyi(history: History, delta: float) -> float:
    import dp_accounting

    accountant = dp_accounting.rdp.RdpAccountant(_ORDERS)
    for multiplier, rate, count in history:
        event = dp_accounting.PoissonSampledDpEvent(rate, dp_accounting.GaussianDpEvent(multiplier))
        accountant.compose(event, count)
    return float(accountant.get_epsilon(delta))


def rounded_up(value: float) -> float:
    """To four significant digits, so that an ε is never shown as less than it is."""
    return float(decimal.Context(prec=4, rounding=decimal.ROUND_CEILING).create_decimal(repr(value)))

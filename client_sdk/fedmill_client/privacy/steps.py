"""Steps of the Poisson-sampled Gaussian mechanism, as a site declares them in ``dp_steps``."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from fedmill_client.errors import Invalid

MAX_DECLARED = 1000
MAX_KINDS = 32
"""An account keeps this many kinds of step apart, so that neither it nor its computation grows with a run."""
MIN_MULTIPLIER, MAX_MULTIPLIER = 1e-3, 1e6
_RANGES = {
    "noise_multiplier": (MIN_MULTIPLIER, MAX_MULTIPLIER),
    "sample_rate": (1e-12, 1),
    "steps": (1, 10**9),
}


class Steps(NamedTuple):
    """So many releases of a sum that holds each unit with the probability ``sample_rate``, plus Gaussian noise
    whose deviation is ``noise_multiplier`` times the most that one unit can move it."""

    noise_multiplier: float
    sample_rate: float
    steps: int


History = tuple[Steps, ...]


@dataclass
class Recording:
    """The steps that training has taken for one task, and whether an update has declared them."""

    steps: History = ()
    is_declared: bool = False

    def add(self, more: Iterable[Steps]) -> None:
        self.steps, self.is_declared = merged(self.steps, more), False


def declared(document: object) -> History:
    """Checks one mapping or a list of them."""
    entries = [document] if isinstance(document, Mapping) else document
    if not isinstance(entries, list | tuple) or not 0 < len(entries) <= MAX_DECLARED:
        raise Invalid(
            f"dp_steps must be {{noise_multiplier, sample_rate, steps}}, or a list of 1 to {MAX_DECLARED} such"
        )
    return merged(map(_entry, entries))


def to_json(history: Iterable[Steps]) -> list[dict[str, Any]]:
    return [steps._asdict() for steps in history]


def from_json(document: Iterable[Mapping[str, Any]] | None) -> History:
    """What ``to_json`` wrote."""
    return tuple(Steps(**entry) for entry in document or ())


def merged(*histories: Iterable[Steps]) -> History:
    """Adds up the steps of each kind. Past ``MAX_KINDS``, the two most alike kinds become one with the lower
    noise and the higher rate, which costs at least as much as they did."""
    counts = Counter[tuple[float, float]]()
    for history in histories:
        for multiplier, rate, count in history:
            counts[rate, multiplier] += count
    kinds = [Steps(multiplier, rate, count) for (rate, multiplier), count in sorted(counts.items()) if count]
    losses = [_loss(kinds[index], kinds[index + 1]) for index in range(len(kinds) - 1)]
    while len(kinds) > MAX_KINDS:
        index = losses.index(min(losses))
        kinds[index : index + 2] = [_joined(kinds[index], kinds[index + 1])]
        del losses[index]
        for near in range(max(index - 1, 0), min(index + 1, len(losses))):
            losses[near] = _loss(kinds[near], kinds[near + 1])
    return tuple(kinds)


def variance(steps: Steps) -> float:
    """About the variance of these steps' privacy loss: a measure of their cost that needs no accountant."""
    precision = steps.noise_multiplier**-2
    return steps.steps * min(precision, steps.sample_rate**2 * math.expm1(min(precision, 100)))


def _joined(one: Steps, other: Steps) -> Steps:
    return Steps(
        min(one.noise_multiplier, other.noise_multiplier),
        max(one.sample_rate, other.sample_rate),
        one.steps + other.steps,
    )


def _loss(one: Steps, other: Steps) -> float:
    return variance(_joined(one, other)) - variance(one) - variance(other)


def _entry(entry: object) -> Steps:
    if not isinstance(entry, Mapping) or entry.keys() != _RANGES.keys():
        has = f"; this has {', '.join(map(str, entry)):.200}" if isinstance(entry, Mapping) and entry else ""
        raise Invalid(f"dp_steps: each entry needs exactly the keys {', '.join(_RANGES)}{has}")
    multiplier, rate, count = (_number(key, entry[key]) for key in _RANGES)
    if not count.is_integer():
        raise Invalid(f"dp_steps.steps must be a whole number, not {count}")
    return Steps(multiplier, rate, int(count))


def _number(key: str, value: Any) -> float:
    """Python, NumPy and torch numbers."""
    low, high = _RANGES[key]
    with suppress(TypeError, ValueError, OverflowError, RuntimeError):
        if not isinstance(value, bool | str | bytes) and low <= float(value) <= high:
            return float(value)
    raise Invalid(f"dp_steps.{key} must be a number from {low:g} to {high:g}, not {value!r:.80}")

"""A limit on ε with what has been spent of it, and what a round under site-level privacy costs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from fedmill_client.privacy import accounting, steps
from fedmill_client.privacy.steps import History, Steps

RUNS_OWN = "max_epsilon"
"""The ``key`` of a refusal by the run's own budget, which is the ordinary end of a site's part in it."""
COUNT_NOISE = 3
"""The multiplier of adaptive clipping's count, over that of the sum. The count so takes a tenth of Σ 1/z²."""


def site_rounds(multiplier: float, is_adaptive: bool, rounds: int) -> History:
    """The Gaussian releases of that many rounds: their sums, and under adaptive clipping their counts."""
    multipliers = (multiplier, COUNT_NOISE * multiplier) if is_adaptive else (multiplier,)
    return tuple(Steps(one, 1.0, rounds) for one in multipliers if rounds)


@dataclass(frozen=True)
class Budget:
    max_epsilon: float
    delta: float
    spent: History = ()

    @classmethod
    def from_json(cls, document: Mapping[str, Any]) -> Self:
        return cls(document["max_epsilon"], document["delta"], steps.from_json(document["spent"]))

    def to_json(self) -> dict[str, Any]:
        return {"max_epsilon": self.max_epsilon, "delta": self.delta, "spent": steps.to_json(self.spent)}

    def epsilon(self, more: History = ()) -> float:
        return accounting.epsilon(steps.merged(self.spent, more), self.delta)

    def affords(self, more: History) -> bool:
        return self.epsilon(more) <= self.max_epsilon


def least_noise(budgets: Sequence[Budget], sample_rate: float, count: int) -> float | None:
    """The least noise multiplier with which that many more steps fit in every budget, if any does.

    It has three digits, so that a run which goes as planned uses few kinds of step.
    """
    used = [one for budget in budgets for one in budget.spent if one.sample_rate == sample_rate]
    return accounting.least_multiplier(
        lambda multiplier: all(one.affords((Steps(multiplier, sample_rate, count),)) for one in budgets),
        digits=3,
        near=max(used, key=lambda one: one.steps).noise_multiplier if used else 2,
    )

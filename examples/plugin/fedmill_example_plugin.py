"""One plugin of each kind. Install it beside the server with ``pip install examples/plugin``."""

import numpy as np
from pydantic import Field

from fedmill.aggregation import Average, Decision, Filter, Optimizer, Rule, Scaling


def sign_agreement(deltas, aggregate, *, tensors: str = ""):
    """For each site, the share of values that it moved the way the aggregate did.

    ``tensors`` keeps to the names that start with it.
    """
    agreeing, total = dict.fromkeys(deltas, 0), 0
    for name in aggregate:
        if name.startswith(tensors):
            signs = np.sign(aggregate[name])
            total += signs.size
            for site, delta in deltas.items():
                agreeing[site] += int((np.sign(delta[name]) == signs).sum())
    return {"sign_agreement": {site: count / total for site, count in agreeing.items()}}


class MedianClip(Filter):
    """Clips each delta to a multiple of this round's median norm."""

    factor: float = Field(1.0, gt=0)

    def apply(self, survey, state):
        limit = self.factor * np.median(survey.norms)
        return Scaling(np.where(survey.norms > limit, limit / survey.norms, 1.0), {"median_clip_norm": limit})


class SmallestNorms(Rule):
    """The mean of the deltas that are left after dropping the ``drop`` longest."""

    needs = "norms"

    drop: int = Field(1, ge=0)

    @property
    def fewest_updates(self):
        return 2 * self.drop + 1

    def decide(self, survey, state):
        longest = np.argsort(-survey.norms, kind="stable")[: self.drop]
        weights = np.ones(len(survey.sites))
        weights[longest] = 0
        return Decision(Average(weights), {"dropped": [survey.sites[row] for row in longest]})


class Lion(Optimizer):
    """x ← x + lr·sign(β₁m + (1−β₁)Δ); m ← β₂m + (1−β₂)Δ (Chen et al. 2023)."""

    lr: float = Field(gt=0)
    beta1: float = Field(0.9, ge=0, lt=1)
    beta2: float = Field(0.99, ge=0, lt=1)

    @property
    def slots(self):
        return ("m",)

    def step(self, delta, slots, count, xp):
        m = slots["m"]
        direction = xp.sign(self.beta1 * m + (1 - self.beta1) * delta)
        return self.lr * direction, {"m": self.beta2 * m + (1 - self.beta2) * delta}

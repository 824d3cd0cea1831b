"""One plugin of each kind, as written against 0.1.0. The stored runs name them, so they must not change."""

import os
import threading
from pathlib import Path

import numpy as np

from fedmill.aggregation import Average, Decision, Filter, Optimizer, Rule, Scaling


def _hang():
    """While data is recorded, this stops a worker in the middle of a round, to be killed there."""
    if folder := os.environ.get("HANG_IN"):
        Path(folder, f"hanging-{os.getpid()}").touch()
        threading.Event().wait()


class Halve(Filter):
    def apply(self, survey, state):
        return Scaling(np.full(len(survey.sites), 0.5), {"largest_peak": float(survey.peaks.max())})


class ByNorm(Rule):
    needs = "norms"

    def decide(self, survey, state):
        _hang()
        count = state.get("count", 0) + 1
        return Decision(Average(survey.norms), {"decisions": count}, {"count": count})


class Lagged(Optimizer):
    share: float

    @property
    def slots(self):
        return ("last",)

    def step(self, delta, slots, count, xp):
        return delta + self.share * slots["last"], {"last": delta}


def largest(deltas, aggregate, *, tensor: str):
    _hang()
    return {"largest": float(abs(aggregate[tensor]).max()), "measured": sorted(deltas)}

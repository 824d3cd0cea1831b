"""Central differential privacy for a site's whole contribution: its settings, its noise and its account."""

import bisect
import math
import secrets
from functools import lru_cache
from typing import Annotated

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from fedmill.aggregation.method.components import NUMERIC, Positive
from fedmill.aggregation.records import Floats


class Privacy(BaseModel):
    """Clips each delta, sums them unweighted, adds Gaussian noise and divides by ``updates_per_round``."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    noise_multiplier: Annotated[float, Field(ge=1e-3, le=1e6), NUMERIC] = Field(
        description="The deviation of the noise on the sum, as a multiple of clip_norm."
    )
    clip_norm: Positive = Field(description="The L2 norm that no site's delta may exceed.")
    delta: Annotated[float, Field(ge=1e-12, lt=1), NUMERIC] = Field(
        1e-5, description="The δ of the (ε, δ) guarantee. Keep it well below one over the number of sites."
    )
    max_epsilon: Positive | None = Field(
        None, description="The run finishes before a round that would take ε past this."
    )

    def noise(self, count: int) -> Floats:
        """Noise for the sum, from a generator that is keyed by the operating system and then forgotten."""
        generator = np.random.Generator(np.random.Philox(key=secrets.randbits(128)))
        return generator.normal(0, self.noise_multiplier * self.clip_norm, count)

    def epsilon(self, rounds: float) -> float:
        """The total spent by that many rounds."""
        return _epsilon(self.noise_multiplier / math.sqrt(rounds), self.delta) if rounds else 0.0

    def affordable_rounds(self, limit: int) -> int:
        if self.max_epsilon is None or self.epsilon(limit) <= self.max_epsilon:
            return limit
        return bisect.bisect_right(range(1, limit), self.max_epsilon, key=self.epsilon)


@lru_cache(maxsize=4096)
def _epsilon(multiplier: float, delta: float) -> float:
    """k Gaussian releases with the multiplier z are exactly one with z/√k, whose ε is known (Balle and Wang 2018)."""
    import dp_accounting

    with np.errstate(divide="ignore"):
        return float(dp_accounting.get_epsilon_gaussian(multiplier, delta))

"""The spec's ``privacy``, whose unit is a site's whole contribution or one record."""

import bisect
import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

from fedmill.aggregation.method.components import NUMERIC, Positive
from fedmill.aggregation.method.filters import Clip, Scaling
from fedmill.aggregation.records import Floats, Json, Survey
from fedmill_client.errors import InvalidSpec
from fedmill_client.privacy import accounting, budgets, noise
from fedmill_client.privacy.steps import MAX_MULTIPLIER, MIN_MULTIPLIER, History

CLIP_STATE = "privacy.clip"
"""The key of the adaptive norm in a round's state."""
FIRST_CLIP_NORM, QUANTILE, RATE = 0.1, 0.5, 0.2
"""Of adaptive clipping, as Andrew et al. (2021) recommend."""

_SETTINGS = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)
_Multiplier = Annotated[float, Field(ge=MIN_MULTIPLIER, le=MAX_MULTIPLIER), NUMERIC]
_Delta = Annotated[float, Field(ge=1e-12, lt=1), NUMERIC]


def _number_or(word: str) -> WrapValidator:
    def validate(value: Any, handler: ValidatorFunctionWrapHandler) -> Any:
        try:
            return handler(value.strip().lower() if isinstance(value, str) else value)
        except ValidationError as error:
            reason = error.errors()[0]["msg"].removeprefix("Value error, ")
            raise ValueError(f"{reason}; or write {word!r}") from None

    return WrapValidator(validate)


class Privacy(BaseModel):
    """Protects a site: clips each delta, sums them unweighted, adds noise and divides by `updates_per_round`."""

    model_config = _SETTINGS

    unit: Literal["site"] = "site"
    noise_multiplier: Annotated[_Multiplier | Literal["auto"], _number_or("auto")] = Field(
        description="The deviation of the noise on the sum, as a multiple of clip_norm. With auto, the least "
        "that lets all rounds run within max_epsilon."
    )
    clip_norm: Annotated[Positive | Literal["adaptive"], _number_or("adaptive")] = Field(
        description="The L2 norm that no site's delta may exceed, or adaptive to follow the sites' median."
    )
    initial_clip_norm: Positive | None = Field(
        None,
        exclude_if=lambda value: value is None,
        description=f"Where an adaptive clip_norm starts. Default: {FIRST_CLIP_NORM}.",
    )
    delta: _Delta = Field(
        1e-5, description="The δ of the (ε, δ) guarantee. Keep it well below one over the number of sites."
    )
    max_epsilon: Positive | None = Field(
        None, description="The run finishes before a round that would take ε past this."
    )

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if self.noise_multiplier == "auto" and self.max_epsilon is None:
            raise ValueError("noise_multiplier: auto needs max_epsilon, the budget to spread over the rounds")
        if self.initial_clip_norm is not None and not self.is_adaptive:
            raise ValueError("initial_clip_norm applies only to clip_norm: adaptive; set that or remove this")
        return self

    @property
    def is_adaptive(self) -> bool:
        return self.clip_norm == "adaptive"

    @property
    def multiplier(self) -> float:
        if self.noise_multiplier == "auto":
            raise InvalidSpec("privacy.noise_multiplier: auto needs the rounds of a run; give a number here")
        return self.noise_multiplier

    def calibrated(self, rounds: int) -> "Privacy":
        """With a number in place of ``auto``."""
        if self.noise_multiplier != "auto":
            return self

        def with_noise(multiplier: float | None) -> "Privacy":
            return self.model_copy(update={"noise_multiplier": multiplier})

        least = accounting.least_multiplier(lambda one: with_noise(one).affords(rounds), digits=5)
        if least is None:
            raise InvalidSpec(f"privacy.max_epsilon: no noise makes it last for {rounds} rounds; raise it")
        return with_noise(least)

    def norm(self, state: Json | None = None) -> float:
        """The round's clip norm. An adaptive one is in the ``state`` that the round's plan made."""
        return float((state or {})[CLIP_STATE]["used"]) if self.clip_norm == "adaptive" else self.clip_norm

    def clip(self, survey: Survey, state: Json, updates_per_round: int) -> Scaling:
        """Under adaptive, C ← C·exp(−η(b̃ − γ)), with b̃ the noisy share of norms ≤ C (Andrew et al. 2021).

        Each delta votes ±½, and a zero one abstains as an absent site does, so that a site moves the count by ½.
        b̃ is kept from 0 to 1, since with few sites its noise would throw C far off.
        """
        if self.clip_norm != "adaptive":
            return Clip(norm=self.clip_norm).apply(survey, {})
        limit = state.get("next", self.initial_clip_norm or FIRST_CLIP_NORM)
        votes = np.where(survey.norms <= limit, 0.5, -0.5)[survey.norms != 0].sum()
        votes += noise.gaussian(1, budgets.COUNT_NOISE * self.multiplier / 2)[0]
        below = min(max(votes / updates_per_round + 0.5, 0), 1)
        following = min(max(limit * math.exp(-RATE * (below - QUANTILE)), 1e-100), 1e100)
        scaling = Clip(norm=limit).apply(survey, {})
        return Scaling(scaling.scales, scaling.measurements, {"used": limit, "next": following})

    def noise(self, count: int, state: Json | None = None) -> Floats:
        """Noise for the sum. ``state`` is as for ``norm``."""
        return noise.gaussian(count, self.multiplier * self.norm(state))

    def history(self, rounds: int) -> History:
        """The Gaussian releases of that many rounds."""
        return budgets.site_rounds(self.multiplier, self.is_adaptive, rounds)

    @property
    def cost(self) -> float:
        """Σ 1/z² over one round's releases."""
        return accounting.precision(self.history(1))

    def epsilon(self, rounds: float) -> float:
        """The total spent by that many rounds."""
        return accounting.gaussian_epsilon((rounds * self.cost) ** -0.5, self.delta) if rounds else 0.0

    def affords(self, rounds: float) -> bool:
        return self.max_epsilon is None or self.epsilon(rounds) <= self.max_epsilon

    def affordable_rounds(self, limit: int) -> int:
        if self.affords(limit):
            return limit
        return bisect.bisect_left(range(1, limit), True, key=lambda rounds: not self.affords(rounds))


class RecordPrivacy(BaseModel):
    """Protects one record: each site trains with DP-SGD, and declares its steps with each update."""

    model_config = _SETTINGS

    unit: Literal["record"]
    max_epsilon: Positive = Field(description="The most that each site may spend in this run.")
    delta: _Delta = Field(
        1e-5, description="The δ of the (ε, δ) guarantee. Keep it well below one over a site's records."
    )

    @model_validator(mode="before")
    @classmethod
    def _no_server_noise(cls, value: Any) -> Any:
        for key in ("noise_multiplier", "clip_norm"):
            if isinstance(value, Mapping) and key in value:
                raise ValueError(f"under unit: record the sites clip and add the noise, so remove {key}")
        return value


UNITS: dict[str, type[BaseModel]] = {"site": Privacy, "record": RecordPrivacy}


def _by_unit(value: Any, handler: ValidatorFunctionWrapHandler) -> Any:
    """Unlike a tagged union, this keeps the unit out of an error's location."""
    if value is None or isinstance(value, Privacy | RecordPrivacy):
        return handler(value)
    if not isinstance(value, Mapping):
        raise ValueError("must be a mapping, such as {unit: record, max_epsilon: 8}")
    unit = str(value.get("unit", "site")).strip().lower()
    if unit not in UNITS:
        raise ValueError(f"unit must be site or record, not {unit[:80]!r}")
    return UNITS[unit].model_validate({**value, "unit": unit})


AnyPrivacy = Annotated[Privacy | RecordPrivacy | None, WrapValidator(_by_unit)]

"""Filters give each delta a scale, from its norms alone."""

import math
from abc import abstractmethod
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, ValidationError, ValidatorFunctionWrapHandler, WrapValidator

from fedmill.aggregation.method.components import Catalog, Component, Positive
from fedmill.aggregation.records import Floats, Json, Survey


@dataclass(frozen=True)
class Scaling:
    """A factor from 0 to 1 for each delta, figures for the round's record, and the filter's next state."""

    scales: Floats
    measurements: Json = field(default_factory=dict)
    state: Json = field(default_factory=dict)


class Filter(Component):
    @abstractmethod
    def apply(self, survey: Survey, state: Json) -> Scaling:
        """``survey`` describes the deltas after the earlier filters. ``state`` is empty in the first round."""

    @property
    def independent(self) -> bool:
        """Whether a delta's scale depends on that delta alone, as ``privacy`` requires."""
        return False


def _threshold(value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    try:
        return validate(value.strip().lower() if isinstance(value, str) else value)
    except ValidationError:
        raise ValueError("must be a positive number or 'adaptive'") from None


class _Threshold(Filter):
    norm: Annotated[Positive | Literal["adaptive"], WrapValidator(_threshold)] = Field(
        description="The threshold, or 'adaptive' to follow a quantile of the sites' norms."
    )

    @property
    def independent(self) -> bool:
        return self.norm != "adaptive"


class Clip(_Threshold):
    """Scales a delta whose L2 norm exceeds ``norm`` down to it.

    The adaptive norm starts at 1 and follows the 0.8 quantile at the rate 0.2.
    """

    type: Literal["clip"] = "clip"

    def apply(self, survey: Survey, state: Json) -> Scaling:
        if self.norm == "adaptive":
            limit = state.get("estimate", 1.0)
            state = _follow(limit, survey.norms, quantile=0.8, rate=0.2)
        else:
            limit, state = self.norm, {}
        figures = {"clipping_norm": limit, "clipped_count": int((survey.norms > limit).sum())}
        return Scaling(limit / np.maximum(survey.norms, limit), figures, state)


class Zero(_Threshold):
    """Zeroes a delta whose largest absolute value exceeds ``norm``. Its weight stays.

    The adaptive norm is 2C + 1, where C starts at 10 and follows the 0.98 quantile at the rate ln 10.
    """

    type: Literal["zero"] = "zero"

    def apply(self, survey: Survey, state: Json) -> Scaling:
        if self.norm == "adaptive":
            estimate = state.get("estimate", 10.0)
            limit = 2 * estimate + 1
            state = _follow(estimate, survey.peaks, quantile=0.98, rate=math.log(10))
        else:
            limit, state = self.norm, {}
        over = survey.peaks > limit
        return Scaling(
            np.where(over, 0.0, 1.0), {"zeroing_norm": limit, "zeroed_count": int(over.sum())}, state
        )


def _follow(estimate: float, norms: Floats, *, quantile: float, rate: float) -> Json:
    """C ← C·exp(−η(b − γ)), b being the share of norms ≤ C (Andrew et al. 2021), kept positive and finite."""
    below = float((norms <= estimate).mean())
    return {"estimate": min(max(estimate * math.exp(-rate * (below - quantile)), 1e-300), 1e300)}


FILTERS = Catalog("filter", "fedmill.filters", Filter, (Clip, Zero))

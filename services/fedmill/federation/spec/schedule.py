"""The spec's ``schedule``: numbers that change from round to round.

A schedule goes by *step*: the place in the lineage of the model being made, so 1 for a child of the initial model.
"""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, Field, model_validator

from fedmill.aggregation.method.components import NUMERIC
from fedmill.federation.spec.fields import STRICT, Positive
from fedmill.spelling import nearest
from fedmill_client.wire import forms

SERVER_LR = "optimizer.lr"
Number = Annotated[
    Annotated[int, Field(ge=-(2**53), le=2**53, strict=True)] | Annotated[float, Field(allow_inf_nan=False)],
    NUMERIC,
]


class Steps(BaseModel):
    """Holds each value from its round until the next. Before the first, the spec's own value holds."""

    model_config = STRICT

    type: Literal["steps"]
    values: Annotated[dict[Positive, Number], Field(min_length=1, max_length=1000)]
    """By the round from which each holds."""

    @property
    def named_values(self) -> list[float]:
        return list(self.values.values())

    def at(self, step: int, own: float) -> float:
        begun = [first for first in self.values if first <= step]
        return self.values[max(begun)] if begun else own


class Curve(BaseModel):
    """Goes from `from` in round 1 to `to` in round `over`, and stays there. With t = (round − 1)/(over − 1):

    linear: from + (to − from)·t; cosine: to + (from − to)·(1 + cos πt)/2; exponential: from·(to/from)ᵗ.
    """

    model_config = STRICT | {"serialize_by_alias": True}

    type: Literal["linear", "cosine", "exponential"]
    start: Number = Field(alias="from")
    to: Number
    over: Positive | None = None
    """Default: the run's `rounds` when it is created."""

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if self.type == "exponential" and not (min(self.named_values) > 0 or max(self.named_values) < 0):
            raise ValueError("an exponential schedule never reaches or crosses 0; give from and to one sign")
        return self

    @property
    def named_values(self) -> list[float]:
        return [self.start, self.to]

    def at(self, step: int, own: float) -> float:
        assert self.over is not None
        if step == 1 or step >= self.over:
            return self.start if step == 1 else self.to
        t = (step - 1) / (self.over - 1)
        if self.type == "exponential":
            return math.copysign(abs(self.start) ** (1 - t) * abs(self.to) ** t, self.to)
        share = t if self.type == "linear" else (1 - math.cos(math.pi * t)) / 2
        value = self.start * (1 - share) + self.to * share
        is_count = type(self.start) is type(self.to) is int and math.isclose(
            value, round(value), rel_tol=1e-12
        )
        return round(value) if is_count else value


def _type_in_any_case(given: Any) -> Any:
    if isinstance(given, dict) and isinstance(given.get("type"), str):
        return given | {"type": given["type"].strip().lower()}
    return given


Schedule = Annotated[
    Annotated[Steps | Curve, Field(discriminator="type")], BeforeValidator(_type_in_any_case)
]
Schedules = Mapping[str, Steps | Curve]


def settled(schedules: Schedules, rounds: int) -> dict[str, Steps | Curve]:
    """With each ``over`` filled in, so that a later change of ``rounds`` leaves the curves as they are."""
    return {
        key: one.model_copy(update={"over": one.over or rounds}) if isinstance(one, Curve) else one
        for key, one in schedules.items()
    }


def problem(schedules: Schedules, config: dict[str, Any], server_lr: object) -> str | None:
    numbers = numbers_in(config) if schedules else {}
    for key, one in schedules.items():
        if key == SERVER_LR:
            if not isinstance(server_lr, float | int):
                return f"schedule: {key}: this run's optimizer has no lr"
            if min(one.named_values) <= 0:
                return f"schedule: {key} must stay above 0"
        elif key not in numbers:
            guess = nearest(key, [*numbers, SERVER_LR])
            remedy = f"did you mean {guess!r}?" if guess else "give it a value under config too"
            return f"schedule: {key[:80]!r} is neither {SERVER_LR} nor a number in config, as config.NAME; {remedy}"
    return None


def config_at(schedules: Schedules, config: dict[str, Any], step: int) -> dict[str, Any]:
    if not schedules:
        return config
    own = numbers_in(config)
    return with_numbers(config, {key: one.at(step, own[key]) for key, one in schedules.items() if key in own})


def numbers_in(values: dict[str, Any], path: str = "config") -> dict[str, float]:
    """By their paths, such as ``config.lr`` and ``config.adam.beta``."""
    found: dict[str, float] = {}
    for key, value in () if forms.is_tagged(values) else values.items():
        if isinstance(value, dict):
            found |= numbers_in(value, f"{path}.{key}")
        elif type(value) in (int, float):
            found[f"{path}.{key}"] = value
    return found


def with_numbers(
    values: dict[str, Any], numbers: Mapping[str, float], path: str = "config"
) -> dict[str, Any]:
    return {
        key: with_numbers(value, numbers, f"{path}.{key}")
        if isinstance(value, dict)
        else numbers.get(f"{path}.{key}", value)
        for key, value in values.items()
    }

"""The spec's ``contract``: what updates and reports must hold, and what they must not."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StrictBool, model_validator

from fedmill.federation.spec.shorthand import shorthand
from fedmill_client.wire.contract import CUSTOM_PREFIX, TYPES, is_blocked
from fedmill_client.wire.forms import TYPE_NAME
from fedmill_client.wire.metrics import MAX_METRICS, MAX_NAME_LENGTH


def _printable(name: str) -> str:
    if not name.strip() or not name.isprintable():
        raise ValueError("a name must be printable and not blank")
    return name


def _known_type(name: str) -> str:
    if name not in TYPES and not re.fullmatch(CUSTOM_PREFIX + TYPE_NAME, name):
        raise ValueError(f"use one of {', '.join(TYPES)}, or {CUSTOM_PREFIX}NAME for a registered class")
    return name


Name = Annotated[str, Field(max_length=MAX_NAME_LENGTH), AfterValidator(_printable)]


class _Term(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    required: StrictBool = Field(default=True, description="Whether the name must be present.")
    nullable: StrictBool = Field(default=False, description="Whether its value may be null.")


class MetricTerm(_Term):
    """What one metric must be. The type's name alone stands for a required metric that is never null."""

    type: Literal["number", "integer"] = Field(default="number", description="An integer is a number too.")


class ExtraTerm(_Term):
    """What one extra must be. The type's name alone stands for a required extra that is never null."""

    type: Annotated[str, AfterValidator(_known_type)] = Field(
        default="any", description=f"One of {', '.join(TYPES)}, or {CUSTOM_PREFIX}NAME."
    )


class Terms(BaseModel):
    """The terms for updates, or those for reports. Names that they do not mention are allowed."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    metrics: dict[Name, Annotated[MetricTerm, shorthand(MetricTerm, "type")]] = Field(
        default={}, max_length=MAX_METRICS, description="What each metric must be, by name."
    )
    extras: dict[Name, Annotated[ExtraTerm, shorthand(ExtraTerm, "type")]] = Field(
        default={}, max_length=100, description="What each extra must be, by name."
    )
    blocked: list[Name] = Field(
        default=[],
        max_length=100,
        description="Names or shell-style patterns that may not leave a site, at any depth, in any case.",
    )

    @model_validator(mode="after")
    def _can_be_met(self) -> Self:
        for name in (*self.metrics, *self.extras):
            if is_blocked(name, self.blocked):
                raise ValueError(f"{name!r} is both asked for and blocked; remove one of the two")
        return self


class Contract(BaseModel):
    """What the sites' metrics and extras must hold, and which names may not leave a site."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    update: Terms | None = Field(default=None, description="The terms for updates.")
    report: Terms | None = Field(default=None, description="The terms for reports.")

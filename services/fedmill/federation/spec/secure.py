"""The spec's ``secure``, and what cannot be done when only the sum of the updates can be read."""

from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field

from fedmill.aggregation.method import Method
from fedmill.aggregation.method.components import NUMERIC
from fedmill.aggregation.method.filters import Clip
from fedmill.aggregation.method.rules.linear import Mean, Sum
from fedmill.federation.spec.fields import STRICT, Seconds

MAX_UPDATES = 300
"""Each site masks its update once for every other, and sends every other a box."""
_OF_SINGLE_UPDATES = {"deltas", "norms", "products"}


class Secure(BaseModel):
    """Sites mask their updates, so that only their sum can be read (Bonawitz et al. 2017)."""

    model_config = STRICT

    min_sites: Annotated[int, Field(ge=2, le=MAX_UPDATES), NUMERIC] = 3
    """The fewest updates in any sum that can be opened."""
    colluders: Annotated[int, Field(ge=0, le=MAX_UPDATES - 2), NUMERIC] = 0
    """How many sites may side with the coordinator."""
    wait: Seconds = 60
    """Seconds that a phase which has enough sites waits for the others."""

    @property
    def floor(self) -> int:
        """The fewest offers that can meet their own threshold."""
        return max(self.min_sites, self.colluders + 2)


def _switch(value: Any) -> Any:
    if isinstance(value, bool):
        return {} if value else None
    if value is not None and not isinstance(value, dict | Secure):
        raise ValueError("must be true, false, or a mapping with any of min_sites, colluders and wait")
    return value


SecureKey = Annotated[Secure | None, BeforeValidator(_switch, json_schema_input_type=Secure | bool | None)]


def quorum_problems(secure: Secure, updates_per_round: int, min_updates: int) -> Iterator[str]:
    if min_updates < secure.floor:
        is_for_colluders = secure.floor > secure.min_sites
        cause = f"colluders={secure.colluders}" if is_for_colluders else f"min_sites={secure.min_sites}"
        yield (
            f"min_updates: secure with {cause} needs at least {secure.floor}; it is {min_updates}. Add sites "
            f"or raise it{', or lower ' + cause.partition('=')[0] if secure.floor > 2 else ''}"
        )
    if updates_per_round > MAX_UPDATES:
        yield (
            f"updates_per_round: a secure round takes at most {MAX_UPDATES} updates, not "
            f"{updates_per_round}; use sample to invite fewer sites to each round"
        )


def method_problems(method: Method) -> Iterator[str]:
    if type(method.aggregator) not in (Mean, Sum):
        yield (
            f"aggregator: {method.aggregator.type} must see single updates, which secure hides; "
            "use mean or sum, or remove secure"
        )
    for index, step in enumerate(method.filters):
        if type(step) is not Clip or not step.independent:
            what = "an adaptive clip" if type(step) is Clip else step.type
            yield (
                f"filters.{index}: {what} must see single updates, which secure hides; only clip with a "
                "fixed norm goes with secure, since the sites can do it themselves"
            )
    if method.site_privacy and method.site_privacy.is_adaptive:
        yield "privacy.clip_norm: adaptive must see single updates, which secure hides; give a number"
    for index, measurement in enumerate(method.measurements):
        if measurement.reads & _OF_SINGLE_UPDATES:
            yield (
                f"measurements.{index}: {measurement.type} measures single updates, which secure hides; "
                "remove it, or measure the aggregate, as aggregate_norm does"
            )

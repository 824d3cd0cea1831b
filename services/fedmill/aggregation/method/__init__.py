"""The keys of a spec that say how updates become the next model, and which of them go together."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator, model_validator

from fedmill.aggregation.method.filters import FILTERS, Filter
from fedmill.aggregation.method.measurements import MEASUREMENTS, Measurement
from fedmill.aggregation.method.optimizers import OPTIMIZERS, Optimizer, Sgd
from fedmill.aggregation.method.privacy import AnyPrivacy, Privacy, RecordPrivacy
from fedmill.aggregation.method.rules import RULES
from fedmill.aggregation.method.rules.base import MAX_GRAM_UPDATES, Rule
from fedmill.aggregation.method.rules.linear import Mean, Sum
from fedmill_client.errors import InvalidSpec, TensorMismatch
from fedmill_client.wire.dtypes import COMPLEX, FLOATS, FROZEN_ONLY
from fedmill_client.wire.header import MAX_NAME_LENGTH, Layout
from fedmill_client.wire.patterns import matches


def _as_list(value: Any) -> Any:
    """An empty YAML key is no items, and a lone item is a list of one."""
    return [] if value is None else [value] if isinstance(value, str | Mapping) else value


def _one_or_many(item: Any) -> BeforeValidator:
    return BeforeValidator(_as_list, json_schema_input_type=list[item] | item | None)


Pattern = Annotated[str, Field(min_length=1, max_length=MAX_NAME_LENGTH, pattern=r"^[^\x00-\x1f]*$")]
Patterns = Annotated[list[Pattern], _one_or_many(Pattern)]


TORCH_BUFFERS = ["*running_mean", "*running_var"]
OTHER_BUFFERS = ["*moving_mean*", "*moving_variance*", "*batch_stats*"]
"""The running statistics of Keras and Flax."""


class Method(BaseModel):
    """How a round computes ``x_next = optimizer(x, aggregator(filters(deltas)))``."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    filters: Annotated[list[Annotated[Filter, FILTERS]], _one_or_many(Annotated[Filter, FILTERS])] = Field(
        [], description="Applied to each delta, in order, before the aggregator."
    )
    aggregator: Annotated[Rule, RULES] = Field(
        Mean(),
        description="The rule that makes one aggregate of the deltas.",
    )
    optimizer: Annotated[Optimizer, OPTIMIZERS] = Field(
        Sgd(),
        description="How the aggregate moves the model. The default adds it as it is.",
    )
    privacy: AnyPrivacy = Field(None, description="Differential privacy, for each site or for each record.")
    measurements: Annotated[
        list[Annotated[Measurement, MEASUREMENTS]], _one_or_many(Annotated[Measurement, MEASUREMENTS])
    ] = Field([], description="Figures to add to each round's record. They never change the result.")
    frozen: Patterns = Field(
        [], description="Patterns of tensors that are carried over unchanged. Uploaded values are ignored."
    )
    buffers: Patterns = Field(
        [*TORCH_BUFFERS, *OTHER_BUFFERS],
        description="Patterns of tensors that are aggregated but never optimized. Under site-level privacy, the "
        "default is only the first two.",
    )
    auxiliary: Patterns = Field(
        [],
        description="Patterns of tensors that travel with the model and are averaged, but are no part of the "
        "network: filters, measurements, the optimizer and exports leave them out.",
    )

    @field_validator("measurements")
    @classmethod
    def _measurements_differ(cls, measurements: list[Measurement]) -> list[Measurement]:
        seen = set()
        for measurement in measurements:
            if measurement.type in seen:
                raise ValueError(f"two measurements are named {measurement.type!r}; keep one")
            seen.add(measurement.type)
        return measurements

    @model_validator(mode="after")
    def _buffers_under_privacy(self) -> Self:
        """Privacy refuses shared buffers, so with the wider default it would refuse models that it has taken."""
        if self.site_privacy and "buffers" not in self.model_fields_set:
            self.buffers = list(TORCH_BUFFERS)
        return self

    @property
    def site_privacy(self) -> Privacy | None:
        """Set if the server clips the deltas and adds the noise."""
        return self.privacy if isinstance(self.privacy, Privacy) else None

    @property
    def record_privacy(self) -> RecordPrivacy | None:
        """Set if the sites do. A round is then computed as without privacy."""
        return self.privacy if isinstance(self.privacy, RecordPrivacy) else None

    @property
    def sums_uploads(self) -> bool:
        return isinstance(self.aggregator, Sum) and self.aggregator.of == "uploads"

    @property
    def surveys(self) -> bool:
        """Whether the updates must be read once before they can be combined."""
        return bool(self.filters or self.site_privacy or self.aggregator.needs != "nothing")

    @property
    def weighs_examples(self) -> bool:
        return self.aggregator.weighs_examples and not self.site_privacy

    def check(self, *, min_updates: int, updates_per_round: int, asynchronous: bool) -> None:
        """Refuses what cannot work in rounds of that size and mode."""
        rule = self.aggregator
        if asynchronous and not isinstance(rule, Mean):
            raise InvalidSpec(f"aggregator: mode async allows only mean, not {rule.type}; change either")
        if asynchronous and self.site_privacy:
            raise InvalidSpec(
                "privacy: its guarantee for a site does not hold with mode async; remove either, or use unit: record"
            )
        if self.sums_uploads and self.optimizer != Sgd():
            raise InvalidSpec(
                "optimizer: the sum of the uploads is the next model, and no step; remove either"
            )
        if self.site_privacy:
            self._check_privacy(self.site_privacy)
        if min_updates < rule.fewest_updates:
            options = ", ".join(f"{key}={value}" for key, value in rule if key != "type")
            raise InvalidSpec(
                f"aggregator: {rule.type}{f' with {options}' if options else ''} needs min_updates of at "
                f"least {rule.fewest_updates}; it is {min_updates}"
            )
        if rule.needs == "gram" and updates_per_round > MAX_GRAM_UPDATES:
            raise InvalidSpec(
                f"aggregator: {rule.type} compares every pair of updates and takes at most {MAX_GRAM_UPDATES} "
                f"a round; updates_per_round is {updates_per_round}. Lower it, or use median or trimmed_mean"
            )
        for index, measurement in enumerate(self.measurements):
            if measurement.needs_weights and not self.weighs_examples:
                raise InvalidSpec(
                    f"measurements.{index}: {measurement.type} requires weights, and this run weighs no "
                    "update by its examples; use a weighted mean, or give the parameter a default"
                )

    def _check_privacy(self, privacy: Privacy) -> None:
        if self.auxiliary:
            raise InvalidSpec(
                "auxiliary: these tensors are not clipped, so the guarantee of privacy for a site would not "
                "hold; remove either"
            )
        if not isinstance(self.aggregator, Mean):
            raise InvalidSpec(
                f"aggregator: the guarantee of privacy holds only for mean, not {self.aggregator.type}; "
                "use mean or remove privacy"
            )
        for index, step in enumerate(self.filters):
            if not step.independent:
                raise InvalidSpec(
                    f"filters.{index}: this {step.type} lets one site's delta change how the others are "
                    "scaled, which voids the guarantee of privacy; use clip or zero with a fixed norm"
                )
        if privacy.max_epsilon is not None and (first := privacy.epsilon(1)) > privacy.max_epsilon:
            raise InvalidSpec(
                f"privacy.max_epsilon: one round already spends {first:.3g}, more than {privacy.max_epsilon:g}; "
                "raise it or noise_multiplier"
            )

    def check_layout(self, layout: Layout) -> None:
        """Refuses a model that this method cannot work on."""
        for name, (dtype, _) in layout.items():
            if dtype in FROZEN_ONLY and not matches(name, self.frozen):
                raise TensorMismatch(
                    f"tensor {name!r} is {dtype}, which is too coarse to average; list it under frozen, or "
                    "convert it to a wider type",
                    tensor=name,
                )
            is_private_float = self.privacy and dtype in (*FLOATS, COMPLEX)
            if is_private_float and matches(name, self.buffers) and not matches(name, self.frozen):
                raise InvalidSpec(
                    f"buffers: {name!r} would be shared. Without noise it would leak, and noise could take it out "
                    "of its range; under privacy, list buffers under frozen or local"
                )

    def settle_privacy(self, rounds: int) -> None:
        """Makes a new spec say what site-level privacy will do: its noise as a number, and no weights."""
        if self.site_privacy:
            self.privacy = self.site_privacy.calibrated(rounds)
            if type(self.aggregator) is Mean:
                self.aggregator = Mean(weighted=False)

    def affordable_rounds(self, limit: int) -> int:
        """How many of ``limit`` rounds fit in the privacy budget."""
        return self.site_privacy.affordable_rounds(limit) if self.site_privacy else limit

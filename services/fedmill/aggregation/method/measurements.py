"""The built-in measurements, and the adapter that makes one of a plain function."""

import inspect
from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import PydanticUserError, create_model

from fedmill.aggregation.method.components import Catalog, Component
from fedmill.aggregation.records import Floats, Json

Tensors = Mapping[str, NDArray[Any]]
ARGUMENTS = ("deltas", "weights", "aggregate")


@dataclass(frozen=True)
class Evidence:
    """What a round offers its measurements. Only what some measurement ``reads`` is filled in."""

    deltas: Mapping[str, Tensors]
    weights: Mapping[str, int] | None
    aggregate: Tensors
    norms: Floats
    products: Floats
    """Each unfiltered delta's inner product with the aggregate."""
    extent: tuple[float, float, float]
    """The aggregate's norm, least value and greatest value."""


class Measurement(Component):
    reads: ClassVar[frozenset[str]]
    """Fields of ``Evidence``."""
    needs_weights: ClassVar[bool] = False

    @abstractmethod
    def measure(self, evidence: Evidence) -> Json: ...

    def to_spec(self) -> Any:
        return super().to_spec() if len(type(self).model_fields) > 1 else self.type


class UpdateNorm(Measurement):
    """The L2 norm of each site's unfiltered delta, with their mean and deviation."""

    reads = frozenset({"norms"})

    type: Literal["update_norm"] = "update_norm"

    def measure(self, evidence: Evidence) -> Json:
        norms, weights = evidence.norms, evidence.weights
        shares = np.array(list(weights.values()), np.float64) if weights else None
        mean = np.average(norms, weights=shares)
        return {
            "update_norm": dict(zip(evidence.deltas, norms, strict=True)),
            "update_norm_mean": mean,
            "update_norm_std": np.sqrt(np.average((norms - mean) ** 2, weights=shares)),
        }


class Cosine(Measurement):
    """The cosine between each site's unfiltered delta and the aggregate; null where either is zero."""

    reads = frozenset({"norms", "products", "extent"})

    type: Literal["cosine"] = "cosine"

    def measure(self, evidence: Evidence) -> Json:
        cosines = evidence.products / evidence.norms / evidence.extent[0]
        cosines = np.where(np.isfinite(cosines), cosines.clip(-1, 1), np.nan)
        return {"cosine": dict(zip(evidence.deltas, cosines, strict=True))}


class AggregateNorm(Measurement):
    """The L2 norm of the aggregate, and its smallest and largest value."""

    reads = frozenset({"extent"})

    type: Literal["aggregate_norm"] = "aggregate_norm"

    def measure(self, evidence: Evidence) -> Json:
        return dict(zip(("aggregate_norm", "aggregate_min", "aggregate_max"), evidence.extent, strict=True))


@lru_cache(maxsize=256)
def from_function(function: Callable[..., Json]) -> type[Measurement]:
    """A function's parameters name what it reads, and its other keyword-only ones are its options."""
    name = getattr(function, "__name__", repr(function))
    remedy = "a measurement is a function of deltas (and weights), aggregate, or both; options go after a *"
    try:
        parameters = inspect.signature(function, eval_str=True).parameters
    except (TypeError, ValueError, NameError) as error:
        raise ValueError(f"the signature of {name} cannot be read ({error}): {remedy}") from error
    options: dict[str, Any] = {}
    for key, parameter in parameters.items():
        named = parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
        if parameter.kind is parameter.KEYWORD_ONLY and key not in (*ARGUMENTS, "type"):
            options[key] = (
                Any if parameter.annotation is parameter.empty else parameter.annotation,
                ... if parameter.default is parameter.empty else parameter.default,
            )
        elif not (named and key in ARGUMENTS):
            raise ValueError(f"the parameter {key!r} of {name} does not fit: {remedy}")
    if not parameters.keys() & {"deltas", "aggregate"}:
        raise ValueError(f"{name} reads nothing: {remedy}")

    class Function(Measurement):
        reads = frozenset(parameters.keys() & ARGUMENTS)
        needs_weights = "weights" in reads and parameters["weights"].default is inspect.Parameter.empty

        def measure(self, evidence: Evidence) -> Json:
            arguments = {key: value for key in self.reads if (value := getattr(evidence, key)) is not None}
            return function(**arguments, **{key: getattr(self, key) for key in options})

    try:
        return create_model("Function", __base__=Function, **options)
    except PydanticUserError as error:
        raise ValueError(f"the options of {name} must have types that a spec can hold") from error


MEASUREMENTS = Catalog(
    "measurement", "fedmill.measurements", Measurement, (UpdateNorm, Cosine, AggregateNorm), from_function
)

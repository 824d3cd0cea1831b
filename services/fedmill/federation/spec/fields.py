"""The types of the spec's values."""

from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
)

from fedmill.aggregation.method.components import NUMERIC
from fedmill_client.errors import FedmillError
from fedmill_client.wire import durations, forms, values

YEAR = 365 * 24 * 3600


def _typed_values(config: dict[str, Any]) -> dict[str, Any]:
    try:
        values.check(config, "config")
    except FedmillError as error:
        raise ValueError(error.detail) from None
    if forms.form(config) != "dict":
        raise ValueError("must map names to values")
    return config


def _lower(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _with_unit(number: Any) -> BeforeValidator:
    return BeforeValidator(
        lambda value: durations.seconds(value) if isinstance(value, str) else value,
        json_schema_input_type=number | Annotated[str, Field(examples=["10m"])],
    )


def _count_or_share(value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    """``1.0`` is one site. It stays a float, so that the run can warn of it."""
    try:
        sample = validate(value)
    except ValidationError:
        raise ValueError("must be a number of sites, such as 10, or a share below 1, such as 0.5") from None
    return 1.0 if sample == 1 and "." in str(value) else sample


Positive = Annotated[int, Field(ge=1, le=1_000_000_000), NUMERIC]
Natural = Annotated[int, Field(ge=0, le=2**53), NUMERIC]
_Seconds = Annotated[float, Field(gt=0, le=YEAR, allow_inf_nan=False), NUMERIC]
_Grace = Annotated[float, Field(ge=0, le=YEAR, allow_inf_nan=False), NUMERIC]
Seconds = Annotated[_Seconds, _with_unit(_Seconds)]
Grace = Annotated[_Grace, _with_unit(_Grace)]
Sample = Annotated[Positive | Annotated[float, Field(gt=0, lt=1)], WrapValidator(_count_or_share)]
Config = Annotated[dict[str, Any], AfterValidator(_typed_values)]
AnyCase = BeforeValidator(_lower)
STRICT = ConfigDict(extra="forbid", use_attribute_docstrings=True)

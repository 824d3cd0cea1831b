"""A list of sites, as a spec and a project give it."""

from collections import Counter
from typing import Annotated, Any, Literal

from pydantic import Field, ValidationError, ValidatorFunctionWrapHandler, WrapValidator

from fedmill.federation.names import Name
from fedmill.federation.spec.problems import explain


def _sites(value: Any, handler: ValidatorFunctionWrapHandler) -> Any:
    if value in ("*", ["*"]):
        return "*"
    if not isinstance(value, list) or not value:
        raise ValueError('must be a list of site names, such as [oslo, bergen], or "*" for every site')
    try:
        sites = handler([str(site) if type(site) is int else site for site in value])
    except ValidationError as error:
        raise ValueError(explain([{**error.errors()[0], "loc": ()}])) from None
    if repeated := [site for site, count in Counter(sites).items() if count > 1]:
        raise ValueError(f"{repeated[0]!r} is listed twice")
    return sites


Sites = Annotated[
    Annotated[list[Name], Field(min_length=1)] | Literal["*"],
    WrapValidator(_sites, json_schema_input_type=list[Name | int | Literal["*"]] | Literal["*"]),
]

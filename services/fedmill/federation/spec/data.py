"""The spec's ``data``: where each site finds its own data, and what type that has."""

from typing import Annotated, Any, Self
from urllib.parse import quote

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    SerializerFunctionWrapHandler,
    StrictBool,
    StrictInt,
    model_serializer,
    model_validator,
)

from fedmill.federation.spec.shorthand import shorthand
from fedmill_client.data.declared import DTYPE_NAMES, DataType, parse_type
from fedmill_client.errors import DataError

PLACEHOLDER = "{site}"


def _usable_uri(uri: str) -> str:
    if not uri.strip() or not uri.isprintable():
        raise ValueError("a URI must be printable and not blank")
    if {"{", "}"} & set(uri.replace(PLACEHOLDER, "")):
        raise ValueError(f"the only placeholder is {PLACEHOLDER}; write other braces as %7B and %7D")
    return uri


Uri = Annotated[str, Field(max_length=2048), AfterValidator(_usable_uri)]


class DataField(BaseModel):
    """One field's type. A dtype's name alone stands for a column of any length."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    dtype: str = Field(description=f"One of {', '.join(DTYPE_NAMES)}.")
    shape: list[StrictInt | str | None] = Field(
        default=[None],
        description="For each dimension a size, null for any, or a name for any that is the same throughout.",
    )
    nullable: StrictBool = Field(default=False, description="Whether a value may be missing.")
    categories: Annotated[list[Any] | None, Field(examples=[["f", "m"]])] = Field(
        default=None, description="The only values of a string or an integer. The first is the reference."
    )

    @model_serializer(mode="wrap")
    def _without_unset_keys(self, dump: SerializerFunctionWrapHandler) -> Any:
        """The first release's clients refuse a key that they do not know."""
        return {key: value for key, value in dump(self).items() if value is not None}


class Data(BaseModel):
    """Describes the sites' data without moving it. Give either ``uri`` or ``uris``."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    uri: Uri | None = Field(
        default=None, description=f"One URI for every site, in which {PLACEHOLDER} stands for its name."
    )
    uris: dict[str, Uri] | None = Field(
        default=None, min_length=1, description="A URI for each site, by name. Only these sites take part."
    )
    type: dict[Annotated[str, Field(max_length=128)], Annotated[DataField, shorthand(DataField, "dtype")]] = (
        Field(min_length=1, max_length=10_000, description="The fields of the data, by name.")
    )
    transform: str | None = Field(
        default=None,
        pattern=r"^[A-Za-z0-9_][A-Za-z0-9_.\-]{0,127}$",
        description="The name of a transform that each site has registered.",
    )

    @model_validator(mode="after")
    def _can_be_resolved(self) -> Self:
        if (self.uri is None) == (self.uris is None):
            raise ValueError("give either uri, one for every site, or uris, one for each site by name")
        try:
            parse_type(self._type_document())
        except DataError as error:
            raise ValueError(error.detail) from None
        return self

    @property
    def sites(self) -> frozenset[str] | None:
        """The only sites that take part, or None when the cardinality is open."""
        return None if self.uris is None else frozenset(self.uris)

    @property
    def declared(self) -> DataType:
        return parse_type(self._type_document())

    def descriptor(self, site: str) -> dict[str, Any]:
        """What a task tells this site, which learns no other site's URI."""
        uri = self.uri or (self.uris or {})[site]
        return {
            "uri": uri.replace(PLACEHOLDER, quote(site, safe="")),
            "type": self._type_document(),
            "transform": self.transform,
        }

    def _type_document(self) -> dict[str, Any]:
        return {name: field.model_dump(mode="json") for name, field in self.type.items()}

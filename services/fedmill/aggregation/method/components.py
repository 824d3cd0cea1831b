"""How ``{type: name, option: value}`` in a spec becomes a filter, rule, optimizer or measurement."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from importlib.metadata import entry_points
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, GetCoreSchemaHandler
from pydantic_core import core_schema

from fedmill.spelling import nearest
from fedmill_client.errors import Conflict


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"must be a number, not {str(value).lower()}")
    return value


NUMERIC = BeforeValidator(_not_boolean)
Positive = Annotated[float, Field(gt=0), NUMERIC]
Decay = Annotated[float, Field(ge=0, lt=1), NUMERIC]


class Component(BaseModel):
    """One part of a method. Its fields are its options in the spec."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    type: str = "custom"

    def to_spec(self) -> Any:
        return self.model_dump(mode="json")


class MissingPlugin(Conflict):
    """A stored spec names a plugin that this server cannot load."""


class Uninstalled(Component):
    """Stands in a stored spec for a plugin that this server lacks, so that its run can still be read and ended."""

    model_config = ConfigDict(extra="allow")

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        raise MissingPlugin(
            f"the run needs the plugin {self.type!r}, which this server cannot load; install it"
        )


STORED = {"stored": True}
"""The validation context of a spec that was accepted earlier."""


@dataclass(frozen=True, eq=False)
class Catalog:
    """The components of one kind: those built in, and those installed under the entry point ``group``.

    As an annotation of a pydantic field, it parses, writes and describes that field.
    """

    noun: str
    group: str
    base: type[Component]
    built_in: tuple[type[Component], ...]
    adapt: Callable[[Any], type[Component]] | None = None
    """Makes a component's class of a plugin that is a plain function."""

    def parse(self, value: Any) -> Component:
        if isinstance(value, self.base):
            return value
        if self.adapt and callable(value):
            return self.adapt(value)(type=getattr(value, "__name__", "custom"))
        if isinstance(value, str):
            value = {"type": value}
        if not isinstance(value, Mapping) or not isinstance(value.get("type"), str):
            raise ValueError(
                f"give the {self.noun} as a name, or as a mapping with a 'type' and its options; "
                f"the types are {', '.join(self._names())}"
            )
        name, kind = _find(self, _normal(value["type"]))
        for key in value:
            if key not in kind.model_fields:
                options = [option for option in kind.model_fields if option != "type"]
                raise ValueError(f"{name} has no option {str(key)[:100]!r}{hint(key, options, 'options')}")
        return kind.model_validate({**value, "type": name})

    def _built_in(self) -> dict[str, type[Component]]:
        return {kind.model_fields["type"].default: kind for kind in self.built_in}

    def _names(self) -> list[str]:
        return list(dict.fromkeys([*self._built_in(), *sorted(entry_points(group=self.group).names)]))

    def _load(self, wanted: str) -> tuple[str, type[Component]]:
        if kind := self._built_in().get(wanted):
            return wanted, kind
        found = {
            point.value: point for point in entry_points(group=self.group) if _normal(point.name) == wanted
        }
        if not found:
            raise ValueError(f"unknown {self.noun} {wanted[:100]!r}{hint(wanted, self._names(), 'types')}")
        if len(found) > 1:
            raise ValueError(
                f"two plugins are named {wanted!r}: {' and '.join(sorted(found))}; uninstall one"
            )
        (point,) = found.values()
        try:
            plugin = point.load()
        except Exception as error:
            raise ValueError(f"the plugin {point.name!r} cannot be loaded: {error!r}") from error
        kind = self.adapt(plugin) if self.adapt else plugin
        if not (isinstance(kind, type) and issubclass(kind, self.base)) or kind.__abstractmethods__:
            raise ValueError(
                f"the plugin {point.name!r} must be a subclass of fedmill.aggregation.{self.base.__name__} "
                f"that defines {', '.join(sorted(self.base.__abstractmethods__))}"
            )
        return point.name, kind

    def __get_pydantic_core_schema__(self, _: Any, __: GetCoreSchemaHandler) -> core_schema.CoreSchema:
        write = core_schema.plain_serializer_function_ser_schema(lambda component: component.to_spec())
        return core_schema.with_info_plain_validator_function(self._validate, serialization=write)

    def _validate(self, value: Any, info: core_schema.ValidationInfo) -> Component:
        try:
            return self.parse(value)
        except ValueError:
            if info.context is not STORED:
                raise
            return Uninstalled(**value)

    def __get_pydantic_json_schema__(self, _: Any, __: Any) -> dict[str, Any]:
        names = list(self._built_in())
        choices = [kind.model_json_schema() for kind in self.built_in]
        for choice in choices:
            choice["required"] = ["type", *choice.get("required", [])]
            choice["description"] = choice["description"].split("\n\n")[0]
        plugin = {
            "title": "Plugin",
            "description": f"Installed on the server under the entry point {self.group}, with its options.",
            "type": "object",
            "properties": {"type": {"type": "string", "not": {"enum": names}}},
            "required": ["type"],
        }
        name = {"title": "Name", "description": "A type, with its default options.", "type": "string"}
        return {"anyOf": [*choices, plugin, {**name, "examples": names}]}


@cache
def _find(catalog: Catalog, name: str) -> tuple[str, type[Component]]:
    return catalog._load(name)


def _normal(name: str) -> str:
    return "_".join(name.lower().replace("-", " ").split())


def hint(word: object, choices: Iterable[str], plural: str) -> str:
    choices = list(choices)
    if not choices:
        return "; it takes none"
    close = nearest(str(word)[:100], choices)
    guess = f"did you mean {close!r}? The" if close else "the"
    return f"; {guess} {plural} are {', '.join(choices)}"

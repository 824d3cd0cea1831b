"""The types of analysis: those built in, and those installed under the entry point ``fedmill.analyses``."""

import inspect
from collections.abc import Mapping
from importlib.metadata import entry_points
from typing import Any

from fedmill_client.analyses.base import Analysis
from fedmill_client.analyses.options import Options, hint
from fedmill_client.analyses.types import TYPES
from fedmill_client.data.declared import DataType
from fedmill_client.errors import InvalidSpec

GROUP = "fedmill.analyses"


def type_names() -> list[str]:
    return list(dict.fromkeys([*TYPES, *sorted(map(type_name, entry_points(group=GROUP).names))]))


def type_name(written: str) -> str:
    """A type's name in its one spelling: ``Kaplan-Meier`` is ``kaplan_meier``."""
    return "_".join(written.lower().replace("-", " ").split())


def load_analysis(document: Any, declared: DataType) -> Analysis[Any]:
    """The analysis that a spec's ``analysis`` describes, over data of the declared type."""
    if isinstance(document, str):
        document = {"type": document}
    if not isinstance(document, Mapping) or not isinstance(document.get("type"), str):
        raise InvalidSpec(
            f"analysis: give a mapping with a 'type' and its options; the types are {', '.join(type_names())}"
        )
    name = type_name(document["type"])
    kind = TYPES.get(name) or _plugin(name)
    keys = (*kind.keys, "min_cell")
    for key in document:
        if key != "type" and key not in keys:
            word = str(key)[:100]
            raise InvalidSpec(f"analysis: {name} has no option {word!r}{hint(word, keys, 'options')}")
    return kind(Options(name, document, declared))


def _plugin(name: str) -> type[Analysis[Any]]:
    found = {point.value: point for point in entry_points(group=GROUP) if type_name(point.name) == name}
    if not found:
        raise InvalidSpec(f"analysis.type: unknown type {name[:100]!r}{hint(name, type_names(), 'types')}")
    if len(found) > 1:
        both = " and ".join(sorted(found))
        raise InvalidSpec(f"analysis.type: two plugins are named {name!r}: {both}; uninstall one")
    (point,) = found.values()
    try:
        kind = point.load()
    except Exception as error:
        raise InvalidSpec(f"analysis.type: the plugin {name!r} cannot be loaded: {error!r}") from error
    if not (isinstance(kind, type) and issubclass(kind, Analysis)) or inspect.isabstract(kind):
        raise InvalidSpec(
            f"analysis.type: the plugin {name!r} must be a subclass of fedmill_client.analyses.Analysis "
            f"that defines {', '.join(sorted(Analysis.__abstractmethods__))}"
        )
    return kind

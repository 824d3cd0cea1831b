"""Reads an analysis's options from a spec, and checks the fields that they name against the declared type."""

import difflib
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from fedmill_client.analyses.table import Field, Kind, field_of
from fedmill_client.data.declared import DataType
from fedmill_client.errors import InvalidSpec

_WORDS = {
    "float": "a float",
    "integer": "an integer",
    "date": "a date",
    "bool": "a bool",
    "category": "a field with categories",
}
_NO, _YES = {"0", "no", "n", "false"}, {"1", "yes", "y", "true"}


class Options:
    """Each method reads one key, with its default if it has one, and raises ``InvalidSpec`` naming the key."""

    def __init__(self, type: str, document: Mapping[str, Any], declared: DataType) -> None:
        self.type, self._document, self._declared = type, document, declared
        self.values: dict[str, Any] = {}
        """What has been read, with the defaults filled in."""
        self.named: dict[str, Field] = {}
        self.warnings: list[str] = []
        """What the result must say of how an option was read."""

    def error(self, key: str, problem: str) -> InvalidSpec:
        return InvalidSpec(f"analysis.{key}: {problem}")

    def choice(self, key: str, choices: Collection[str], default: str | None = None) -> str:
        word = str(self._get(key, default, f"; the choices are {', '.join(choices)}")).strip().lower()
        if word not in choices:
            raise self.error(key, f"unknown {key} {word[:100]!r}{hint(word, choices, 'choices')}")
        self.values[key] = word
        return word

    def whole(self, key: str, default: int | None, least: int, most: int) -> int:
        value = self._get(key, default)
        if type(value) not in (int, float) or not least <= value <= most or value != int(value):
            raise self.error(key, f"must be a whole number from {least} to {most}")
        self.values[key] = int(value)
        return int(value)

    def number(self, key: str, default: float | None, least: float, most: float) -> float:
        value = self._get(key, default)
        if type(value) not in (int, float) or not least <= value <= most:
            raise self.error(key, f"must be a number from {least:g} to {most:g}")
        self.values[key] = value
        return float(value)

    def items(self, key: str, default: list[Any] | None, most: int) -> list[Any]:
        """A list with no item twice. One item alone stands for a list of it."""
        value = self._get(key, default)
        items = list(value) if isinstance(value, list | tuple) else [value]
        if len(items) > most:
            raise self.error(key, f"may list at most {most}, not {len(items)}")
        for index, item in enumerate(items):
            if item in items[:index]:
                raise self.error(key, f"lists {str(item)[:100]!r} twice")
        self.values[key] = items
        return items

    def field(self, key: str, kinds: Collection[Kind]) -> Field:
        field = self._field(key, self._get(key, None), kinds)
        self.values[key] = field.name
        return field

    def optional_field(self, key: str, kinds: Collection[Kind]) -> Field | None:
        return None if self._document.get(key) is None else self.field(key, kinds)

    def flag_field(self, key: str) -> Field:
        """A field that says yes or no: a bool, an integer of 0 and 1, or two categories, the second being yes."""
        field = self.field(key, ("bool", "integer", "category"))
        if field.kind != "category":
            return field
        if len(field.levels) != 2:
            raise self.error(key, f"field {field.name!r} must have two categories, not {len(field.levels)}")
        first, second = (level.strip().lower() for level in field.levels)
        reading = f"{field.levels[1]!r} is the second category of {field.name!r}, so it counts as the {key}"
        if first in _YES and second in _NO:
            raise self.error(key, f"{reading}; declare {field.levels[0]!r} second")
        if not (first in _NO and second in _YES):
            self.warnings.append(f"{reading}, and {field.levels[0]!r} does not")
        return field

    def fields(self, key: str, kinds: Collection[Kind], default: list[str] | None = None) -> list[Field]:
        if not (names := self.items(key, default, 1000)):
            raise self.error(key, "must name at least one field")
        return [self._field(key, name, kinds) for name in names]

    def predictors(self, *others: Field) -> list[Field]:
        """The key ``predictors``, which may name none of the ``others``."""
        fields = self.fields("predictors", ("float", "integer", "date", "bool", "category"))
        for field in fields:
            if field in others:
                raise self.error("predictors", f"field {field.name!r} cannot predict itself")
            if len(field.levels) == 1:
                raise self.error("predictors", f"field {field.name!r} is constant: it has one category")
        return fields

    def usable(self) -> list[str]:
        """The declared fields that an analysis can read."""
        return [name for name, declared in self._declared.items() if field_of(name, declared)]

    def _get(self, key: str, default: Any, advice: str = "") -> Any:
        value = self._document.get(key)
        if value is None and default is None:
            raise self.error(key, f"is required for {self.type}{advice}")
        return default if value is None else value

    def _field(self, key: str, name: Any, kinds: Collection[Kind]) -> Field:
        if not isinstance(name, str):
            raise self.error(key, f"must name a field, not {str(name)[:100]}")
        if name not in self._declared:
            known = hint(name, list(self._declared), "declared fields")
            raise self.error(key, f"data.type does not declare field {name[:128]!r}{known}")
        declared = self._declared[name]
        field = field_of(name, declared)
        if len(declared.shape) != 1:
            raise self.error(key, f"field {name!r} is {declared}, but must have one value a row")
        if field is None or field.kind not in kinds:
            wanted = " or ".join(_WORDS[kind] for kind in kinds)
            raise self.error(key, f"field {name!r} is {declared.dtype}, but must be {wanted}")
        self.named[name] = field
        return field


def hint(word: str, choices: Iterable[str], plural: str) -> str:
    spellings = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(word[:100].lower(), spellings, n=1)
    listed = ", ".join(list(spellings.values())[:30]) + (", …" if len(spellings) > 30 else "")
    guess = f"did you mean {spellings[close[0]]!r}? The" if close else "the"
    return f"; {guess} {plural} are {listed}"

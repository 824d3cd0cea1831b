"""Checks metrics and extras against a contract's terms. The SDK and the coordinator both run this."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from fedmill_client.wire import forms
from fedmill_client.wire.dtypes import BY_NAME, FLOATS
from fedmill_client.wire.patterns import matches

TYPES = ("any", "number", "integer", "boolean", "string", "bytes", "list", "tuple", "dict", "array", "tensor")
CUSTOM_PREFIX = "custom:"


@dataclass(frozen=True, slots=True)
class Violation:
    """One breach of the terms. ``message`` names the path and never holds a value."""

    kind: Literal["missing", "null", "wrong_type", "blocked"]
    path: str
    message: str


def violations(
    terms: Mapping[str, Any] | None, metrics: Mapping[str, Any], extras: Mapping[str, Any]
) -> list[Violation]:
    """Every breach, blocked names first. ``metrics`` and ``extras`` are in their checked JSON form."""
    if not terms:
        return []
    # Metrics are always plain, even when one is named like the tag.
    named = {"metrics": dict(metrics), "extras": {k: v for k, v in forms.pairs(extras) if type(k) is str}}
    found: list[Violation] = []
    if patterns := terms.get("blocked"):
        paths = [forms.key_path("metrics", name, 0) for name in metrics if is_blocked(name, patterns)]
        paths += _blocked_paths(extras, "extras", patterns)
        found += (Violation("blocked", path, f"{path} is blocked from leaving a site") for path in paths)
    for part, values in named.items():
        for name, term in terms.get(part, {}).items():
            found += _breach(term, values, name, forms.key_path(part, name, 0))
    return found


def is_blocked(name: str, patterns: Sequence[str]) -> bool:
    return matches(name.strip().casefold(), (pattern.strip().casefold() for pattern in patterns))


def _blocked_paths(document: Any, path: str, patterns: Sequence[str]) -> Iterator[str]:
    inside = list(forms.children(document, path))
    if forms.form(document) != "dict":
        for child, inner in inside:
            yield from _blocked_paths(child, inner, patterns)
        return
    for (key, inner), (item, _) in zip(inside[::2], inside[1::2], strict=True):
        if type(key) is str and is_blocked(key, patterns):
            # Not a step further: the keys below a blocked name may be the very values that it guards.
            yield inner
        else:
            yield from _blocked_paths(key, inner, patterns)
            yield from _blocked_paths(item, inner, patterns)


def _breach(term: Mapping[str, Any], values: Mapping[str, Any], name: str, path: str) -> Iterator[Violation]:
    wanted = term.get("type", "any")
    if name not in values:
        if term.get("required", True):
            yield Violation("missing", path, f"{path} is required")
    elif values[name] is None:
        if not term.get("nullable", False):
            yield Violation("null", path, f"{path} may not be null")
    elif wanted not in ("any", actual := _type(values[name])) and (wanted, actual) != ("number", "integer"):
        yield Violation("wrong_type", path, f"{path} must have type {wanted}, not {actual}")


def _type(document: Any) -> str:
    form = forms.form(document)
    if form == "custom":
        return f"{CUSTOM_PREFIX}{document['name']}"
    if form == "scalar":
        code = BY_NAME[document["dtype"]]
        form = "float" if code in FLOATS else "bool" if code == "BOOL" else "int"
    return {"float": "number", "int": "integer", "bool": "boolean"}.get(form, form)

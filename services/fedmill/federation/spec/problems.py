"""Validation errors as sentences that name the key and, for a misspelt one, the nearest valid key."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, get_args

from pydantic import BaseModel

from fedmill.federation.names import NAME_PATTERN, NAME_RULE
from fedmill.spelling import nearest

MOST_PROBLEMS = 10


def explain(errors: Sequence[Mapping[str, Any]], model: Any = None) -> str:
    """``model`` is the type that was validated; locations count from it."""
    lines = []
    for error in errors[:MOST_PROBLEMS]:
        message = error["msg"].removeprefix("Value error, ")
        if error["type"] == "extra_forbidden":
            keys = _keys_at(model, error["loc"][:-1])
            close = nearest(str(error["loc"][-1]), keys)
            message = f"unknown key; did you mean {close!r}?" if close else "unknown key"
            if keys and not close:
                message += f" (the keys here are {', '.join(keys)})"
        elif error["type"] == "missing":
            message = "is required"
        elif error.get("ctx", {}).get("pattern") == NAME_PATTERN:
            message = f"{error['input'][:80]!r} is not a valid name; {NAME_RULE}"
        path = "".join(f"[{part}]" if isinstance(part, int) else f".{part[:80]}" for part in error["loc"])
        lines.append(f"{path.removeprefix('.')}: {message}" if path else message)
    return "; ".join(dict.fromkeys(lines))


def _keys_at(annotation: Any, location: Sequence[str | int]) -> list[str]:
    models = list(_models_in(annotation))
    for part in location:
        # An index or a user's own key leaves us where we are: at the type of the container's items.
        fields = [model.model_fields[part] for model in models if part in model.model_fields]
        models = [inner for field in fields for inner in _models_in(field.annotation)] or models
    return list(dict.fromkeys(key for model in models for key in model.model_fields))


def _models_in(annotation: Any) -> Iterator[Any]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)

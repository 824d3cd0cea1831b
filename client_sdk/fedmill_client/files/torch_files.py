"""Reads torch's pickled files, and finds the weights in a training checkpoint. No code in a file is ever run."""

import pickle
import zipfile
from collections import OrderedDict
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch

from fedmill_client.errors import Invalid, MalformedFile

_REMEDY = "save the weights alone, with torch.save(net.state_dict(), path)"
_USUAL_KEYS = ("state_dict", "model_state_dict", "model")


def read_torch(path: Path) -> Mapping[str, Any]:
    path.open("rb").close()  # So that a file which cannot be opened is not taken for a damaged one.
    try:
        content = _load(path)
    except pickle.UnpicklingError as error:
        if content := _load_around_objects(path):
            return _weights_in(content)
        raise MalformedFile(
            f"it holds pickled objects, such as a whole module, or is not a torch file; {_REMEDY}"
        ) from error
    except Exception as error:
        # A damaged file fails in any of a dozen ways inside the unpickler.
        raise MalformedFile(f"it is not a whole torch file of weights; {_REMEDY}") from error
    if not isinstance(content, Mapping):
        raise Invalid(f"it holds a {type(content).__name__}, not tensors by name; {_REMEDY}")
    return _weights_in(content)


def _load(path: Path) -> Any:
    return torch.load(path, map_location="cpu", weights_only=True, mmap=zipfile.is_zipfile(path))


class _NoAttributes(dict[str, Any]):
    def update(self, *_: Any, **__: Any) -> None:
        """torch passes an object's state here, which for NumPy's types and many others is not a dict."""


class _Skipped:
    """Stands in for a class or function that a file names. torch lets a file fill an ``OrderedDict``."""

    def __new__(cls, *_: object) -> Any:
        stand_in: Any = OrderedDict()
        stand_in.__dict__ = _NoAttributes()
        return stand_in


class _SkippedDeque:
    """torch lets a file append only to a list."""

    def __new__(cls, *_: object) -> Any:
        return []


def _load_around_objects(path: Path) -> Mapping[str, Any] | None:
    """A checkpoint's hyperparameters and callbacks are often objects. They are passed over, and never imported."""
    with suppress(Exception):
        names = torch.serialization.get_unsafe_globals_in_checkpoint(path)
        with torch.serialization.safe_globals(
            [(_SkippedDeque if name == "collections.deque" else _Skipped, name) for name in names]
        ):
            content: Mapping[str, Any] = _load(path)
        nested = _state_dicts_in(content)
        # What lies beside a pickled module, such as its optimizer's state, must not pass for the model.
        has_module = any(content.get(key) == {} for key in _USUAL_KEYS) and not set(nested) & set(_USUAL_KEYS)
        if (nested or _has_tensors(content)) and not has_module:
            return content
    return None


def _weights_in(content: Mapping[str, Any]) -> Mapping[str, Any]:
    nested = _state_dicts_in(content)
    has_own = any(torch.is_tensor(value) and value.numel() > 1 for value in content.values())
    if not nested or (has_own and not set(nested) & set(_USUAL_KEYS)):
        return content
    if len(nested) > 1 and "state_dict" not in nested:
        raise Invalid(
            f"it is a checkpoint with tensors under each of {', '.join(map(repr, nested))}; "
            f"save one of them alone, as with torch.save(torch.load(path)[{nested[0]!r}], new_path)"
        )
    weights: Mapping[str, Any] = content["state_dict" if "state_dict" in nested else nested[0]]
    return weights


def _state_dicts_in(content: Mapping[str, Any]) -> list[str]:
    """The keys under which there may be weights, and not just metrics or a random generator's bytes."""
    return [
        key
        for key, value in content.items()
        if _has_tensors(value)
        and not str(key).endswith("_extra_state")
        and (key in _USUAL_KEYS or any(map(_is_weight, value.values())))
    ]


def _is_weight(value: Any) -> bool:
    return torch.is_tensor(value) and value.numel() > 1 and value.dtype != torch.uint8


def _has_tensors(value: Any) -> bool:
    return isinstance(value, Mapping) and any(map(torch.is_tensor, value.values()))

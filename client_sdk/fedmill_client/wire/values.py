"""Python values to their JSON form and back, with their types and without pickle."""

import base64
import json
import math
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from fedmill_client.errors import FedmillError, Invalid
from fedmill_client.wire import forms
from fedmill_client.wire.dtypes import BY_NAME, DTYPES, FLOATS
from fedmill_client.wire.forms import TAG, check
from fedmill_client.wire.tensors import describe, is_torch, to_framework, to_numpy

__all__ = ["ValueType", "check", "decode", "encode"]


@dataclass(frozen=True)
class ValueType:
    """A class of the user's own that may travel in ``config`` and ``extras``.

    ``take_apart`` turns an instance of ``cls`` into values that can travel, and ``rebuild`` turns those into
    an instance again. Only ``name`` and the parts cross the wire, so both ends register the same name.
    """

    cls: type[Any]
    name: str
    take_apart: Callable[[Any], Any]
    rebuild: Callable[[Any], Any]

    def __post_init__(self) -> None:
        if not (isinstance(self.cls, type) and callable(self.take_apart) and callable(self.rebuild)):
            raise Invalid("a ValueType takes a class, a name, and the functions take_apart and rebuild")
        if not isinstance(self.name, str) or not re.fullmatch(forms.TYPE_NAME, self.name):
            raise Invalid(f"the name of a ValueType must match {forms.TYPE_NAME}; it is {self.name!r}")


class Encoded(dict[str, Any]):
    """A tagged value in its JSON form, which ``encode`` passes on as it is."""


def mark_encoded(document: Any) -> Any:
    """An equal document that encodes to itself, also after its plain parts have been changed or taken out."""
    if forms.is_tagged(document):
        with suppress(FedmillError):
            check(document)
            return Encoded(document)
    if type(document) is dict:
        return {key: mark_encoded(item) for key, item in document.items()}
    return list(map(mark_encoded, document)) if type(document) is list else document


def encode(value: Any, types: Sequence[ValueType] = (), path: str = "value") -> Any:
    """The value as strict JSON. Errors call it ``path``."""
    document = _Encoder(_by_name(types), path).encode(value, path, 0)
    check(document, path)
    return document


def decode(document: Any, types: Sequence[ValueType] = (), path: str = "value") -> Any:
    """The value that a document stands for. It shares no memory with the document."""
    check(document, path)
    return _decode(document, _by_name(types), path)


def _by_name(types: Sequence[ValueType]) -> dict[str, ValueType]:
    named: dict[str, ValueType] = {}
    for entry in types:
        if named.setdefault(entry.name, entry) != entry:
            raise Invalid(f"two value types are named {entry.name!r}")
    return named


class _Encoder:
    """Encodes one value. It counts a lower bound of the size, to refuse a huge one before building it."""

    def __init__(self, types: Mapping[str, ValueType], root: str) -> None:
        self._types = {entry.cls: entry for entry in types.values()}
        self._root = root
        self._bytes = 0

    def encode(self, value: Any, path: str, depth: int) -> Any:
        if depth > forms.MAX_DEPTH:
            raise forms.too_deep(path)
        self._spend(1, path)
        cls = type(value)
        if cls is Encoded:
            return json.loads(json.dumps(value))
        if value is None or cls is bool:
            return value
        if cls is int:
            # Wider integers lose digits in most parsers of JSON.
            return value if -(1 << 63) <= value < 1 << 64 else {TAG: "int", "value": hex(value)}
        if cls is float:
            return value if math.isfinite(value) else {TAG: "float", "value": str(value)}
        if cls in (str, np.str_):
            self._spend(len(value), path)
            return str(value)
        if cls in (bytes, np.bytes_):
            self._spend(len(value), path)
            return {TAG: "bytes", "value": base64.b64encode(value).decode()}
        if cls in (list, tuple):
            items = [self.encode(item, f"{path}[{index}]", depth + 1) for index, item in enumerate(value)]
            return items if cls is list else {TAG: "tuple", "value": items}
        if entry := next((self._types[base] for base in cls.__mro__ if base in self._types), None):
            parts = _call(entry.take_apart, value, f"{path}: taking a {entry.name!r} apart")
            return {TAG: "custom", "name": entry.name, "value": self.encode(parts, path, depth + 1)}
        if isinstance(value, Mapping):
            return self._mapping(value, path, depth)
        if isinstance(value, np.generic) and value.dtype.name in BY_NAME:
            number = float(value.item()) if BY_NAME[value.dtype.name] in FLOATS else value.item()
            number = number if math.isfinite(number) else str(number)
            return {TAG: "scalar", "dtype": value.dtype.name, "value": number}
        if cls in (np.ndarray, np.memmap) or is_torch(value):
            return self._array(value, path)
        name = f"{cls.__module__}.{cls.__qualname__}".removeprefix("builtins.")
        raise Invalid(
            f"{path} is a {name}, which cannot travel; convert it, or add a ValueType to Client(types=[…])"
        )

    def _mapping(self, value: Mapping[Any, Any], path: str, depth: int) -> Any:
        pairs = []
        for position, (key, item) in enumerate(value.items()):
            inner = forms.key_path(path, key, position)
            pairs.append([self.encode(key, inner, depth + 1), self.encode(item, inner, depth + 1)])
        if all(type(key) is str and key != TAG for key, _ in pairs):
            return dict(pairs)
        return {TAG: "dict", "value": pairs}

    def _array(self, value: Any, path: str) -> Any:
        code, shape = describe(path, value)
        if code not in DTYPES:
            raise Invalid(f"tensor {path!r} has type {value.dtype}; use one of {', '.join(BY_NAME)}")
        dtype = DTYPES[code]
        self._spend(math.prod(shape) * dtype.itemsize, path)
        return {
            TAG: "tensor" if is_torch(value) else "array",
            "dtype": dtype.name,
            "shape": list(shape),
            "value": base64.b64encode(to_numpy(value).tobytes()).decode(),
        }

    def _spend(self, count: int, path: str) -> None:
        self._bytes += count
        if self._bytes > forms.MAX_BYTES:
            raise forms.too_large(path if path == self._root else f"{self._root}, at {path},")


def _call(function: Callable[[Any], Any], argument: Any, action: str) -> Any:
    try:
        return function(argument)
    except Exception as error:
        raise Invalid(f"{action} raised {type(error).__name__}") from error


def _decode(document: Any, types: Mapping[str, ValueType], path: str) -> Any:
    form = forms.form(document)
    inside = [_decode(child, types, inner) for child, inner in forms.children(document, path)]
    match form:
        case "list":
            return inside
        case "tuple":
            return tuple(inside)
        case "dict":
            return _call(dict, zip(inside[::2], inside[1::2], strict=True), f"{path}: hashing its keys")
        case _ if not forms.is_tagged(document):
            return document
        case "int":
            return int(document["value"], 16)
        case "float":
            return float(document["value"])
        case "bytes":
            return base64.b64decode(document["value"])
        case "scalar":
            code = BY_NAME[document["dtype"]]
            return DTYPES[code].type(float(document["value"]) if code in FLOATS else document["value"])
        case "array" | "tensor":
            data = bytearray(base64.b64decode(document["value"]))
            array = np.frombuffer(data, DTYPES[BY_NAME[document["dtype"]]]).reshape(document["shape"])
            try:
                return to_framework(array, "torch" if form == "tensor" else "numpy")
            except ImportError:
                raise Invalid(f"{path} is a torch tensor, and torch is not installed here") from None
    name = document["name"]
    if name not in types:
        raise Invalid(f"{path} is a {name!r}, which is not registered here; add it to Client(types=[…])")
    return _call(types[name].rebuild, inside[0], f"{path}: rebuilding a {name!r}")

"""The JSON form of typed values: its tags, its limits, and how to look at one without rebuilding it.

What JSON can say is written as it is. Anything else is an object ``{"$type": TAG, …, "value": …}``.
"""

import base64
import json
import math
import re
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fedmill_client.errors import Invalid, TooLarge
from fedmill_client.wire.dtypes import BY_NAME, DTYPES, FLOATS
from fedmill_client.wire.header import MAX_DIMENSIONS

TAG = "$type"
MAX_DEPTH = 32
MAX_BYTES = 1 << 20
TYPE_NAME = r"[A-Za-z_][A-Za-z0-9_.\-]{0,127}"
NON_FINITE = ("nan", "inf", "-inf")

# What each tag has beside "$type" and "value".
_KEYS = {
    "int": (),
    "float": (),
    "bytes": (),
    "tuple": (),
    "dict": (),
    "scalar": ("dtype",),
    "array": ("dtype", "shape"),
    "tensor": ("dtype", "shape"),
    "custom": ("name",),
}
_PLAIN = {
    type(None): "null",
    bool: "bool",
    int: "int",
    float: "float",
    str: "string",
    list: "list",
    dict: "dict",
}
_NESTING = ("list", "tuple", "dict", "custom")


def is_tagged(document: Any) -> bool:
    return type(document) is dict and TAG in document


def form(document: Any) -> str:
    """A checked document's tag, or its JSON type where it has none."""
    return str(document[TAG]) if is_tagged(document) else _PLAIN[type(document)]


def pairs(document: Any) -> list[Any]:
    """The encoded keys and values of a dict in either of its forms."""
    return list(document["value"] if is_tagged(document) else document.items())


def key_path(path: str, key: Any, position: int) -> str:
    """The path of a dict's entry: by its key where that is short to write, else by its position."""
    if type(key) is str:
        return f"{path}.{key}" if key.isidentifier() and len(key) <= 64 else f"{path}[{key[:64]!r}]"
    return f"{path}[{key}]" if type(key) is int and key.bit_length() <= 64 else f"{path}[entry {position}]"


def children(document: Any, path: str) -> Iterator[tuple[Any, str]]:
    """The documents directly inside this one, a dict's keys among them, each with its path."""
    match form(document):
        case "list" | "tuple":
            for index, item in enumerate(document["value"] if is_tagged(document) else document):
                yield item, f"{path}[{index}]"
        case "dict":
            for position, (key, item) in enumerate(pairs(document)):
                inner = key_path(path, key, position)
                yield key, inner
                yield item, inner
        case "custom":
            yield document["value"], path


def without_keys(document: Any, is_unwanted: Callable[[str], bool]) -> Any:
    """The document without the entries, at any depth, whose keys are such strings."""
    if form(document) == "dict":
        kept = [
            [key, without_keys(item, is_unwanted)]
            for key, item in pairs(document)
            if not (type(key) is str and is_unwanted(key))
        ]
        return {**document, "value": kept} if is_tagged(document) else dict(kept)
    if form(document) in ("tuple", "custom"):
        return {**document, "value": without_keys(document["value"], is_unwanted)}
    return [without_keys(item, is_unwanted) for item in document] if type(document) is list else document


def too_deep(path: str) -> TooLarge:
    return TooLarge(f"{path} is nested more than {MAX_DEPTH} levels deep, or contains itself")


def too_large(path: str) -> TooLarge:
    return TooLarge(f"{path} passes the limit of {MAX_BYTES} bytes of JSON for one value")


def check(document: Any, path: str = "value") -> None:
    """Refuses a document that is malformed or passes a limit. Needs neither users' types nor torch."""
    _check(document, path, 0)
    try:
        text = json.dumps(document, ensure_ascii=False, separators=(",", ":"))
    except ValueError:
        raise TooLarge(f"{path} holds an integer with too many digits for JSON") from None
    if len(text.encode()) > MAX_BYTES:
        raise too_large(path)


def _check(document: Any, path: str, depth: int) -> None:
    if type(document) not in _PLAIN:
        raise Invalid(f"{path} is a {type(document).__name__}, which is not JSON")
    if is_tagged(document):
        _check_tagged(document, path)
    elif type(document) is dict and not all(type(key) is str for key in document):
        raise Invalid(f"{path} has a key that is not a string, which is not JSON")
    elif type(document) is float and not math.isfinite(document):
        raise Invalid(f'{path} is not finite; JSON needs it written as {{"{TAG}": "float", "value": "nan"}}')
    elif type(document) is str and re.search("[\ud800-\udfff]", document):
        raise Invalid(f"{path} holds half of a surrogate pair, which is not text; send it as bytes")
    if form(document) in _NESTING:
        if depth == MAX_DEPTH:
            raise too_deep(path)
        for child, inner in children(document, path):
            _check(child, inner, depth + 1)
        if form(document) == "dict" and not all(_is_key(key) for key, _ in pairs(document)):
            raise Invalid(f"{path} has a list, a dict, an array or a tensor in a key")


def _is_key(document: Any) -> bool:
    if form(document) == "tuple":
        return all(map(_is_key, document["value"]))
    return form(document) not in ("list", "dict", "array", "tensor")


def _check_tagged(document: dict[str, Any], path: str) -> None:
    tag = document[TAG]
    if type(tag) is not str or tag not in _KEYS:
        raise Invalid(
            f"{path} has an unknown {TAG!r}; use one of {', '.join(_KEYS)}. A dict that has this key of its "
            f'own is written {{"{TAG}": "dict", "value": [[KEY, VALUE], …]}}'
        )
    keys = (TAG, *_KEYS[tag], "value")
    if document.keys() != set(keys):
        raise Invalid(f"{path}: a tagged {tag} has exactly the keys {', '.join(keys)}")
    if "dtype" in keys and not (type(document["dtype"]) is str and document["dtype"] in BY_NAME):
        raise Invalid(f"{path}: 'dtype' must be one of {', '.join(BY_NAME)}")

    value, need = document["value"], None
    match tag:
        case "int" if type(value) is not str or not re.fullmatch("-?0x[0-9a-f]+", value):
            need = "a hexadecimal string such as '-0x1f'"
        case "float" if value not in NON_FINITE:
            need = "'nan', 'inf' or '-inf'"
        case "bytes" if _unpacked(value) is None:
            need = "base64"
        case "tuple" if type(value) is not list:
            need = "a list"
        case "dict" if type(value) is not list or any(type(p) is not list or len(p) != 2 for p in value):
            need = "a list of [key, value] pairs"
        case "scalar" if not _fits(value, BY_NAME[document["dtype"]]):
            need = f"one that {document['dtype']} can hold"
        case "array" | "tensor":
            _check_array(document, path)
        case "custom" if type(document["name"]) is not str or not re.fullmatch(TYPE_NAME, document["name"]):
            raise Invalid(f"{path}: a type's 'name' must match {TYPE_NAME}")
    if need:
        raise Invalid(f"{path}: the 'value' of a tagged {tag} must be {need}")


def _unpacked(value: Any) -> bytes | None:
    try:
        return base64.b64decode(value, validate=True) if type(value) is str else None
    except ValueError:
        return None


def _fits(value: Any, code: str) -> bool:
    if code == "BOOL":
        return type(value) is bool
    if code not in FLOATS:
        limits = np.iinfo(DTYPES[code])
        return type(value) is int and limits.min <= value <= limits.max
    if type(value) not in (int, float):
        return value in NON_FINITE
    try:
        with np.errstate(over="ignore"):
            return math.isfinite(DTYPES[code].type(float(value)))
    except OverflowError:
        return False


def _check_array(document: dict[str, Any], path: str) -> None:
    shape, dtype, data = document["shape"], document["dtype"], _unpacked(document["value"])
    if (
        type(shape) is not list
        or len(shape) > MAX_DIMENSIONS
        or not all(type(size) is int and size >= 0 for size in shape)
        or math.prod(filter(None, shape)) >= 1 << 56
    ):
        raise Invalid(f"{path}: 'shape' must list at most {MAX_DIMENSIONS} sizes, none negative or enormous")
    expected = math.prod(shape) * DTYPES[BY_NAME[dtype]].itemsize
    if data is None or len(data) != expected:
        raise Invalid(f"{path}: the 'value' of {dtype} {shape} must be {expected} bytes in base64")
    if dtype == "bool" and data.strip(b"\0\1"):
        raise Invalid(f"{path}: each byte of a bool array must be 0 or 1")

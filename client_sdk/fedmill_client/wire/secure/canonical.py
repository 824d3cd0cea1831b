"""One string of bytes for each JSON value, whatever language or database it has passed through."""

import hashlib
import struct
from collections.abc import Mapping
from typing import Any

DOMAIN = "fedmill secure 1"


def labelled(purpose: str, *values: Any) -> bytes:
    """What is hashed, signed or given to HKDF. The label keeps one purpose's bytes from serving another."""
    return encode([DOMAIN, purpose, *values])


def digest(purpose: str, *values: Any) -> str:
    return hashlib.sha256(labelled(purpose, *values)).hexdigest()


def encode(value: Any) -> bytes:
    """A whole number has one form, however it was written, and an object's keys are sorted."""
    match value:
        case None:
            return b"n"
        case bool():
            return b"t" if value else b"f"
        case float() if not value.is_integer():
            return b"d" + struct.pack(">d", value)
        case int() | float():
            return _counted(b"i", str(int(value)).encode())
        case str():
            return _counted(b"s", value.encode(errors="surrogatepass"))
        case list() | tuple():
            return b"l" + len(value).to_bytes(4) + b"".join(map(encode, value))
        case Mapping():
            pairs = (encode(key) + encode(value[key]) for key in sorted(value))
            return b"o" + len(value).to_bytes(4) + b"".join(pairs)
    raise TypeError(f"a {type(value).__name__} is not a JSON value")


def _counted(tag: bytes, content: bytes) -> bytes:
    return tag + len(content).to_bytes(4) + content

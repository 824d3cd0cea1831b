"""The header of a safetensors file, read and written without its tensors.

A file is eight bytes of little-endian length, that many bytes of JSON, then the tensors' bytes with no gaps.
"""

import json
import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from fedmill_client.errors import MalformedFile, TooLarge
from fedmill_client.wire.dtypes import BITS, COMPLEX, FROZEN_ONLY
from fedmill_client.wire.strict_json import without_repeats

PREFIX_BYTES = 8
MAX_HEADER_BYTES = 16 << 20
MAX_TENSORS = 100_000
MAX_NAME_LENGTH = 1024
MAX_DIMENSIONS = 32
_OTHER_FORMATS = {
    b"PK\x03\x04": "a zip archive, such as an .npz file or a PyTorch checkpoint",
    b"\x93NUMPY": "an .npy file",
    b"\x89HDF": "an HDF5 file",
    **{bytes([0x80, protocol]): "a pickle" for protocol in range(2, 6)},
}

Shape = tuple[int, ...]
Layout = Mapping[str, tuple[str, Shape]]
"""Each tensor's type and shape, by name."""


@dataclass(frozen=True, slots=True)
class Entry:
    """One tensor. ``start`` and ``end`` count from the beginning of the file."""

    name: str
    dtype: str
    shape: Shape
    start: int
    end: int

    @property
    def count(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True, slots=True)
class Header:
    """``entries`` are in the order of their bytes; ``order`` is that of the JSON, which users see.

    ``size`` is that of the whole file.
    """

    entries: dict[str, Entry]
    metadata: dict[str, str]
    size: int
    order: tuple[str, ...]

    @property
    def layout(self) -> Layout:
        return {name: (self.entries[name].dtype, self.entries[name].shape) for name in self.order}

    @property
    def marks(self) -> dict[str, str]:
        """The metadata that stays with a model: ``format``, the library that its tensors are laid out for."""
        return {key: value[:MAX_NAME_LENGTH] for key, value in self.metadata.items() if key == "format"}

    def as_real(self) -> "Header":
        """The same bytes in types that can be computed on: complex values as pairs, and the narrowest as bytes."""

        if not any(entry.dtype == COMPLEX or entry.dtype in FROZEN_ONLY for entry in self.entries.values()):
            return self

        def real(entry: Entry) -> Entry:
            if entry.dtype in FROZEN_ONLY:
                return replace(entry, dtype="U8", shape=(entry.end - entry.start,))
            return replace(entry, dtype="F32", shape=(*entry.shape, 2)) if entry.dtype == COMPLEX else entry

        return replace(self, entries={name: real(entry) for name, entry in self.entries.items()})


def in_byte_order(layout: Layout) -> Layout:
    """Wider types first, so that every tensor is aligned, and then by name, so that all files agree."""
    return {name: layout[name] for name in sorted(layout, key=lambda name: (-BITS[layout[name][0]], name))}


def build_header(layout: Layout, metadata: Mapping[str, str] | None = None) -> tuple[bytes, Header]:
    """The bytes that precede the tensors, and what they say.

    Equal arguments give equal bytes. The JSON lists the tensors in the order of ``layout``.
    """
    document: dict[str, Any] = {"__metadata__": dict(sorted(metadata.items()))} if metadata else {}
    document |= dict.fromkeys(layout)
    offset = 0
    for name, (dtype, shape) in in_byte_order(layout).items():
        if name == "__metadata__":
            raise MalformedFile("a tensor cannot be named '__metadata__'")
        end = offset + math.prod(shape) * BITS[dtype] // 8
        document[name] = {"dtype": dtype, "shape": list(shape), "data_offsets": [offset, end]}
        offset = end
    text = json.dumps(document, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    return len(text).to_bytes(PREFIX_BYTES, "little") + text, parse_header(text)


def read_header(read: Callable[[int, int], bytes], size: int) -> Header:
    """The header of a file of ``size`` bytes, given ``read(offset, length)``."""
    if size < PREFIX_BYTES:
        raise MalformedFile(f"the file has {size} bytes, too few for a safetensors file")
    length = header_length(read(0, PREFIX_BYTES))
    if PREFIX_BYTES + length > size:
        raise MalformedFile(f"the file is cut off inside its header, after {size} bytes")
    header = parse_header(read(PREFIX_BYTES, length))
    if header.size != size:
        raise MalformedFile(f"the header describes a file of {header.size} bytes, but it has {size}")
    return header


def header_length(prefix: bytes) -> int:
    """The length of the JSON that follows a file's first eight bytes."""
    length = int.from_bytes(prefix, "little")
    if not 2 <= length <= MAX_HEADER_BYTES:
        if kind := next((kind for start, kind in _OTHER_FORMATS.items() if prefix.startswith(start)), None):
            raise MalformedFile(
                f"not a safetensors file: it looks like {kind}. `fedmill models import RUN FILE` and the SDK "
                "convert .npz files and PyTorch checkpoints; save anything else with safetensors.numpy.save_file"
            )
        raise MalformedFile(
            f"not a safetensors file, or its header is too large: the first 8 bytes give a header of "
            f"{length} bytes, and the limit is {MAX_HEADER_BYTES}"
        )
    return length


def parse_header(text: bytes) -> Header:
    """Checks and reads a header's JSON."""
    try:
        document = json.loads(
            text.decode(), object_pairs_hook=without_repeats, parse_int=_integer, parse_constant=_integer
        )
    except (ValueError, RecursionError) as error:
        raise MalformedFile(f"the safetensors header is not JSON: {error}") from None
    if not isinstance(document, dict):
        raise MalformedFile("the safetensors header is not a JSON object")
    metadata = document.pop("__metadata__", None)
    metadata = {} if metadata is None else metadata
    if not isinstance(metadata, dict) or not all(isinstance(value, str) for value in metadata.values()):
        raise MalformedFile("'__metadata__' must map names to strings")
    if any(re.search("[\ud800-\udfff]", key + value) for key, value in metadata.items()):
        raise MalformedFile("'__metadata__' holds half of a surrogate pair, which is not text")
    if not document:
        raise MalformedFile("the file holds no tensors")
    if len(document) > MAX_TENSORS:
        raise TooLarge(f"the file holds {len(document)} tensors; the limit is {MAX_TENSORS}")

    offset = PREFIX_BYTES + len(text)
    entries = [_entry(name, fields, offset) for name, fields in document.items()]
    entries.sort(key=lambda entry: (entry.start, entry.end))
    for entry in entries:
        if entry.start != offset:
            fault = "leaves a gap before it" if entry.start > offset else "overlaps the tensor before it"
            raise MalformedFile(f"tensor {entry.name!r} {fault}")
        offset = entry.end
    return Header({entry.name: entry for entry in entries}, metadata, offset, tuple(document))


def _integer(literal: str) -> int:
    """Refuses what Python's parser takes for a number and the safetensors library does not."""
    if literal in ("-0", "NaN", "Infinity", "-Infinity"):
        raise MalformedFile(f"the safetensors header holds {literal}, which is not a size")
    return int(literal)


def _entry(name: str, fields: Any, data_start: int) -> Entry:
    if not 0 < len(name) <= MAX_NAME_LENGTH or not name.isprintable():
        raise MalformedFile(f"tensor name {name[:100]!r} must be 1 to {MAX_NAME_LENGTH} printable characters")
    match fields:
        case {"dtype": str(dtype), "shape": list(shape), "data_offsets": [start, end]} if all(
            type(number) is int and number >= 0 for number in (*shape, start, end)
        ):
            pass
        case _:
            raise MalformedFile(f"tensor {name!r} needs a dtype, a shape and two data_offsets, none negative")
    if dtype not in BITS:
        raise MalformedFile(f"tensor {name!r} has type {dtype[:20]!r}; use one of {', '.join(BITS)}")
    if len(shape) > MAX_DIMENSIONS or math.prod(filter(None, shape)) >= 1 << 56:
        raise MalformedFile(f"tensor {name!r} has too many dimensions or values")
    expected, spare_bits = divmod(math.prod(shape) * BITS[dtype], 8)
    if end - start != expected or spare_bits:
        raise MalformedFile(f"tensor {name!r} is {dtype} {shape}, {expected} bytes, but its offsets disagree")
    return Entry(name, dtype, tuple(shape), data_start + start, data_start + end)

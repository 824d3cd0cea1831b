"""Reading a tile's values from a safetensors file, whatever its order of tensors and their types."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fedmill.aggregation.files.sources import HEAD_BYTES, Held, Reader, Request, bytes_of
from fedmill.aggregation.files.tiles import Tile
from fedmill.aggregation.files.widening import widen, widen_blocks
from fedmill.aggregation.records import Addresses
from fedmill_client.wire.blocks import BLOCK, block_count, scale_name
from fedmill_client.wire.dtypes import DTYPES, FLOATS
from fedmill_client.wire.header import PREFIX_BYTES, Header, header_length, read_header

METADATA = '{"__metadata__":'
DECODER = json.JSONDecoder()


class Span(NamedTuple):
    """Values that are adjacent in both the file and the tile."""

    offset: int
    dtype: np.dtype[Any]
    column: int
    size: int
    scales: tuple[int, int] | None = None
    """For the int8 form: the offset of the first block's scale, and how far into that block the span starts."""


class Spans(list[Span]):
    """Those of one tile, in the order of their columns."""

    @cached_property
    def scattered(self) -> tuple[Addresses, Addresses] | None:
        """Their offsets and their lengths in bytes, if they are several of one plain type."""
        if len(self) < 2 or any(span.dtype != self[0].dtype or span.scales for span in self):
            return None
        offsets, sizes = np.array([(span.offset, span.size) for span in self], np.intp).T
        return offsets.copy(), sizes * self[0].dtype.itemsize


@dataclass(frozen=True, eq=False)
class TensorIndex:
    """Where each tensor lies. Files that differ only in metadata and values share one."""

    declared: Header

    @cached_property
    def header(self) -> Header:
        """In the types that are computed on."""
        return self.declared.as_real()

    def spans(self, tile: Tile, prefix: str = "") -> Spans:
        spans = Spans()
        end = None
        for name, start, size, column in tile.pieces:
            entry = self.header.entries[prefix + name]
            dtype = DTYPES[entry.dtype]
            offset = entry.start + start * dtype.itemsize
            if tile.dtype in FLOATS and entry.dtype == "I8":
                scales = self.header.entries[scale_name(name)].start + start // BLOCK * 4
                spans.append(Span(offset, dtype, column, size, (scales, start % BLOCK)))
            elif offset == end and dtype == spans[-1].dtype:
                spans[-1] = spans[-1]._replace(size=spans[-1].size + size)
            else:
                spans.append(Span(offset, dtype, column, size))
            end = offset + size * dtype.itemsize
        return spans


@dataclass(frozen=True, slots=True)
class File:
    """``shift`` is how much longer this file's header is than the one that ``index`` was made from."""

    reader: Reader
    index: TensorIndex
    shift: int

    def read(self, spans: Spans, out: NDArray[Any]) -> None:
        """Fills ``out``, whose type must hold every value of the spans."""
        if scattered := spans.scattered:
            raw = out if out.dtype == spans[0].dtype else np.empty(len(out), spans[0].dtype)
            self.reader.gather(scattered[0] + self.shift, scattered[1], raw.view(np.uint8))
            if raw is not out:
                widen(raw, out)
            return
        requests: list[Request] = []
        pending = []
        memory, itemsize = (None, 0) if out.dtype == object else (bytes_of(out), out.itemsize)
        for offset, dtype, column, size, blocks in spans:
            if memory and dtype == out.dtype:
                requests.append((offset + self.shift, memory[column * itemsize : (column + size) * itemsize]))
                continue
            raw, scales = np.empty(size, dtype), None
            requests.append((offset + self.shift, bytes_of(raw)))
            if blocks:
                scales = np.empty(block_count(blocks[1] + size), np.float32)
                requests.append((blocks[0] + self.shift, bytes_of(scales)))
            pending.append((raw, scales, blocks, out[column : column + size]))
        self.reader.fill(requests)
        for raw, scales, blocks, target in pending:
            if blocks:
                widen_blocks(raw, scales, blocks[1], target)
            else:
                widen(raw, target)

    def view(self, spans: Spans, dtype: np.dtype[Any]) -> NDArray[Any] | None:
        """The values where they lie, if they are one aligned span of that type in a file that can be mapped."""
        offset = spans[0].offset + self.shift
        if len(spans) > 1 or spans[0].dtype != dtype or offset % dtype.itemsize:
            return None
        return self.reader.view(offset, spans[0].size, dtype)

    def values(self, tile: Tile, dtype: np.dtype[Any], prefix: str = "") -> NDArray[Any]:
        spans = self.index.spans(tile, prefix)
        out = self.view(spans, dtype)
        if out is None:
            self.read(spans, out := np.empty(tile.width, dtype))
        return out


class Opener:
    """Opens files, parsing and checking each distinct header once: a round's updates mostly share one."""

    def __init__(self, check: Callable[[Header], None] = lambda header: None) -> None:
        self._check = check
        self._known: dict[tuple[str, int], TensorIndex] = {}

    def open(self, reader: Reader, *, hold_bytes: int = HEAD_BYTES) -> File:
        """A file of at most ``hold_bytes`` is read whole, once."""
        whole = reader.size <= hold_bytes
        head = reader.read(0, reader.size if whole else min(reader.size, HEAD_BYTES))
        length = header_length(head[:PREFIX_BYTES]) if len(head) >= PREFIX_BYTES else 0
        start = PREFIX_BYTES + length
        if len(head) < start <= reader.size:
            head += reader.read(len(head), start - len(head))
        key = (_without_metadata(head[PREFIX_BYTES:start]), reader.size - start)
        if (index := self._known.get(key)) is None:
            header = read_header(lambda offset, length: head[offset : offset + length], reader.size)
            self._check(header)
            index = self._known.setdefault(key, TensorIndex(header))
        return File(Held(head) if whole else reader, index, reader.size - index.header.size)


def _without_metadata(header: bytes) -> str:
    text = header.decode("latin-1")
    if text.startswith(METADATA):
        with suppress(ValueError, RecursionError):
            text = text[DECODER.raw_decode(text, len(METADATA))[1] :]
    return text.rstrip(" ")

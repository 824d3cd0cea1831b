"""Reading a tile's values from a safetensors file, whatever its order of tensors and their types."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fedmill.aggregation.kernels.widening import widen, widen_blocks
from fedmill.aggregation.sources import HEAD_BYTES, Held, Reader, Request, bytes_of
from fedmill.aggregation.tiles import Tile
from fedmill_client.wire.blocks import BLOCK, block_count, scale_name
from fedmill_client.wire.dtypes import DTYPES, FLOATS
from fedmill_client.wire.header import PREFIX_BYTES, Header, header_length, read_header

METADATA = '{"__metadata__":'
DECODER = json.JSONDecoder()


class Run(NamedTuple):
    """Values that are adjacent in both the file and the tile."""

    offset: int
    dtype: np.dtype[Any]
    column: int
    size: int
    scales: tuple[int, int] | None = None
    """For the int8 form: the offset of the first block's scale, and how far into that block the run starts."""


@dataclass(frozen=True, eq=False)
class Form:
    """Where each tensor lies. Files that differ only in metadata and values share one."""

    header: Header

    def runs(self, tile: Tile, prefix: str = "") -> list[Run]:
        runs: list[Run] = []
        end = None
        for name, start, size, column in tile.pieces:
            entry = self.header.entries[prefix + name]
            dtype = DTYPES[entry.dtype]
            offset = entry.start + start * dtype.itemsize
            if tile.dtype in FLOATS and entry.dtype == "I8":
                scales = self.header.entries[scale_name(name)].start + start // BLOCK * 4
                runs.append(Run(offset, dtype, column, size, (scales, start % BLOCK)))
            elif offset == end and dtype == runs[-1].dtype:
                runs[-1] = runs[-1]._replace(size=runs[-1].size + size)
            else:
                runs.append(Run(offset, dtype, column, size))
            end = offset + size * dtype.itemsize
        return runs


@dataclass(frozen=True, slots=True)
class File:
    """``shift`` is how much longer this file's header is than its form's."""

    reader: Reader
    form: Form
    shift: int

    def read(self, runs: list[Run], out: NDArray[Any]) -> None:
        """Fills ``out``, whose type must hold every value of the runs."""
        requests: list[Request] = []
        pending = []
        memory, itemsize = (None, 0) if out.dtype == object else (bytes_of(out), out.itemsize)
        for offset, dtype, column, size, blocks in runs:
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

    def view(self, runs: list[Run], dtype: np.dtype[Any]) -> NDArray[Any] | None:
        """The values where they lie, if they are one aligned run of that type in a file that can be mapped."""
        offset = runs[0].offset + self.shift
        if len(runs) > 1 or runs[0].dtype != dtype or offset % dtype.itemsize:
            return None
        return self.reader.view(offset, runs[0].size, dtype)

    def values(self, tile: Tile, dtype: np.dtype[Any], prefix: str = "") -> NDArray[Any]:
        runs = self.form.runs(tile, prefix)
        out = self.view(runs, dtype)
        if out is None:
            self.read(runs, out := np.empty(tile.width, dtype))
        return out


class Forms:
    """Opens files, parsing and checking each distinct form once: a round's updates mostly share one."""

    def __init__(self, check: Callable[[Header], None] = lambda header: None) -> None:
        self._check = check
        self._known: dict[tuple[str, int], Form] = {}

    def open(self, reader: Reader, *, hold_bytes: int = HEAD_BYTES) -> File:
        """A file of at most ``hold_bytes`` is read whole, once."""
        whole = reader.size <= hold_bytes
        head = reader.read(0, reader.size if whole else min(reader.size, HEAD_BYTES))
        length = header_length(head[:PREFIX_BYTES]) if len(head) >= PREFIX_BYTES else 0
        start = PREFIX_BYTES + length
        if len(head) < start <= reader.size:
            head += reader.read(len(head), start - len(head))
        key = (_without_metadata(head[PREFIX_BYTES:start]), reader.size - start)
        if (form := self._known.get(key)) is None:
            header = read_header(lambda offset, length: head[offset : offset + length], reader.size)
            self._check(header)
            form = self._known.setdefault(key, Form(header))
        return File(Held(head) if whole else reader, form, reader.size - form.header.size)


def _without_metadata(header: bytes) -> str:
    text = header.decode("latin-1")
    if text.startswith(METADATA):
        with suppress(ValueError, RecursionError):
            text = text[DECODER.raw_decode(text, len(METADATA))[1] :]
    return text.rstrip(" ")

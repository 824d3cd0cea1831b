"""The sum of a secure round's masked uploads, opened a tile at a time. No single update can be read."""

import sys
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedmill.aggregation.files.deltas import MAX_OPEN_FILES, Deltas, Row
from fedmill.aggregation.files.sources import Reader, open_source
from fedmill.aggregation.files.tiles import Tile, width_for
from fedmill.aggregation.masking import CannotOpen, Masking
from fedmill.aggregation.records import Source, Update
from fedmill_client.errors import Invalid
from fedmill_client.wire.dtypes import BITS, FLOATS
from fedmill_client.wire.header import read_header
from fedmill_client.wire.secure.encoding import EXACT_LIMIT
from fedmill_client.wire.secure.opening import Opening, WrongShare
from fedmill_client.wire.secure.terms import Group

CHUNK_BYTES = 1 << 18
"""The running sum of this many bytes stays in the cache while every upload and mask is added to it."""
_BYTES = np.dtype(np.uint8)

Each = Callable[[Callable[[int], Any], Iterable[int]], Iterable[Any]]


class MaskedSum(ExitStack):
    """Owns the open files. ``each`` maps a function over the uploads' indices, concurrently if that pays."""

    def __init__(self, updates: Sequence[Update], masking: Masking, each: Each = map) -> None:
        super().__init__()
        self._updates, self._masking, self._encoding, self._each = updates, masking, masking.encoding, each
        self._sites, self.terms = [update.site for update in updates], masking.encoding.terms
        try:
            self.opening = Opening(masking.encoding, masking.sharers, self._sites, masking.reveals)
        except WrongShare as error:
            raise CannotOpen(error.detail) from None
        self._limits = {group: self._limit(group) for group in self._encoding.scales}
        self._own = threading.local()
        prefix, header = masking.encoding.header(masking.sharers)
        self._usual = prefix, header.size
        """The header that the SDK writes, which need not be parsed, and the size of its file."""

    def width(self, *, floats: bool) -> int:
        """The widest tile of which every upload's bytes fit in memory together."""
        slots = [slot for slot in self._encoding.slots.values() if (slot.group != "integers") == floats]
        return width_for(len(self._updates), max((slot.scale.ring.width for slot in slots), default=1))

    @cached_property
    def files(self) -> list[tuple[Reader, int]]:
        """Each upload, with where its data begins. Ask for them before any thread does."""
        return list(self._each(self._open, range(len(self._updates))))

    def read(self, tile: Tile) -> NDArray[Any]:
        """Floats come as float64; integers as int64, or as Python's own where that is too narrow."""
        rows, place, parts = self._rows(tile), 0, []
        for name, start, size, _ in tile.pieces:
            width = self._encoding.slots[name].scale.ring.width
            for first in range(0, size, CHUNK_BYTES // width):
                count = min(CHUNK_BYTES // width, size - first)
                end = place + count * width
                parts.append(self.opening.sum(name, start + first, count, [row[place:end] for row in rows]))
                self._require_possible(name, tile.dtype, parts[-1])
                place = end
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _open(self, index: int) -> tuple[Reader, int]:
        update = self._updates[index]
        reader = open_source(update.source, keep_open=index < MAX_OPEN_FILES)
        self.callback(reader.close)
        prefix, size = self._usual
        if reader.size == size and reader.read(0, len(prefix)) == prefix:
            return reader, len(prefix)
        try:
            header = read_header(reader.read, reader.size)
            self._encoding.check(header, self._masking.sharers)
        except Invalid as error:
            raise CannotOpen(f"the upload of {update.site}: {error.detail}") from None
        return reader, min(entry.start for entry in header.entries.values())

    def _rows(self, tile: Tile) -> list[NDArray[np.uint8]]:
        """Each upload's bytes for the tile, piece after piece. They last until the thread's next tile."""
        spans = [self._encoding.span(name, start, size) for name, start, size, _ in tile.pieces]
        length = sum(length for _, length in spans)
        if len(getattr(self._own, "memory", ())) < length * len(self.files):
            self._own.memory = np.empty(length * len(self.files), np.uint8)
        memory: NDArray[np.uint8] = self._own.memory

        def row(index: int) -> NDArray[np.uint8]:
            reader, data = self.files[index]
            if len(spans) == 1 and (mapped := reader.view(data + spans[0][0], length, _BYTES)) is not None:
                return mapped
            out, requests, place = memory[index * length : (index + 1) * length], [], 0
            for offset, size in spans:
                requests.append((data + offset, out.data[place : place + size]))
                place += size
            reader.fill(requests)
            return out

        return list(self._each(row, range(len(self.files))))

    def _limit(self, group: Group) -> float:
        """The largest float that honest uploads can add up to."""
        encoding, terms = self._encoding, self._encoding.terms
        if terms.rule == "mean":
            total = sum(encoding.bound(site, group) for site in self._sites)
            limit = Fraction(total) / sum(encoding.share(site) for site in self._sites)
        else:
            clip_norm = None if group == "auxiliary" else terms.clip_norm
            limit = len(self._sites) * Fraction(clip_norm or EXACT_LIMIT)
        return float(min(limit, Fraction(sys.float_info.max))) * (1 + 1e-6) + self.opening.rounding_bound

    def _require_possible(self, name: str, dtype: str, values: NDArray[Any]) -> None:
        """Masks that do not cancel leave values all over the ring, which is larger than any true sum."""
        if dtype in FLOATS:
            low, high = values.min(), values.max()
            limit = self._limits[self._encoding.slots[name].group]
        else:
            low, high, limit = int(values.min()), int(values.max()), self.opening.weight << BITS[dtype]
        if max(high, -low) > limit:
            raise CannotOpen(
                f"the sum of tensor {name!r} is beyond what the offers allow, so an upload was not masked as "
                "the protocol says; the masks hide whose it is"
            )


class MaskedDeltas(Deltas):
    """A matrix with no row that can be read, and with the sum of them all."""

    def __init__(
        self, model: Source, updates: Sequence[Update], frozen: Sequence[str], masking: Masking
    ) -> None:
        super().__init__(model, updates, frozen, from_zero=masking.encoding.terms.from_zero)
        self.sum = self.enter_context(MaskedSum(updates, masking, self.each))

    @property
    def readers(self) -> list[Reader]:
        return [reader for reader, _ in self.sum.files]

    @cached_property
    def rows(self) -> list[Row]:
        return []

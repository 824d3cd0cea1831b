"""Encodes and masks a journal's deltas, tile by tile, into the file that is uploaded."""

import io
import os
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedmill_client.errors import MalformedFile
from fedmill_client.site.secure.deltas import INTEGERS, TILE, widened
from fedmill_client.wire.dtypes import DTYPES
from fedmill_client.wire.header import Entry, read_header
from fedmill_client.wire.secure.encoding import Encoding, Scale
from fedmill_client.wire.secure.masks import Masks
from fedmill_client.wire.secure.opening import scaled
from fedmill_client.wire.secure.rings import Lanes


def masked_chunks(
    deltas: io.BufferedIOBase,
    encoding: Encoding,
    site: str,
    clip: float,
    sharers: Collection[str],
    masks: Masks,
) -> Iterator[memoryview]:
    """The file's bytes, which are the same each time. Each chunk is good until the next is asked for."""
    yield memoryview(encoding.header(sharers)[0])

    def read(offset: int, length: int) -> bytes:
        deltas.seek(offset)
        return deltas.read(length)

    entries = read_header(read, deltas.seek(0, os.SEEK_END)).entries
    encoder, scratch = _Encoder(encoding, site), np.empty(INTEGERS.width * TILE, np.uint8)
    for name, slot in encoding.slots.items():
        ring, offset = slot.scale.ring, slot.offset
        for tile in _tiles(deltas, entries[name], scratch):
            if slot.group == "integers":
                lanes = encoder.integers(tile, slot.scale)
            else:
                lanes = encoder.floats(tile, slot.scale, 1.0 if slot.group == "auxiliary" else clip)
            masks.apply(ring, lanes, offset)
            yield ring.stored(lanes)
            offset += len(tile) * ring.width


def _tiles(deltas: io.BufferedIOBase, entry: Entry, scratch: NDArray[np.uint8]) -> Iterator[NDArray[Any]]:
    are_integers = entry.dtype == "U64"
    step = TILE * (INTEGERS.width if are_integers else DTYPES[entry.dtype].itemsize)
    deltas.seek(entry.start)
    for start in range(entry.start, entry.end, step):
        stored = scratch[: min(step, entry.end - start)]
        if deltas.readinto(stored.data) != len(stored):
            raise MalformedFile("the update in the journal is cut off")
        yield INTEGERS.integers(stored.data) if are_integers else stored.view(DTYPES[entry.dtype])


class _Encoder:
    def __init__(self, encoding: Encoding, site: str) -> None:
        self._share, self._weight = float(encoding.share(site)), encoding.weights[site]
        # Under privacy, rounding is toward zero, so that no norm grows past the one that the noise is sized for.
        self._round = np.trunc if encoding.terms.rule == "private" else np.rint
        self._wide, self._lanes = np.empty(TILE, np.float64), np.empty(8 * TILE, np.uint8)

    def floats(self, tile: NDArray[Any], scale: Scale, clip: float) -> Lanes:
        steps = scaled(tile, self._share * clip, -scale.step, self._wide[: len(tile)])
        self._round(steps, out=steps)
        if scale.ring.is_wide:
            return scale.ring.of_whole_floats(steps)
        lanes = self._lanes[: len(tile) * scale.ring.width]
        np.copyto(lanes.view(f"<i{scale.ring.width}"), steps, casting="unsafe")
        return scale.ring.digits(lanes)

    def integers(self, tile: NDArray[Any], scale: Scale) -> Lanes:
        return scale.ring.of_integers(widened(tile, self._weight) * self._weight)

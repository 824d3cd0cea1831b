"""The first pass: sums over tiles that give each delta's norms and, on request, the Gram matrix.

Tiles are summed into segments, and segments into the total, both in order. A shard takes whole segments, so the
rounding is the same for any number of shards, and what a shard writes does not grow with the model.
"""

from collections.abc import Generator, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from fedmill.aggregation.engine.parallel import in_order
from fedmill.aggregation.files.columns import Columns
from fedmill.aggregation.files.deltas import Deltas
from fedmill.aggregation.files.tiles import Tile, divide
from fedmill.aggregation.kernels.base import Kernels
from fedmill.aggregation.records import Array, Floats


@dataclass(frozen=True)
class Surveyor:
    """A partial survey is a matrix with a column for each row: norms, peaks, then any lines of the Gram matrix."""

    deltas: Deltas
    tiles: Sequence[Tile]
    gram: bool
    peaks: bool

    @property
    def shape(self) -> tuple[int, int]:
        count = len(self.deltas.updates)
        return 2 + count * self.gram, count

    def segments(self, shard: int, shards: int) -> list[list[Tile]]:
        tiles = [tile for tile in self.tiles if tile.is_float]
        count = min(len(tiles), 256, max(16, (1 << 22) // (self.shape[0] * self.shape[1])))
        segments = divide(tiles, count)[shard * count // shards : (shard + 1) * count // shards]
        return [segment for segment in segments if segment]

    def survey(self, segments: list[list[Tile]], kernels: Kernels, threads: int) -> Generator[Floats]:
        """Each segment's partial survey."""
        tiles = [tile for segment in segments for tile in segment]
        with in_order(lambda tile: self._survey_tile(tile, kernels), tiles, threads) as partials:
            for segment in segments:
                yield self.total(islice(partials, len(segment)))

    def total(self, partials: Iterable[Floats]) -> Floats:
        total = np.zeros(self.shape)
        for partial in partials:
            with np.errstate(all="ignore"):
                np.hypot(total[0], partial[0], out=total[0])
                np.maximum(total[1], partial[1], out=total[1])
                total[2:] += partial[2:]
            del partial
        return total

    def _survey_tile(self, tile: Tile, kernels: Kernels) -> Floats:
        columns = Columns(self.deltas, tile)
        with kernels.working():
            if not self.gram:
                return norms_and_products(columns, kernels)[:2]
            gram = kernels.gram(columns)
            if self.peaks or not np.isfinite(gram.diagonal()).all():
                return np.vstack([norms_and_products(columns, kernels)[:2], gram])
        return np.vstack([np.sqrt(gram.diagonal()), np.zeros(len(gram)), gram])


def norms_and_products(columns: Columns, kernels: Kernels, against: Array | None = None) -> Floats:
    """``Kernels.moments`` with norms in place of squares, which overflow where norms do not."""
    moments = kernels.moments(columns, against)
    moments[0] = np.sqrt(moments[0])
    overflowed = np.flatnonzero(~np.isfinite(moments[0])).tolist()
    if overflowed:
        columns.refuse_non_finite()
    for row in overflowed:
        (line,) = columns.read([row], np.empty((1, columns.width), columns.dtype))
        moments[0, row] = np.hypot.reduce(np.abs(line - columns.absolute[row] * columns.origin))
    return moments

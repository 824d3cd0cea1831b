"""One tile of the deltas' matrix, as the kernels read it."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedmill.aggregation.files.deltas import Deltas
from fedmill.aggregation.files.reading import File, Spans, TensorIndex
from fedmill.aggregation.files.tiles import Tile
from fedmill.aggregation.records import Addresses, Floats
from fedmill_client.errors import NotFinite

Rows = Sequence[int]


class Columns:
    """Row i's delta is what ``read`` gives minus ``absolute[i]`` times ``origin``.

    Leaving that subtraction to the kernels lets them do it in float64 without another trip through memory.
    ``dtype`` is float32 where that holds every value exactly, and float64 otherwise.
    """

    def __init__(self, deltas: Deltas, tile: Tile, *, wide: bool = False) -> None:
        self.deltas, self.tile, self.width = deltas, tile, tile.width
        rows = deltas.rows
        self._spans: dict[TensorIndex, Spans] = {
            index: index.spans(tile) for index in {row.file.index for row in rows}
        }
        wide = wide or tile.dtype == "F64" or any(row.base and not row.update.delta for row in rows)
        wide = wide or any(span.dtype.itemsize == 8 for spans in self._spans.values() for span in spans)
        self.dtype: np.dtype[Any] = np.dtype(np.float64 if wide else np.float32)
        self.model = self.origin = deltas.model.values(tile, self.dtype)
        self.absolute = np.array([not (row.update.delta or row.base) for row in rows], np.float64)
        if deltas.from_zero:
            self.model, self.absolute = np.zeros_like(self.origin), self.absolute - 1
        self._base: tuple[File, Floats] | None = None

    def read(self, rows: Rows, out: NDArray[Any]) -> NDArray[Any]:
        """Fills the first lines of the matrix ``out``, and returns them."""
        self.deltas.each(lambda line: self._read(rows[line], out[line]), range(len(rows)))
        return out[: len(rows)]

    def lines(self, rows: Rows, spare: NDArray[Any]) -> Iterator[NDArray[Any]]:
        """Each row in turn, mapped where it can be. A line lasts until ``len(spare)`` more have been taken."""
        for start in range(0, len(rows), len(spare)):
            batch = rows[start : start + len(spare)]
            if self.deltas.remote:
                yield from self.read(batch, spare)
                continue
            for row, line in zip(batch, spare, strict=False):
                if (mapped := self._view(row)) is None:
                    self._read(row, line)
                yield line if mapped is None else mapped

    def in_place(self) -> AbstractContextManager[Addresses] | None:
        """The address of each row's values for the length of a block, if all can be read where they lie."""
        mapped = self.deltas.mapped
        offsets = mapped.offsets(self._spans, self.dtype) if mapped else None
        return None if mapped is None or offsets is None else mapped.reading(offsets, self.origin.nbytes)

    def refuse_non_finite(self) -> None:
        """For a kernel that met NaN or infinity: raises if an input holds one, and returns if it overflowed."""
        require_finite(self.model, self.tile, "the model")
        line = np.empty(self.width, self.dtype)
        for row in self.deltas.rows:
            row.file.read(self._spans[row.file.index], line)
            require_finite(line, self.tile, f"the update of {row.update.site!r}")

    def _view(self, index: int) -> NDArray[Any] | None:
        row = self.deltas.rows[index]
        return None if row.base else row.file.view(self._spans[row.file.index], self.dtype)

    def _read(self, index: int, out: NDArray[Any]) -> None:
        row = self.deltas.rows[index]
        row.file.read(self._spans[row.file.index], out)
        if row.base and not row.update.delta:
            out -= self._start(row.base)

    def _start(self, base: File | None) -> NDArray[Any]:
        if base is None:
            return self.model
        last = self._base
        if last is None or last[0] is not base:
            last = self._base = (base, base.values(self.tile, self.dtype))
        return last[1]


class ValueColumns(Columns):
    """The sites' own values, each moved towards its starting model by its scale, in place of their deltas.

    A convex recipe over these, held between ``low`` and ``high``, cannot leave the range that they span.
    """

    def __init__(self, deltas: Deltas, tile: Tile, scales: Floats) -> None:
        super().__init__(deltas, tile, wide=True)
        self._scales = scales
        self.origin = np.zeros(tile.width)
        self.low, self.high = np.full(tile.width, np.inf), np.full(tile.width, -np.inf)

    def read(self, rows: Rows, out: NDArray[Any]) -> NDArray[Any]:
        lines = super().read(rows, out)
        np.minimum(self.low, lines.min(axis=0), out=self.low)
        np.maximum(self.high, lines.max(axis=0), out=self.high)
        return lines

    def lines(self, rows: Rows, spare: NDArray[Any]) -> Iterator[NDArray[Any]]:
        for start in range(0, len(rows), len(spare)):
            yield from self.read(rows[start : start + len(spare)], spare)

    def in_place(self) -> None:
        return None

    def _read(self, index: int, out: NDArray[Any]) -> None:
        row, scale = self.deltas.rows[index], self._scales[index]
        if scale == 0:
            out[:] = self._start(row.base)
            return
        row.file.read(self._spans[row.file.index], out)
        if row.update.delta or scale != 1:
            start = self._start(row.base)
            out[:] = start + scale * (out if row.update.delta else out - start)


def require_finite(values: NDArray[Any], tile: Tile, what: str) -> None:
    finite = np.isfinite(values)
    if not finite.all():
        name = tile.name_at(int(finite.argmin()))
        raise NotFinite(
            f"tensor {name!r} of {what} holds NaN, infinity or a value beyond its type", tensor=name
        )

"""Integer and boolean tensors, aggregated exactly: in int64 while that is safe, then in Python's integers."""

from collections.abc import Collection, Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedmill.aggregation.files.deltas import Deltas
from fedmill.aggregation.files.reading import File, Spans
from fedmill.aggregation.files.tiles import Tile, width_for
from fedmill_client.wire.dtypes import DTYPES

SAFE = 1 << 60
"""Sums of a few values below this do not overflow int64."""
VALUE_BYTES = 32
"""Room for a value and its temporaries."""


def integer_mean(deltas: Deltas, tile: Tile, weights: Sequence[int]) -> NDArray[Any]:
    return _saturate(_divide(_weighted_total(deltas, tile, dict(enumerate(weights))), sum(weights)), tile)


def integer_sum(deltas: Deltas, tile: Tile, zeroed: Collection[int]) -> NDArray[Any]:
    """x + Σ (value − x), or from zero Σ value, over the rows that are not zeroed."""
    ones = {row: 1 for row in range(len(deltas.rows)) if row not in zeroed}
    total = _weighted_total(deltas, tile, ones)
    if not deltas.from_zero:
        total = total - _fit(_read(deltas.model, tile), len(ones) + 1) * (len(ones) - 1)
    return _saturate(total, tile)


def integer_from_total(deltas: Deltas, tile: Tile, total: NDArray[Any], weight: int) -> NDArray[Any]:
    """x + total / weight, or from zero total / weight, where ``total`` is the sum of the weighted deltas."""
    total = _fit(total, 1)
    if not deltas.from_zero:
        total = total + _fit(_read(deltas.model, tile), weight) * weight
    return _saturate(_divide(total if weight < SAFE else total.astype(object), weight), tile)


def integer_median(deltas: Deltas, tile: Tile, rows: Sequence[int], zeroed: Collection[int]) -> NDArray[Any]:
    values = _values(deltas, tile, rows, zeroed)
    values.sort(axis=0)
    return _saturate(_divide(values[(len(rows) - 1) // 2] + values[len(rows) // 2], 2), tile)


def _weighted_total(deltas: Deltas, tile: Tile, weights: dict[int, int]) -> NDArray[Any]:
    total, weight, rows = np.zeros(tile.width, np.int64), sum(weights.values()), list(weights)
    size = width_for(tile.width, VALUE_BYTES)
    for batch in (rows[start : start + size] for start in range(0, len(rows), size)):
        values = _fit(_values(deltas, tile, batch), weight)
        total = total + np.array([weights[row] for row in batch], values.dtype) @ values
    return total


def _values(deltas: Deltas, tile: Tile, rows: Sequence[int], zeroed: Collection[int] = ()) -> NDArray[Any]:
    """The sites' own values, one line a row. A zeroed row has those that it started from."""
    spans_of = cache(lambda index: index.spans(tile))

    def read(file: File) -> NDArray[Any]:
        return _read(file, tile, spans_of(file.index))

    model = read(deltas.model)

    def line(index: int) -> NDArray[Any]:
        row = deltas.rows[index]
        if index not in zeroed and not row.update.delta:
            return read(row.file)
        start = read(row.base) if row.base else model
        return start if index in zeroed else start + read(row.file)

    return np.stack(deltas.each(line, rows))


def _read(file: File, tile: Tile, spans: Spans | None = None) -> NDArray[Any]:
    spans = spans or file.index.spans(tile)
    out = np.empty(tile.width, object if any(span.dtype == np.uint64 for span in spans) else np.int64)
    file.read(spans, out)
    return _fit(out, 1)


def _fit(values: NDArray[Any], factor: int) -> NDArray[Any]:
    """The values in a type in which they can be multiplied by ``factor``."""
    largest = max(1, int(values.max()), -int(values.min()))
    return values.astype(np.int64 if largest * factor < SAFE else object, copy=False)


def _divide(total: NDArray[Any], divisor: int) -> NDArray[Any]:
    """Rounded to nearest, ties to even."""
    quotient, twice = total // divisor, total % divisor * 2
    up = (twice > divisor) | ((twice == divisor) & (quotient % 2 == 1))
    result: NDArray[Any] = quotient + up.astype(quotient.dtype)
    return result


def _saturate(values: NDArray[Any], tile: Tile) -> NDArray[Any]:
    dtype = DTYPES[tile.dtype]
    low, high = (0, 1) if tile.dtype == "BOOL" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    if values.dtype != object:
        high = min(high, np.iinfo(np.int64).max)
    return values.clip(low, high).astype(dtype)

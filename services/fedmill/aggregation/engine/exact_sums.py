"""Adds up small files without rounding on the way, so that the order of the sites cannot matter."""

import math
from collections.abc import Iterable
from contextlib import closing
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedmill.aggregation.files.sources import open_source
from fedmill.aggregation.records import Source
from fedmill_client.errors import NotFinite
from fedmill_client.wire.dtypes import DTYPES, FLOATS
from fedmill_client.wire.header import Layout, read_header


def exact_sums(sources: Iterable[Source], layout: Layout) -> dict[str, NDArray[Any]]:
    """Each tensor's sum: as int64, or for floats the float64 that is nearest to the true sum."""
    totals = {
        name: (_Floats if dtype in FLOATS else _Integers)(name, shape)
        for name, (dtype, shape) in layout.items()
    }
    for source in sources:
        with closing(open_source(source, keep_open=True)) as file:
            for name, entry in read_header(file.read, file.size).entries.items():
                values = np.frombuffer(file.read(entry.start, entry.end - entry.start), DTYPES[entry.dtype])
                totals[name].add(values)
    return {name: total.result().reshape(layout[name][1]) for name, total in totals.items()}


class _Integers:
    def __init__(self, name: str, shape: tuple[int, ...]) -> None:
        self._name, self._total = name, np.zeros(math.prod(shape), np.int64)

    def add(self, values: NDArray[Any]) -> None:
        values = values.astype(np.int64)
        total = self._total + values
        # A sum has wrapped if its sign differs from that of both of its terms.
        if (((self._total ^ total) & (values ^ total)) < 0).any():
            raise NotFinite(f"the sum of {self._name!r} is beyond the range of int64", tensor=self._name)
        self._total = total

    def result(self) -> NDArray[Any]:
        return self._total


class _Floats:
    """Keeps the sum as several arrays, each of which takes the rounding errors of the one before (Knuth's TwoSum)."""

    def __init__(self, name: str, shape: tuple[int, ...]) -> None:
        self._name, self._parts = name, [np.zeros(math.prod(shape))]

    def add(self, values: NDArray[Any]) -> None:
        rest = values.astype(np.float64)
        for index, part in enumerate(self._parts):
            with np.errstate(over="ignore", invalid="ignore"):
                self._parts[index] = total = part + rest
                taken = total - part
                rest = (part - (total - taken)) + (rest - taken)
            if not np.isfinite(rest).all():
                raise NotFinite(
                    f"the sum of {self._name!r} is beyond the range of float64", tensor=self._name
                )
        if rest.any():
            self._parts.append(rest)

    def result(self) -> NDArray[Any]:
        if len(self._parts) <= 2:
            return np.asarray(sum(self._parts))
        return np.fromiter(map(math.fsum, zip(*self._parts, strict=True)), np.float64)

"""The input and output types of an aggregation."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Addresses = NDArray[np.intp]
"""Places and lengths in bytes, in memory or in a file."""
Array = Any
"""A float64 vector: a NumPy array or a torch tensor."""
Json = Mapping[str, Any]


class Ranges(Protocol):
    """A file that is read by byte range, such as an object in S3. ``read`` blocks and is thread-safe."""

    @property
    def size(self) -> int: ...

    def read(self, offset: int, length: int, /) -> Any:
        """Exactly those bytes, as anything with the buffer protocol."""


Source = Path | Ranges


@dataclass(frozen=True)
class Update:
    """One site's file. ``base`` is the model that it started from, ``staleness`` versions ago."""

    site: str
    source: Source
    examples: int = 1
    delta: bool = False
    base: Source | None = None
    staleness: int = 0


@dataclass(frozen=True)
class State:
    """What one round hands to the next: a few JSON values, and the optimizer's tensors if it has any."""

    values: dict[str, Any] = field(default_factory=dict)
    tensors: Source | None = None


@dataclass(frozen=True)
class Result:
    """``weights`` is each site's share in the aggregate, before filters; None where the rule ranks values."""

    sha256: str
    measurements: dict[str, Any]
    state: State
    weights: dict[str, float | None]


@dataclass(frozen=True)
class Survey:
    """All that a filter or a rule knows of a round's deltas. Rows are in order of site name.

    ``norms`` (L2) and ``peaks`` (largest absolute value) are NaN unless a filter or the rule asks for them,
    and ``gram`` (inner products) is empty unless the rule does. What passes float64 is infinite.
    """

    sites: tuple[str, ...]
    examples: tuple[int, ...]
    norms: Floats
    peaks: Floats
    gram: Floats

    def scaled(self, scales: Floats) -> "Survey":
        """The survey of the deltas, each multiplied by its scale."""
        with np.errstate(invalid="ignore", over="ignore"):
            norms, peaks, gram = self.norms * scales, self.peaks * scales, self.gram
            if gram.size:
                gram = gram * scales
                gram *= scales[:, None]
                gram[scales == 0] = gram[:, scales == 0] = 0
        norms[scales == 0] = peaks[scales == 0] = 0
        return replace(self, norms=norms, peaks=peaks, gram=gram)

    def squared_distances(self) -> Floats:
        """A symmetric n × n matrix. A delta whose square passes float64 is infinitely far from the others."""
        squares = self.gram.diagonal()
        with np.errstate(invalid="ignore", over="ignore"):
            distances: Floats = np.add.outer(squares, squares)
            distances -= self.gram
            distances -= self.gram
        distances[~np.isfinite(distances)] = np.inf
        for row in range(len(distances)):
            distances[row, row:] = distances[row:, row]
        np.fill_diagonal(distances, 0)
        return np.maximum(distances, 0, out=distances)

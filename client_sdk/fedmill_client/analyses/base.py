"""What a type of analysis provides, and the records that pass between its two halves."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, Literal, NamedTuple, TypeVar

from numpy.typing import ArrayLike, NDArray

from fedmill_client.analyses.options import Options
from fedmill_client.analyses.table import Table
from fedmill_client.errors import FedmillError

Json = dict[str, Any]
Sums = Mapping[str, NDArray[Any]]
Prepared = TypeVar("Prepared")

MAX_VALUES = 1 << 22
"""The most values in one answer."""


class Sum(NamedTuple):
    """One array of an answer, which is added up over the sites."""

    dtype: Literal["int64", "float64"]
    shape: tuple[int, ...]


@dataclass(frozen=True)
class Step:
    """One round: the ``request`` that every site gets, and the ``state`` that the server keeps. Both are JSON."""

    request: Json
    state: Json = field(default_factory=dict)


@dataclass(frozen=True)
class Result:
    """The end of an analysis, as JSON."""

    document: Json


class AnalysisError(FedmillError):
    """The pooled data has no answer. ``reason`` is one word, and ``fields`` names the fields at fault."""

    def __init__(self, detail: str, reason: str = "failed", fields: Iterable[str] = ()) -> None:
        super().__init__(detail)
        self.reason, self.fields = reason, tuple(dict.fromkeys(fields))


class Analysis(ABC, Generic[Prepared]):
    """One type of analysis, with its options. Every method is pure, so any step can be repeated after a crash."""

    keys: ClassVar[tuple[str, ...]] = ()
    """Its options, besides ``type`` and ``min_cell``."""
    honours_min_cell: ClassVar[bool] = False
    """Whether ``prepare`` keeps a site's small counts in. If not, a site with a ``min_cell`` declines."""
    max_steps: int = 1
    """The most rounds that it can take. A site answers no more."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self.type = options.type
        self.min_cell = options.whole("min_cell", 5, 0, 1_000_000)

    @property
    def columns(self) -> tuple[str, ...]:
        """The fields that its options name."""
        return tuple(self._options.named)

    def to_spec(self) -> Json:
        return {"type": self.type, **self._options.values}

    def table(self, data: Mapping[str, Any]) -> Table:
        """A site's data, narrowed to the fields that the options name."""
        return Table(data, self._options.named)

    @abstractmethod
    def layout(self, request: Json) -> dict[str, Sum]:
        """The arrays of an answer to this request."""

    def grid(self, request: Json) -> int:
        """Into how many cells the request divides a field, which a site's policy bounds."""
        return 0

    def describe(self) -> str:
        """What leaves a site, in words for its owner."""
        return "the sums that its plugin computes"

    # The site half.

    @abstractmethod
    def prepare(self, table: Table, min_cell: int) -> tuple[Prepared, int]:
        """What ``answer`` needs of the site's data in every round, and how many rows that uses."""

    @abstractmethod
    def answer(self, prepared: Prepared, request: Json) -> Mapping[str, ArrayLike]:
        """This site's terms of the sums."""

    # The server half.

    @abstractmethod
    def start(self) -> Step:
        """The first round."""

    @abstractmethod
    def advance(self, step: Step, sums: Sums) -> Step | Result:
        """The next round or the result, given the sums of the answers to ``step``. Raises ``AnalysisError``."""

    def rows(self, document: Json) -> list[Json]:
        """The result as the rows of a table."""
        return [{"name": name, "value": value} for name, value in _leaves(document, "")]

    def result(self, document: Json, warnings: Iterable[str] = (), small_cells: Json | None = None) -> Result:
        """A result with the keys that every type has."""
        warnings = [*warnings, *self._options.warnings]
        return Result({"type": self.type, **document, "small_cells": small_cells, "warnings": warnings})


def _leaves(value: Any, path: str) -> Iterable[tuple[str, Any]]:
    if not isinstance(value, dict | list):
        yield path, value
        return
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield from _leaves(item, f"{path}.{key}" if path else str(key))

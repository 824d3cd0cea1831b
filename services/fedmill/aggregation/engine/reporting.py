"""Measurements become part of the round's record. None of them can fail the round."""

import json
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from fedmill.aggregation.method.measurements import Evidence, Measurement

MAX_PLUGIN_BYTES = 4 << 20
MAX_ERROR_LENGTH = 500

T = TypeVar("T")


class Lazy(Mapping[str, T]):
    """A mapping that reads a value each time that it is asked for, and keeps none."""

    def __init__(self, names: Sequence[str], read: Callable[[str], T]) -> None:
        self._names, self._read = dict.fromkeys(names), read

    def __getitem__(self, name: str) -> T:
        if name not in self._names:
            raise KeyError(name)
        return self._read(name)

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


def report(measurements: Sequence[Measurement], evidence: Evidence, record: dict[str, Any]) -> None:
    """Adds each measurement's figures to ``record``, or what went wrong to its ``errors``."""
    errors = {}
    for measurement in measurements:
        try:
            with np.errstate(all="ignore"):
                figures = to_json(measurement.measure(evidence))
            if not isinstance(figures, dict):
                raise TypeError("a measurement must return a mapping from names to figures")
            if taken := sorted(figures.keys() & {*record, "errors", "epsilon"}):
                raise ValueError(f"the round already has a figure named {taken[0]!r}")
            if len(json.dumps(figures)) > MAX_PLUGIN_BYTES + 200 * len(evidence.deltas):
                raise ValueError(f"its figures take more than {MAX_PLUGIN_BYTES} bytes")
        except Exception as error:  # noqa: BLE001
            errors[measurement.type] = to_json(f"{type(error).__name__}: {error}"[:MAX_ERROR_LENGTH])
        else:
            record.update(figures)
    if errors:
        record["errors"] = errors


def to_json(value: Any) -> Any:
    """Plain JSON that any database takes: NaN and infinity become null, and text is printable."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, str):
        return value if value.isprintable() else repr(value)[1:-1]
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, Mapping):
        return {to_json(str(key)): to_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [to_json(item) for item in value]
    raise TypeError(f"a {type(value).__name__} is not a number, a text, a list or a mapping")

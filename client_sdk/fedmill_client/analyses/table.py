"""A site's data as an analysis reads it: columns of numbers or of categories, with gaps."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from fedmill_client.data.declared import FieldType
from fedmill_client.errors import DataError

Kind = Literal["float", "integer", "date", "bool", "category"]
Floats = NDArray[np.float64]
Integers = NDArray[np.intp]
Mask = NDArray[np.bool_]
Rows = slice | Integers

LARGEST = 1e30
"""The largest size of a value, which leaves room for sums in the ring of a secure round."""


@dataclass(frozen=True)
class Field:
    """A declared field that an analysis can read. Only a bool and a field with categories have ``levels``."""

    name: str
    kind: Kind
    dtype: str
    categories: tuple[Any, ...] = ()

    @cached_property
    def levels(self) -> tuple[str, ...]:
        return ("false", "true") if self.kind == "bool" else tuple(map(str, self.categories))


def field_of(name: str, declared: FieldType) -> Field | None:
    """None for free text, complex numbers and arrays."""
    dtype = declared.dtype
    if len(declared.shape) != 1 or dtype.startswith("complex"):
        return None
    if dtype in ("bool", "date"):
        return Field(name, "bool" if dtype == "bool" else "date", dtype)
    if categories := declared.categories:
        return Field(name, "category", dtype, tuple(categories))
    return None if dtype == "string" else Field(name, "float" if declared.is_float else "integer", dtype)


class Column:
    """One field's values. It copies nothing but the codes of categories."""

    def __init__(self, field: Field, values: Any) -> None:
        self.field, self._values, self._mask = field, np.ma.getdata(values), np.ma.getmask(values)
        if self._values.ndim != 1:
            raise DataError(f"field {field.name!r} must have one value a row", field.name)
        if field.kind == "date":
            self._values = self._values.astype("datetime64[D]", copy=False)

    def __len__(self) -> int:
        return len(self._values)

    def present(self) -> Mask:
        """Which rows have a value."""
        present: Mask = np.ones(len(self), bool) & ~self._mask
        if self.field.kind in ("float", "date"):
            present &= ~np.isnan(self._values)
        if self.field.kind == "float":
            with np.errstate(invalid="ignore"):
                self.require(
                    ~present | (np.abs(self.numbers()) <= LARGEST), "finite, and at most 1e30 in size"
                )
        return present

    @cached_property
    def codes(self) -> NDArray[np.int16]:
        """Each row's position among the field's levels; a gap comes after the last."""
        field, present = self.field, self.present()
        codes = np.full(len(self), len(field.levels), np.int16)
        for code, category in enumerate(field.categories or (False, True)):
            codes[present & (self._values == category)] = code
        self.require(~present | (codes < len(field.levels)), "among its categories")
        return codes

    def numbers(self, rows: Rows = slice(None)) -> Floats:
        """The values of rows that have one: days since 1970 for a date, and the position for a category."""
        values = self.codes if self.field.kind == "category" else self._values
        return values[rows].astype(np.float64, copy=False)

    def flags(self, rows: Rows) -> Mask:
        numbers = self.numbers(rows)
        self.require((numbers == 0) | (numbers == 1), "0 or 1")
        return numbers.astype(bool)

    def require(self, holds: Mask, what: str) -> None:
        if not holds.all():
            name = self.field.name
            raise DataError(f"every value of field {name!r} must be {what} for this analysis", name)


class Table:
    """The columns that an analysis names, by their ``Field``. All have the same length."""

    def __init__(self, data: Mapping[str, Any], fields: Mapping[str, Field]) -> None:
        for name in fields:
            if not hasattr(data, "keys") or name not in data:
                raise DataError(f"the data has no field {name!r}", name)
        self._columns = {name: Column(field, data[name]) for name, field in fields.items()}
        self._length = len(next(iter(self._columns.values()), ()))
        for name, column in self._columns.items():
            if len(column) != self._length:
                raise DataError(f"fields {next(iter(fields))!r} and {name!r} differ in length", name)

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, field: Field) -> Column:
        return self._columns[field.name]

    def complete(self, fields: Iterable[Field]) -> Integers:
        """The rows that have a value in each of these fields."""
        present = np.ones(len(self), bool)
        for field in fields:
            present &= self[field].present()
        return np.flatnonzero(present)


def chunks(rows: Integers, size: int) -> Iterator[tuple[slice, Rows]]:
    """Cuts ascending rows into pieces: where each lies in ``rows``, and its rows, as a slice if there is no gap."""
    for start in range(0, len(rows), size):
        piece = rows[start : start + size]
        whole = piece[-1] - piece[0] == len(piece) - 1
        yield slice(start, start + len(piece)), slice(piece[0], piece[-1] + 1) if whole else piece

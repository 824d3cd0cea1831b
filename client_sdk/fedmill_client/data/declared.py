"""The declared type of a site's data: named fields, each with a dtype and a shape."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fedmill_client.errors import DataError
from fedmill_client.wire.dtypes import BY_NAME, DTYPES, FLOATS
from fedmill_client.wire.header import MAX_DIMENSIONS

DTYPE_NAMES = (*BY_NAME, "string", "date")
MAX_CATEGORIES = 1000
LONGEST_CATEGORY = 128
_KEYS = {"dtype", "shape", "nullable", "categories"}

Dimension = int | str | None
"""A fixed size; a name, for a size that is open but the same wherever the name stands; or None, for any."""


@dataclass(frozen=True, slots=True)
class FieldType:
    dtype: str
    shape: tuple[Dimension, ...]
    nullable: bool
    categories: tuple[str | int, ...] | None = None

    @property
    def is_float(self) -> bool:
        return BY_NAME.get(self.dtype) in FLOATS

    @property
    def is_integer(self) -> bool:
        return self.dtype.startswith(("int", "uint"))

    @property
    def numpy_dtype(self) -> np.dtype[Any]:
        others = {"string": "U1", "date": "datetime64[D]"}
        return np.dtype(others[self.dtype]) if self.dtype in others else DTYPES[BY_NAME[self.dtype]]

    def __str__(self) -> str:
        sizes = ", ".join("any" if size is None else str(size) for size in self.shape)
        among = "" if self.categories is None else f" of {', '.join(map(str, self.categories))}"
        return f"{'nullable ' if self.nullable else ''}{self.dtype} [{sizes}]{among}"


DataType = Mapping[str, FieldType]


def parse_type(document: Any) -> DataType:
    """Checks and reads a type as a spec writes it."""
    if not isinstance(document, Mapping) or not document:
        raise DataError("a type must map at least one field's name to its dtype and shape")
    return {name: _parse_field(name, entry) for name, entry in document.items()}


def _parse_field(name: Any, entry: Any) -> FieldType:
    if not isinstance(name, str) or not name.strip() or not name.isprintable():
        raise DataError(f"the name of a field must be printable text, not {name!r}")
    entry = {"dtype": entry} if isinstance(entry, str) else entry
    if not isinstance(entry, Mapping) or not entry.keys() <= _KEYS:
        raise DataError(f"field {name!r} takes the keys dtype, shape, nullable and categories", name)
    if entry.get("dtype") not in DTYPE_NAMES:
        raise DataError(f"the dtype of field {name!r} must be one of {', '.join(DTYPE_NAMES)}", name)
    shape = entry.get("shape", [None])
    if not isinstance(shape, list | tuple) or len(shape) > MAX_DIMENSIONS or not all(map(_is_size, shape)):
        raise DataError(f"the shape of field {name!r} must list sizes, names such as 'n', or nulls", name)
    field = FieldType(entry["dtype"], tuple(shape), bool(entry.get("nullable")))
    if entry.get("categories") is None:
        return field
    return replace(field, categories=_parse_categories(name, field, entry["categories"]))


def _parse_categories(name: str, field: FieldType, given: Any) -> tuple[str | int, ...]:
    def refusal(rule: str) -> DataError:
        return DataError(f"the categories of field {name!r} {rule}", name)

    if field.dtype != "string" and not field.is_integer:
        raise refusal(f"need a string or an integer dtype, not {field.dtype}")
    if not isinstance(given, list | tuple) or not 1 <= len(given) <= MAX_CATEGORIES:
        raise refusal(f"must be a list of 1 to {MAX_CATEGORIES} values, such as [f, m]")
    if field.is_integer:
        limits = np.iinfo(field.numpy_dtype)
        if not all(type(value) is int and limits.min <= value <= limits.max for value in given):
            raise refusal(f"must be whole numbers that fit {field.dtype}")
    else:
        given = [str(value) if type(value) is int else value for value in given]
        if not all(isinstance(value, str) for value in given):
            raise refusal("must be text; put quotes round such values as true, null and 1.5")
        if not all(0 < len(v) <= LONGEST_CATEGORY and v.isprintable() and v == v.strip() for v in given):
            raise refusal(f"must each be 1 to {LONGEST_CATEGORY} printable characters, with no padding")
    if repeated := [value for value, count in Counter(given).items() if count > 1]:
        raise refusal(f"list {repeated[0]!r} twice")
    return tuple(given)


def _is_size(size: Any) -> bool:
    return size is None or (type(size) is int and size >= 0) or (type(size) is str and size.isidentifier())


def check_accepts(wanted: DataType, declared: DataType, who: str) -> None:
    """Refuses unless all data of the ``declared`` type has the ``wanted`` type too."""
    bound: dict[str, object] = {}
    for name, need in wanted.items():
        if name not in declared:
            raise DataError(f"{who} needs field {name!r}, which the run's type does not declare", name)
        have = declared[name]
        # Two open dimensions without a name need not be equal.
        sizes = tuple(object() if size is None else size for size in have.shape)
        is_among = need.categories is None or set(have.categories or [None]) <= set(need.categories)
        is_same = have.dtype == need.dtype and have.nullable <= need.nullable and is_among
        if not is_same or not fits(sizes, need.shape, bound):
            raise DataError(f"{who} needs field {name!r} to be {need}, but the run declares {have}", name)


def fits(sizes: tuple[object, ...], shape: tuple[Dimension, ...], bound: dict[str, object]) -> bool:
    return len(sizes) == len(shape) and all(
        wanted is None or size == (bound.setdefault(wanted, size) if isinstance(wanted, str) else wanted)
        for size, wanted in zip(sizes, shape, strict=True)
    )

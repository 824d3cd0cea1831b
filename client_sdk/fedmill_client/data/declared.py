"""The declared type of a site's data: named fields, each with a dtype and a shape."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedmill_client.errors import DataError
from fedmill_client.wire.dtypes import BY_NAME, FLOATS
from fedmill_client.wire.header import MAX_DIMENSIONS
from fedmill_client.wire.tensors import is_torch, to_numpy

DTYPE_NAMES = (*BY_NAME, "string")

Dimension = int | str | None
"""A fixed size; a name, for a size that is open but the same wherever the name stands; or None, for any."""


@dataclass(frozen=True, slots=True)
class FieldType:
    dtype: str
    shape: tuple[Dimension, ...]
    nullable: bool

    @property
    def is_float(self) -> bool:
        return BY_NAME.get(self.dtype) in FLOATS

    def __str__(self) -> str:
        sizes = ", ".join("any" if size is None else str(size) for size in self.shape)
        return f"{'nullable ' if self.nullable else ''}{self.dtype} [{sizes}]"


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
    if not isinstance(entry, Mapping) or not entry.keys() <= {"dtype", "shape", "nullable"}:
        raise DataError(f"field {name!r} takes the keys dtype, shape and nullable", name)
    if entry.get("dtype") not in DTYPE_NAMES:
        raise DataError(f"the dtype of field {name!r} must be one of {', '.join(DTYPE_NAMES)}", name)
    shape = entry.get("shape", [None])
    if not isinstance(shape, list | tuple) or len(shape) > MAX_DIMENSIONS or not all(map(_is_size, shape)):
        raise DataError(f"the shape of field {name!r} must list sizes, names such as 'n', or nulls", name)
    field = FieldType(entry["dtype"], tuple(shape), bool(entry.get("nullable")))
    if field.nullable and not field.is_float:
        raise DataError(f"field {name!r} cannot be nullable: only a float can hold NaN for a gap", name)
    return field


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
        if have.dtype != need.dtype or have.nullable > need.nullable or not _fits(sizes, need.shape, bound):
            raise DataError(f"{who} needs field {name!r} to be {need}, but the run declares {have}", name)


def _fits(sizes: tuple[object, ...], shape: tuple[Dimension, ...], bound: dict[str, object]) -> bool:
    return len(sizes) == len(shape) and all(
        wanted is None or size == (bound.setdefault(wanted, size) if isinstance(wanted, str) else wanted)
        for size, wanted in zip(sizes, shape, strict=True)
    )


def conform(data: Any, declared: DataType) -> dict[str, NDArray[Any]]:
    """The declared fields of what a backend gave, as arrays, if they have the declared type."""
    if not (hasattr(data, "keys") and hasattr(data, "__getitem__")):
        raise DataError(f"the backend gave a {type(data).__name__}, not a mapping from fields to arrays")
    bound: dict[str, object] = {}
    arrays = {}
    for name, field in declared.items():
        if name not in data:
            raise DataError(f"the data has no field {name!r}", name)
        array = _as_array(name, data[name])
        # A structured dtype's own name is "void", so the names of its members stay on the site.
        dtype = "string" if array.dtype.kind in "UT" else array.dtype.name
        if dtype != field.dtype:
            raise DataError(f"field {name!r} is {dtype}, but is declared {field}", name)
        if not _fits(array.shape, field.shape, bound):
            known = "".join(f", with {size} = {bound[size]}" for size in bound if size in field.shape)
            raise DataError(
                f"field {name!r} has shape {list(array.shape)}, but is declared {field}{known}", name
            )
        if field.is_float and not field.nullable and np.isnan(array).any():
            raise DataError(f"field {name!r} has missing values (NaN), and is not declared nullable", name)
        arrays[name] = array
    return arrays


def _as_array(name: str, value: Any) -> NDArray[Any]:
    try:
        array = to_numpy(value if is_torch(value) else np.asarray(value))
    except (TypeError, ValueError) as error:
        raise DataError(f"field {name!r} is not a rectangular array", name) from error
    if array.dtype == object and all(isinstance(item, str) for item in array.flat):
        return array.astype(np.str_)
    return array

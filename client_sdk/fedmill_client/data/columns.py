"""Checks what a reader or a backend gave against the declared type. Errors name rows and fields, never values."""

from datetime import date
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedmill_client.data.declared import DataType, FieldType, fits
from fedmill_client.errors import DataError
from fedmill_client.wire.tensors import is_torch, to_numpy

Columns = dict[str, NDArray[Any]]


def conform(data: Any, declared: DataType) -> Columns:
    """The declared fields as arrays. A gap is NaN in a float and NaT in a date; other nullable fields are masked."""
    if not (hasattr(data, "keys") and hasattr(data, "__getitem__")):
        raise DataError(f"the backend gave a {type(data).__name__}, not a mapping from fields to arrays")
    bound: dict[str, object] = {}
    arrays = {}
    for name, field in declared.items():
        if name not in data:
            raise DataError(f"the data has no field {name!r}", name)
        try:
            values, gaps = _values_and_gaps(data[name])
        except (TypeError, ValueError) as error:
            raise DataError(f"field {name!r} is not a rectangular array", name) from error
        if gaps is not None and not field.nullable:
            raise DataError(f"field {name!r} has missing values, and is not declared nullable", name)
        if not values.size or (gaps is not None and gaps.all()):  # With no value, it has no dtype of its own.
            values = np.zeros(values.shape, field.numpy_dtype)
        values = _of_declared_dtype(name, field, values)
        if not fits(values.shape, field.shape, bound):
            known = "".join(f", with {size} = {bound[size]}" for size in bound if size in field.shape)
            raise DataError(
                f"field {name!r} has shape {list(values.shape)}, but is declared {field}{known}", name
            )
        _check_categories(name, field, values, gaps)
        arrays[name] = _with_gaps(name, field, values, gaps)
    return arrays


def masked(present: NDArray[Any], gaps: NDArray[np.bool_]) -> NDArray[Any]:
    """Spreads the values that are present over the places that are no gaps."""
    values = np.zeros((*gaps.shape, *present.shape[1:]), present.dtype)
    mask = np.ones(values.shape, bool)
    values[~gaps], mask[~gaps] = np.ma.getdata(present), np.ma.getmaskarray(present)
    return np.ma.MaskedArray(values, mask)


def _values_and_gaps(given: Any) -> tuple[NDArray[Any], NDArray[np.bool_] | None]:
    if is_torch(given):
        return to_numpy(given), None
    if hasattr(given, "isna") and given.ndim == 1 and (gaps := np.asarray(given.isna())).any():  # pandas
        given = masked(_plain(np.asarray(given[~gaps])), gaps)
    elif not np.ma.isMaskedArray(given) and (given := np.asarray(given)).dtype == object:
        gaps = np.array([item is None for item in given.flat], bool).reshape(given.shape)
        if gaps.any():
            given = masked(_plain(np.array(given[~gaps].tolist())), gaps)
    values = _plain(to_numpy(np.asarray(given)))
    return values, np.ma.getmaskarray(given) if np.ma.is_masked(given) else None


def _plain(array: NDArray[Any]) -> NDArray[Any]:
    """Python's strings and dates in NumPy's own types."""
    for kind, dtype in ((str, "U"), (date, "datetime64[us]")):
        if array.dtype == object and all(isinstance(item, kind) for item in array.flat):
            return array.astype(dtype)
    return array


def _of_declared_dtype(name: str, field: FieldType, values: NDArray[Any]) -> NDArray[Any]:
    # A structured dtype's own name is "void", so the names of its members stay on the site.
    dtype = {"U": "string", "T": "string", "M": "date"}.get(values.dtype.kind, values.dtype.name)
    if dtype != field.dtype:
        raise DataError(f"field {name!r} is {dtype}, but is declared {field}", name)
    if dtype != "date":
        return values
    days = values.astype(field.numpy_dtype)
    _refuse(name, (days != values) & ~np.isnat(values), "has a time of day, and a date has none")
    return days


def _check_categories(
    name: str, field: FieldType, values: NDArray[Any], gaps: NDArray[np.bool_] | None
) -> None:
    if field.categories is not None:
        known = np.isin(values, np.array(field.categories, values.dtype if field.is_integer else None))
        _refuse(name, ~known if gaps is None else ~(known | gaps), "is not one of its declared categories")


def _with_gaps(
    name: str, field: FieldType, values: NDArray[Any], gaps: NDArray[np.bool_] | None
) -> NDArray[Any]:
    if not field.is_float and field.dtype != "date":
        mask = np.zeros(values.shape, bool) if gaps is None else gaps
        return np.ma.MaskedArray(values, mask) if field.nullable else values
    word = "NaN" if field.is_float else "NaT"
    if not field.nullable and np.isnan(values).any():
        raise DataError(f"field {name!r} has missing values ({word}), and is not declared nullable", name)
    if gaps is not None:
        values = values.copy()
        values[gaps] = np.nan if field.is_float else np.datetime64("NaT", "D")
    return values


def _refuse(name: str, flags: NDArray[np.bool_], fault: str) -> None:
    if flags.any():
        row = np.argwhere(np.atleast_1d(flags))[0][0] + 1
        raise DataError(f"field {name!r} in row {row} {fault}", name)

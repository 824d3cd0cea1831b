"""Turns a CSV file's columns of text into arrays of their declared dtypes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fedmill_client.data.columns import masked
from fedmill_client.data.declared import FieldType
from fedmill_client.errors import DataError

_MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-")
_TRUE, _FALSE = ("true", "yes", "1"), ("false", "no", "0")
_DATE = r"^(\d{4})[-/.](\d\d?)[-/.](\d\d?)([ t]00:00(:00([.,]0+)?)?z?)?$"
_GROUPING = " \u00a0\u202f'\u2019"


@dataclass(frozen=True)
class Column:
    name: str
    field: FieldType
    cells: pa.ChunkedArray
    lines: Sequence[int]

    def first_line(self, flags: Any) -> int | None:
        """The line of the first cell whose flag is set. A missing cell's flag is null."""
        index = pc.index(flags, True).as_py()
        return None if index < 0 else self.lines[index]

    def refuse(self, flags: Any, fault: str) -> None:
        if line := self.first_line(flags):
            raise DataError(f"field {self.name!r} on line {line} {fault}", self.name)


def convert(columns: Sequence[Column], separator: str) -> dict[str, NDArray[Any]]:
    columns = [_tidied(column) for column in columns]
    mark = _decimal_mark([c for c in columns if c.field.dtype not in ("string", "bool", "date")], separator)
    return {column.name: _with_gaps(column, mark) for column in columns}


def _tidied(column: Column) -> Column:
    """Without padding, with null for a missing cell; and, unless it is text, in lower case."""
    cells, field = pc.utf8_trim_whitespace(column.cells), column.field
    if field.dtype != "string":
        cells = pc.replace_substring(pc.ascii_lower(cells), "\u2212", "-")
        missing = pc.is_in(cells, pa.array(_MISSING))
    elif field.categories is not None:
        category = _as_declared(cells, pa.array(field.categories))
        missing = pc.and_(pc.is_null(category), pc.is_in(pc.ascii_lower(cells), pa.array(_MISSING)))
        cells = pc.coalesce(category, cells)
    elif field.nullable:
        missing = pc.equal(cells, "")  # In free text, a word such as NA may be meant.
    else:
        return replace(column, cells=cells)
    if not field.nullable:
        column.refuse(
            missing, "is missing, and the field is not declared nullable; if the line holds notes, remove it"
        )
    return replace(column, cells=pc.if_else(missing, None, cells))


def _as_declared(cells: pa.ChunkedArray, categories: pa.Array) -> pa.ChunkedArray:
    """Each cell's category, or null. Letter case counts only where it tells two categories apart."""

    def folded(text: Any) -> Any:
        return pc.utf8_lower(pc.utf8_normalize(text, "NFKD"))

    if len(pc.unique(folded(categories))) == len(categories):
        return pc.take(categories, pc.index_in(folded(cells), folded(categories)))
    return pc.take(categories, pc.index_in(cells, categories))


def _unreadable(column: Column, mark: str) -> Any:
    """Flags the cells that are not numbers when ``mark`` is the decimal mark."""
    grouping = _GROUPING + ("," if mark == "." else ".")
    whole = rf"(\d+|[1-9]\d{{0,2}}([{grouping}]\d{{3}})+)"
    number = rf"^[+-]?({whole}([{mark}]\d*)?|[{mark}]\d+)(e[+-]?\d+)?$"
    return pc.invert(pc.match_substring_regex(column.cells, number))


def _decimal_mark(columns: Sequence[Column], separator: str) -> str:
    """The one mark under which every number in the file can be read: 1,5 anywhere settles 1.234 as 1234."""
    against = {}
    for mark in ".,":
        for column in columns:
            if line := column.first_line(_unreadable(column, mark)):
                against[mark] = column, line
                break
    if len(against) == 1:
        return "," if "." in against else "."
    for column in columns:
        column.refuse(
            pc.and_(_unreadable(column, "."), _unreadable(column, ",")),
            "is not a finite number such as -12.5; remove units, brackets, notes and signs such as %",
        )
    if against:
        (column, line), (other, other_line) = against["."], against[","]
        raise DataError(
            f"field {column.name!r} on line {line} has a decimal comma, but field {other.name!r} on line "
            f"{other_line} has a decimal point; use one of the two throughout the file",
            column.name,
        )
    # Semicolons come from places where a point may group thousands. Elsewhere a point is a decimal point.
    for column in columns:
        column.refuse(
            pc.match_substring_regex(column.cells, "[.,]" if separator == ";" else ","),
            "has a mark before three digits, which could be decimals or thousands; save the file without "
            "thousands separators, or with another number of decimals than three",
        )
    return "."


def _with_gaps(column: Column, mark: str) -> NDArray[Any]:
    """Converts the cells that are filled, and masks the others."""
    gaps = np.asarray(pc.is_null(column.cells), bool)
    if has_gaps := gaps.any():
        column = replace(column, cells=column.cells.drop_null(), lines=np.array(column.lines)[~gaps].tolist())
    array = _array(column, mark)
    if column.field.categories is not None:
        known = np.array(column.field.categories, array.dtype if column.field.is_integer else None)
        column.refuse(pa.array(~np.isin(array, known)), "is not one of its declared categories")
    return masked(array, gaps) if has_gaps else array


def _dates(column: Column) -> NDArray[Any]:
    """Only with the year first, since 01/02/2024 is two different days."""
    fault = "is not a date such as 2024-03-31; save dates with the year first, and with no time of day"
    column.refuse(pc.invert(pc.match_substring_regex(column.cells, _DATE)), fault)
    year, month, day = (
        np.asarray(pc.replace_substring_regex(column.cells, _DATE, part).cast(pa.int64()))
        for part in (r"\1", r"\2", r"\3")
    )
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    days: NDArray[Any] = months + (day - 1).astype("timedelta64[D]")
    exists = (month >= 1) & (month <= 12) & (days.astype(months.dtype) == months)
    column.refuse(pa.array(~exists), "is no day of the calendar; write the year, the month, then the day")
    return days


def _array(column: Column, mark: str) -> NDArray[Any]:
    cells, name = column.cells, column.field.dtype
    if name == "date":
        return _dates(column)
    if name == "string":
        return np.array(cells.to_pylist(), dtype=np.str_)
    if name == "bool":
        column.refuse(pc.invert(pc.is_in(cells, pa.array(_TRUE + _FALSE))), "is not true or false")
        return np.array(pc.is_in(cells, pa.array(_TRUE)))

    dtype = column.field.numpy_dtype
    cells = pc.replace_substring_regex(cells, rf"^\+|[{_GROUPING}{',' if mark == '.' else '.'}]", "")
    cells = pc.replace_substring(cells, ",", ".")
    if column.field.is_float:
        with np.errstate(over="ignore"):
            array = np.asarray(cells.cast(pa.float64())).astype(dtype)
        column.refuse(pa.array(np.isinf(array)), f"is beyond the range of {name}")
        return array

    # A spreadsheet that writes an integer with an exponent has dropped digits, so that is refused too.
    column.refuse(pc.match_substring_regex(cells, r"e|\.0*[1-9]"), "is not a whole number written in full")
    # Python refuses to read thousands of digits, and 21 are beyond every range already.
    cells = pc.replace_substring_regex(cells, r"^(-?)0*(\d{0,21}).*", r"\10\2")
    numbers = [int(cell) for cell in cells.to_pylist()]
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    column.refuse(
        pa.array([not low <= number <= high for number in numbers], pa.bool_()),
        f"is beyond the range of {name}",
    )
    return np.array(numbers, dtype)

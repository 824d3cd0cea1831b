"""Turns a CSV file's columns of text into arrays of their declared dtypes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fedmill_client.data.declared import FieldType
from fedmill_client.errors import DataError
from fedmill_client.wire.dtypes import BY_NAME, DTYPES

_MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-")
_TRUE, _FALSE = ("true", "yes", "1"), ("false", "no", "0")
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
    mark = _decimal_mark([c for c in columns if c.field.dtype not in ("string", "bool")], separator)
    return {column.name: _array(column, mark) for column in columns}


def _tidied(column: Column) -> Column:
    """Without padding; and, unless it is text, in lower case and with null for a missing cell."""
    cells = pc.utf8_trim_whitespace(column.cells)
    if column.field.dtype != "string":
        cells = pc.replace_substring(pc.ascii_lower(cells), "\u2212", "-")
        missing = pc.is_in(cells, pa.array(_MISSING))
        if not column.field.nullable:
            column.refuse(
                missing,
                "is missing, and only a float declared nullable may be; if the line holds notes, remove it",
            )
        cells = pc.if_else(missing, None, cells)
    return replace(column, cells=cells)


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


def _array(column: Column, mark: str) -> NDArray[Any]:
    cells, name = column.cells, column.field.dtype
    if name == "string":
        return np.array(cells.to_pylist(), dtype=np.str_)
    if name == "bool":
        column.refuse(pc.invert(pc.is_in(cells, pa.array(_TRUE + _FALSE))), "is not true or false")
        return np.array(pc.is_in(cells, pa.array(_TRUE)))

    dtype = DTYPES[BY_NAME[name]]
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
        pa.array([not low <= number <= high for number in numbers]), f"is beyond the range of {name}"
    )
    return np.array(numbers, dtype)

"""Finds the table in a CSV file as a spreadsheet saves it. Errors name lines and fields, never cells."""

import csv
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fedmill_client.data.csv_cells import Column, convert
from fedmill_client.data.declared import DataType
from fedmill_client.errors import DataError

SEPARATORS = ",;\t|"
HEADER_WITHIN_LINES = 100
BATCH_CELLS = 1 << 16
_TOTALS = frozenset(("total", "totals", "grand total", "sum", "average", "mean"))


@dataclass(frozen=True)
class _Header:
    separator: str
    line: int
    cells: list[str]
    matched: int

    def is_repeated_by(self, cells: list[str]) -> bool:
        """Files that were joined end to end repeat the header, perhaps with its byte-order mark."""
        return cells[1:] == self.cells[1:] and cells[0].lstrip("\ufeff") == self.cells[0]


def read(path: Path, declared: DataType, *, may_be_empty: bool = False) -> dict[str, NDArray[Any]]:
    """The column of each declared field, in its declared dtype."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            header = _find_header(list(islice(file, HEADER_WITHIN_LINES)), declared)
            positions = {name: _position(name, header) for name in declared}
            file.seek(0)
            rows = _rows(file, header)
            lines: list[int] = []
            chunks: dict[str, list[pa.Array]] = {name: [] for name in declared}
            while batch := list(islice(rows, max(256, BATCH_CELLS // len(header.cells)))):
                lines += (line for line, _ in batch)
                for name, position in positions.items():
                    chunks[name].append(pa.array([cells[position] for _, cells in batch], pa.string()))
    except UnicodeDecodeError as error:
        raise DataError("the file is not UTF-8 text; save it as 'CSV UTF-8'") from error
    if not lines and may_be_empty:
        return {name: np.zeros(0, field.numpy_dtype) for name, field in declared.items()}
    if not lines:
        raise DataError(f"the file has no rows below its header on line {header.line}")
    columns = [Column(name, declared[name], pa.chunked_array(chunks[name]), lines) for name in declared]
    return convert(columns, header.separator)


def _folded(name: str) -> str:
    return re.sub(r"[\s_\ufeff]+", " ", unicodedata.normalize("NFKC", name).casefold()).strip()


def _find_header(lines: list[str], declared: DataType) -> _Header:
    """The row, under any separator, that names the most fields.

    Only a row fuller than all above it is considered. That passes over titles and notes, and keeps a
    coordinator from searching the data by declaring its guesses as fields.
    """
    wanted = {_folded(name) for name in declared}
    candidates = []
    for separator in SEPARATORS:
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        fullest = 0
        try:
            for cells in reader:
                filled = sum(bool(cell.strip()) for cell in cells)
                if filled > fullest:
                    fullest = filled
                    matched = len(wanted.intersection(map(_folded, cells)))
                    candidates.append(_Header(separator, reader.line_num, cells, matched))
        except csv.Error:
            # Under the wrong separator a wide row is one enormous cell.
            continue
    if not candidates:
        raise DataError("the file has no rows")
    best = max(candidates, key=lambda header: header.matched)
    if not best.matched:
        first = next(iter(declared))
        raise DataError(
            f"no header names field {first!r} or any other; start the file with a row of the fields' names, "
            "separated by commas, semicolons, tabs or bars",
            first,
        )
    return best


def _position(name: str, header: _Header) -> int:
    exact = [index for index, cell in enumerate(header.cells) if cell.strip() == name]
    found = exact or [index for index, cell in enumerate(header.cells) if _folded(cell) == _folded(name)]
    if len(found) != 1:
        count = f"{len(found)} columns" if found else "no column"
        raise DataError(f"the header on line {header.line} has {count} named {name!r}", name)
    return found[0]


def _rows(file: TextIO, header: _Header) -> Iterator[tuple[int, list[str]]]:
    """The rows of data, each with the line on which it starts."""
    body = islice(file, header.line, None)
    reader = csv.reader(body, delimiter=header.separator, skipinitialspace=True, strict=True)
    width = max(index for index, cell in enumerate(header.cells, 1) if cell.strip())
    line, last_row, first_total = header.line + 1, 0, None
    try:
        for cells in reader:
            first = next(filter(str.strip, cells), None)
            if first is not None and not header.is_repeated_by(cells):
                if len(cells) < width or any(map(str.strip, cells[width:])):
                    raise DataError(
                        f"line {line} has {len(cells)} cells and the header names {width}; remove notes from "
                        f"the table, and put quotes round a cell that holds {header.separator!r}"
                    )
                if first_total is None and first.lower().strip(" :") in _TOTALS:
                    first_total = line
                last_row = line
                yield line, cells
            line = header.line + reader.line_num + 1
    except csv.Error as error:
        raise DataError(f"line {line} has a stray or unclosed quotation mark, or an enormous cell") from error
    # Where other rows start with such a word too, it is an ordinary value.
    if first_total == last_row:
        raise DataError(f"line {last_row} seems to sum up the rows above it; remove it, or move it up if not")

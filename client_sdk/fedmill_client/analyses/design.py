"""The design matrix of a regression, built a chunk of rows at a time."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fedmill_client.analyses.table import Field, Floats, Integers, Rows, Table, chunks

_CHUNK_VALUES = 1 << 19


class Term(NamedTuple):
    """One column of the matrix: a field's numbers, or whether it has the category at position ``level``."""

    name: str
    field: Field
    level: int | None = None


def terms_of(predictors: Sequence[Field]) -> list[Term]:
    """A field's first category is the reference, and has no term."""
    terms = []
    for field in predictors:
        if field.kind == "category":
            terms += [Term(f"{field.name}[{level}]", field, i) for i, level in enumerate(field.levels) if i]
        else:
            terms.append(Term(field.name, field))
    return terms


class Design:
    """A site's terms over its complete ``rows``. A block has one line for each term."""

    def __init__(self, table: Table, terms: Sequence[Term], rows: Integers) -> None:
        self.rows, self._table, self._terms = rows, table, terms
        self.chunk_rows = max(1024, _CHUNK_VALUES // len(terms))

    def block(self, rows: Rows, center: Floats) -> Floats:
        """The terms of these rows, less their ``center``."""
        size = rows.stop - rows.start if isinstance(rows, slice) else len(rows)
        block = np.empty((len(self._terms), size))
        for line, term, origin in zip(block, self._terms, center, strict=True):
            column = self._table[term.field]
            values = column.numbers(rows) if term.level is None else column.codes[rows] == term.level
            np.subtract(values, origin, out=line)
        return block

    def blocks(self, center: Floats) -> Iterator[tuple[slice, Floats]]:
        """Every complete row, in chunks, each with its place among them."""
        for place, rows in chunks(self.rows, self.chunk_rows):
            yield place, self.block(rows, center)

    def predict(self, center: Floats, coefficients: Floats) -> Floats:
        predicted = np.empty(len(self.rows))
        for place, block in self.blocks(center):
            predicted[place] = coefficients @ block
        return predicted

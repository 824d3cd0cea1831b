"""The site half of ``statistics``: each field's values by group, as far as the site's ``min_cell`` lets them count."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fedmill_client.analyses import small_cells
from fedmill_client.analyses.table import Field, Floats, Table


class Values(NamedTuple):
    """A numeric field in one group, sorted."""

    exact: Floats
    blocked: Floats
    """What is counted on a grid."""
    missing: int


class Cohort:
    """The last group has the rows with no value of ``by``. One field at a time is copied, and none is kept."""

    def __init__(self, table: Table, by: Field | None, min_cell: int) -> None:
        self.min_cell, self._table = min_cell, table
        codes = table[by].codes if by else np.zeros(len(table), np.int16)
        keep = small_cells.kept(codes, min_cell)
        self.groups = [
            np.flatnonzero(keep & (codes == code)) for code in range(len(by.levels) + 1 if by else 1)
        ]

    def withheld(self, counted: int) -> int:
        return small_cells.rounded_up(len(self._table) - counted, self.min_cell)

    def tabulate(self, field: Field) -> NDArray[np.intp]:
        """Groups × (levels, missing)."""
        groups = (self._table[field].codes[rows] for rows in self.groups)
        kept = (codes[small_cells.kept(codes, self.min_cell)] for codes in groups)
        return np.array([np.bincount(codes, minlength=len(field.levels) + 1) for codes in kept])

    def values(self, field: Field) -> list[Values]:
        column = self._table[field]
        present, groups = column.present(), []
        for rows in self.groups:
            ordered = column.numbers(rows[present[rows]])
            ordered.sort()
            groups.append(self._screened(ordered, len(rows) - len(ordered)))
        return groups

    def _screened(self, ordered: Floats, missing: int) -> Values:
        if self.min_cell < 2:
            return Values(ordered, ordered, missing)
        # A count, a sum and a sum of squares give away the counts of up to three values, so each is a cell.
        distinct = np.cumsum(np.diff(ordered, prepend=-np.inf) > 0)
        cells = distinct if distinct.max(initial=0) <= 3 else np.ones_like(distinct)
        keep = small_cells.kept(np.append(cells, np.zeros(missing, np.intp)), self.min_cell)
        exact = ordered[keep[: len(ordered)]]
        return Values(exact, small_cells.in_blocks(exact, self.min_cell), int(keep[len(ordered) :].sum()))

"""The bins of boosted trees: the server chooses their edges from a sketch, and a site sorts its rows into them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedmill_client.analyses.sketch import Sketch
from fedmill_client.analyses.table import Field, Floats, Integers, Table
from fedmill_client.analyses.trees import Tree

MOST_WINDOWS = 1025
_FEW_ROWS = 1024
_CANDIDATES_A_BIN = 8


def windows(sketch: Sketch, bins: int) -> list[tuple[float, float]]:
    """The cells to divide before each edge is known to a fiftieth of a bin, or exactly if there are few rows."""
    if len(sketch.cells) <= bins or sketch.size <= _FEW_ROWS:
        return sketch.windows([end - 1 for end in sketch.ends], 1)
    ranks = [sketch.ends[index] - 1 for index in _thinned(sketch, range(len(sketch.cells)), bins)]
    return sketch.windows(ranks, max(1, sketch.size / bins / 50))


def edges(sketch: Sketch, bins: int) -> list[float]:
    """Where each bin but the first begins. If there are few enough values, each has its own.

    With few rows, moving an edge by one row can move a model's score by some hundredths. There the values are
    thinned in the same two stages as in XGBoost, which gives its edges.
    """
    cells, chosen = sketch.cells, list(range(len(sketch.cells)))
    if sketch.size <= _FEW_ROWS:
        chosen = _thinned(sketch, chosen, bins * _CANDIDATES_A_BIN - 1)
    found = [cells[index].low for index in _thinned(sketch, chosen, bins)[1:bins]]
    if found and found[-1] == cells[-1].low:
        # The model is part of the result, which holds no maximum.
        middle = float(np.float32((cells[-2].high + cells[-1].low) / 2))
        found[-1] = middle if middle > cells[-2].high else found[-1]
    return found


def _thinned(sketch: Sketch, chosen: Sequence[int], steps: int) -> list[int]:
    """The first and last of these cells, and those nearest to even steps through the values between the two."""
    if len(chosen) <= steps + 1:
        return list(chosen)
    ends = np.array(sketch.ends)[list(chosen)]
    starts = ends - [sketch.cells[index].size for index in chosen]
    ranks = ends[0] + np.arange(1, steps) * (starts[-1] - ends[0]) / steps
    nearest = np.searchsorted((ends[:-1] + starts[1:]) / 2, ranks, "right").clip(min=1)
    return sorted({chosen[0], *(chosen[place] for place in nearest), chosen[-1]})


class Binned:
    """A site's rows that have an outcome. It keeps a byte a value, and each row's score under the finished trees."""

    def __init__(self, table: Table, features: Sequence[Field], rows: Integers, outcome: Floats) -> None:
        self.outcome, self.dropped = outcome, len(table) - len(rows)
        self._table, self._features, self._rows = table, features, rows
        self._cuts: object = None
        self._trees: list[Tree] = []
        self._scores = np.zeros(len(rows))
        self.codes: list[NDArray[Any]] = []

    def values(self, feature: Field) -> Floats:
        """In float64, with NaN for a gap."""
        column = self._table[feature]
        return np.where(column.present()[self._rows], column.numbers(self._rows), np.nan)

    def sort_into(self, cuts: Sequence[Sequence[float] | None]) -> None:
        if cuts == self._cuts:
            return
        self._cuts, self._trees, self._scores, self.codes = None, [], np.zeros(len(self._rows)), []
        for feature, bounds in zip(self._features, cuts, strict=True):
            if bounds is None:
                self.codes.append(self._table[feature].codes[self._rows])
                continue
            # XGBoost compares in float32. NaN sorts after infinity, which gives gaps the last code.
            values, ends = self.values(feature).astype(np.float32), np.array([*bounds, np.inf], np.float32)
            self.codes.append(np.searchsorted(ends, values, "right").astype(np.min_scalar_type(len(ends))))
        self._cuts = cuts

    def scores(self, trees: list[Tree]) -> Floats:
        if trees[: len(self._trees)] != self._trees:
            self._trees, self._scores = [], np.zeros(len(self._rows))
        for tree in trees[len(self._trees) :]:
            for node, rows in self.leaves(tree).items():
                self._scores[rows] += tree[node][0]
            self._trees.append(tree)
        return self._scores

    def leaves(self, tree: Tree) -> dict[int, Integers]:
        """The rows of each leaf."""
        assert isinstance(self._cuts, list)
        rows = {0: np.arange(len(self._rows))}
        for place, node in enumerate(tree):
            if len(node) == 1:
                continue
            feature, rule, gaps_left, left = node
            bounds = self._cuts[feature]
            goes_right = np.zeros(bin_count(self._features[feature], bounds) + 1, bool)
            goes_right[rule if bounds is None else slice(rule, None)] = True
            goes_right[-1] = not gaps_left
            members = rows.pop(place)
            right = goes_right[self.codes[feature][members]]
            rows[left], rows[left + 1] = members[~right], members[right]
        return rows


def bin_count(feature: Field, cuts: Sequence[float] | None) -> int:
    return len(feature.levels) if cuts is None else len(cuts) + 1

"""How a site keeps counts under its ``min_cell`` from leaving, alone or as the difference of two that do."""

from collections.abc import Mapping
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedmill_client.analyses.table import Floats, Mask
from fedmill_client.errors import PolicyError


def refusal(key: str, why: str) -> PolicyError:
    return PolicyError(f"the site's policy key {key} refuses this: {why}", key)


def rounded_up(count: int, min_cell: int) -> int:
    """A count that may leave in the place of this one."""
    return min_cell if 0 < count < min_cell else count


def kept(cells: NDArray[np.integer[Any]], min_cell: int) -> Mask:
    """Which rows stay, given each row's cell, so that no cell is small and neither is the number withheld.

    The rows of small cells are withheld. If they are too few to hide among, the largest cell gives some more.
    Those are taken at even steps through its rows, so the same data always gives the same choice.
    """
    if min_cell < 2:
        return np.ones(len(cells), bool)
    counts = np.bincount(cells)
    keep: Mask = counts[cells] >= min_cell
    short = -int((~keep).sum()) % min_cell
    if short and keep.any():
        donors = np.flatnonzero(cells == counts.argmax())
        if len(donors) - short >= min_cell:
            donors = donors[(2 * np.arange(short) + 1) * len(donors) // (2 * short)]
        keep[donors] = False
    return keep


def in_blocks(ordered: Floats, min_cell: int) -> Floats:
    """Replaces each ``min_cell`` consecutive sorted values by their median; the last block takes the remainder.

    This is univariate microaggregation. Any interval then holds whole blocks, so no choice of grids, over any
    number of rounds, yields a small count. Fewer than ``min_cell`` values cross any one edge.
    """
    if min_cell < 2 or (np.unique(ordered, return_counts=True)[1] >= min_cell).all():
        return ordered
    starts = np.arange(max(1, len(ordered) // min_cell)) * min_cell
    sizes = np.diff(starts, append=len(ordered))
    return np.repeat(ordered[starts + sizes // 2], sizes)


def check_tables(codes: Mapping[str, NDArray[Any]], min_cell: int) -> None:
    """Refuses if the table of any one of these fields, or of any two, has a small cell."""
    for first, second in sorted(combinations_with_replacement(codes, 2), key=lambda pair: pair[0] != pair[1]):
        counts = np.bincount(codes[first].astype(np.intp) * (int(codes[second].max()) + 1) + codes[second])
        if ((counts > 0) & (counts < min_cell)).any():
            table = repr(first) if first == second else f"{first!r} by {second!r}"
            raise refusal("min_cell", f"the sums would show a count under {min_cell} in the table of {table}")

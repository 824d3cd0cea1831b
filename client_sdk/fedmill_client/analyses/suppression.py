"""Chooses which counts of a result to blank, so that subtraction recovers no small one.

A field's table, with all its margins, is a flow network: each count is an edge, and each sum is a node at which
what comes in goes out (Cox, "Network models for complementary cell suppression", 1995). A blank is safe if it lies
on a cycle of blanks round which one row can be moved, leaving each at 1 or more, since a second table then fits all
that is shown. Each small count gets the cheapest such cycle. Zeros are shown,
unless some count has no cycle. Then the secret groups are wholly blank or, if that is not enough, the whole table.

A group's number of rows is the same for every field, so the groups whose size is secret are chosen once. Every
field's table must then let a row move between them.
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedmill_client.analyses.table import Mask

Node = tuple[str, int]


def secret_groups(sizes: Sequence[int], min_cell: int) -> list[int]:
    """The small groups, and one more unless they hide each other. The largest comes first.

    The last of ``sizes`` is that of the rows in no group, which costs nothing to keep secret.
    """
    secret = [group for group, size in enumerate(sizes) if 0 < size < min_cell]
    others = [group for group, size in enumerate(sizes) if size >= min_cell]
    if secret and others and sum(sizes[group] for group in secret) < max(min_cell, len(secret) + 1):
        secret.append(min(others, key=lambda group: (group != len(sizes) - 1, sizes[group])))
    return sorted(secret, key=lambda group: -sizes[group])


def with_margins(table: NDArray[Any]) -> NDArray[Any]:
    """From groups × (cells, missing) to (groups, all) × (cells, missing, count)."""
    table = np.column_stack([table, table[:, :-1].sum(axis=1)])
    return np.vstack([table, table.sum(axis=0)])


def blanks(counts: NDArray[Any], min_cell: int, secret: Sequence[int]) -> Mask:
    """Which of the counts of ``with_margins`` to blank. Its last group is that of no group, and is never shown."""
    secret = [group for group in secret if counts[group, -2:].any()]
    for wholly_blank in ((), secret):
        network = _Network(counts, min_cell, wholly_blank)
        moves = [network.allow_move(secret[0], group) for group in secret[1:]]
        if all(
            map(network.protect, [*moves, *(edge for edge in network.edges if 0 < edge.value < min_cell)])
        ):
            hidden = np.zeros(counts.shape, bool)
            for edge in network.edges:
                hidden[edge.place] = edge.hidden
            return hidden
    return np.ones(counts.shape, bool)


@dataclass(eq=False)
class _Edge:
    place: tuple[int, int]
    tail: Node
    head: Node
    value: int
    cost: float
    hidden: bool
    least: int = 1
    """The lowest value that a reader must think possible if it is blank."""
    safe: bool = False


class _Network:
    def __init__(self, counts: NDArray[Any], min_cell: int, wholly_blank: Sequence[int]) -> None:
        self.edges: list[_Edge] = []
        self._at: dict[Node, list[_Edge]] = defaultdict(list)
        everyone, missing, count = len(counts) - 1, counts.shape[1] - 2, counts.shape[1] - 1
        usable, largest = counts > 0, int(counts.max())
        usable[list(wholly_blank)] = True
        for row, column in np.argwhere(usable).tolist():
            if row == everyone:
                tail = ("column", column)
                head = ("column", count) if column < missing else ("rows", 0)
            elif column == count:
                tail, head = ("size", row), ("group", row)
            else:
                tail, head = ("size" if column == missing else "group", row), ("column", column)
            value = int(counts[row, column])
            # A reader misses a margin more than a cell, and a large count more than a small one.
            cost = (8 if column == count else 1) * (3 if row == everyone else 1) + value / largest
            edge = _Edge((row, column), tail, head, value, cost, value < min_cell or row == everyone - 1)
            if row in wholly_blank:
                edge.hidden, edge.least = True, 0
            self.edges.append(self._linked(edge))

    def allow_move(self, source: int, target: int) -> _Edge:
        """An edge that stands for one row leaving a secret group for another."""
        return self._linked(_Edge((0, 0), ("size", source), ("size", target), 1, 0, hidden=True))

    def _linked(self, edge: _Edge) -> _Edge:
        self._at[edge.tail].append(edge)
        self._at[edge.head].append(edge)
        return edge

    def protect(self, edge: _Edge) -> bool:
        """Blanks a cycle through the edge, if there is one."""
        if edge.safe:
            return True
        routes = [self.route(edge.head, edge.tail, edge)]
        if edge.value > edge.least and (routes[0] is None or _cost(routes[0])):
            routes.append(self.route(edge.tail, edge.head, edge))
        cycles = [[edge, *route] for route in routes if route is not None]
        cycle = min(cycles, key=_cost, default=None)
        for member in cycle or ():
            member.safe = member.hidden = True
        return cycle is not None

    def route(self, start: Node, goal: Node, barred: _Edge) -> list[_Edge] | None:
        """The cheapest way to move one row, by Dijkstra's method. Against an edge, it takes one from that count."""
        queue: list[tuple[float, int, Node]] = [(0, 0, start)]
        costs, via = {start: 0.0}, dict[Node, _Edge]()
        while queue and costs.get(goal, math.inf) > queue[0][0]:
            spent, _, node = heapq.heappop(queue)
            for edge in self._at[node] if spent == costs[node] else ():
                other = edge.head if edge.tail == node else edge.tail
                cost = spent if edge.hidden else spent + edge.cost
                usable = edge is not barred and (edge.tail == node or edge.value > edge.least)
                if usable and cost < costs.get(other, math.inf):
                    costs[other], via[other] = cost, edge
                    # Of equal ways, one through a count that still needs a cycle saves a search.
                    heapq.heappush(queue, (cost, len(via) if edge.safe else -len(via), other))
        if goal not in via:
            return None
        route = []
        while goal != start:
            route.append(edge := via[goal])
            goal = edge.tail if edge.head == goal else edge.head
        return route


def _cost(route: list[_Edge]) -> float:
    return sum(edge.cost for edge in route if not edge.hidden)

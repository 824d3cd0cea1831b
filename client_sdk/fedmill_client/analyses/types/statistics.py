"""The cohort table: counts, means, standard deviations, quantiles and histograms, overall and by group.

The round ``count`` gives counts and sums. ``spread`` gives squares about each group's mean, so that an offset
costs no digits. Both also narrow the search for quantiles, which ``narrow`` rounds finish. ``histogram`` comes last,
when the range is known. A line is a group, or the rows in no group, or last, all rows.
"""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fedmill_client.analyses import histograms, quantiles, sketch, suppression
from fedmill_client.analyses.base import Analysis, Json, Result, Step, Sum, Sums
from fedmill_client.analyses.cohort import Cohort, Values
from fedmill_client.analyses.options import Options
from fedmill_client.analyses.sketch import Sketch
from fedmill_client.analyses.summaries import Distribution, Summariser, summary_rows
from fedmill_client.analyses.table import Table

_CELLS_A_FIELD, _CELLS, _QUANTILES = 10_000, 200_000, 20_000


class Statistics(Analysis[Cohort]):
    keys = ("fields", "by", "bins", "quantiles")
    honours_min_cell = True
    max_steps = 40

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self.by = options.optional_field("by", ("category", "bool"))
        usable = [
            name for name in options.usable() if not self.by or name != self.by.name
        ] or options.usable()
        self.fields = options.fields("fields", ("float", "integer", "date", "bool", "category"), usable)
        self.bins = options.whole("bins", 10, 2, 1000)
        self.quantiles = options.items("quantiles", [0.25, 0.5, 0.75], 99)
        if not all(type(p) is float and 0 < p < 1 for p in self.quantiles):
            raise options.error("quantiles", "must lie between 0 and 1; no result has a minimum or a maximum")
        self._numeric = [field for field in self.fields if not field.levels]
        self._groups = len(self.by.levels) + 1 if self.by else 1
        self._lines = [*range(self._groups - 1), self._groups]
        cells = [self._groups * (len(field.levels) or self.bins) for field in self.fields]
        searches = len(self._numeric) * len(self._lines) * (len(self.quantiles) + 2)
        if max(cells) > _CELLS_A_FIELD or sum(cells) > _CELLS or searches > _QUANTILES:
            raise options.error(
                "fields", "make too large a table; use fewer fields, groups, bins or quantiles"
            )

    def describe(self) -> str:
        each = f" in each group of {self.by.name}" if self.by else ""
        return f"each field's counts, sum and sum of squares{each}, and counts between cuts that the coordinator picks"

    def grid(self, request: Json) -> int:
        return self.bins

    def layout(self, request: Json) -> dict[str, Sum]:
        fields, step = len(self._numeric), request["step"]
        searched = [tuple(window[:2]) for window in request.get("windows", ())]
        layout = {"windows": sketch.layout(searched, request.get("cuts", 0), 6 * (len(self.quantiles) + 2))}
        if step == "count":
            cells = sum(len(field.levels) + 1 if field.levels else 2 for field in self.fields)
            layout["sizes"] = Sum("int64", (self._groups,))
            layout["counts"] = Sum("int64", (self._groups, cells))
            layout["notes"] = Sum("int64", (len(self.fields), 3))
        if step in ("count", "spread"):
            layout["moments"] = Sum("float64", (fields, self._groups, 2))
        if step == "histogram":
            layout["bins"] = Sum("int64", (fields, self._groups, self.bins))
            layout["outside"] = Sum("int64", (fields, 2, histograms.RUNGS))
            layout["discrete"] = Sum("int64", (fields,))
        return {name: array for name, array in layout.items() if all(array.shape)}

    # The site half.

    def prepare(self, table: Table, min_cell: int) -> tuple[Cohort, int]:
        table.complete(self.fields)
        cohort = Cohort(table, self.by, min_cell)
        return cohort, sum(map(len, cohort.groups))

    def answer(self, prepared: Cohort, request: Json) -> Mapping[str, ArrayLike]:
        sums = {name: np.zeros(shape, dtype) for name, (dtype, shape) in self.layout(request).items()}
        step, windows, tables = request["step"], defaultdict(list), {}
        for place, (index, line, *window) in enumerate(request.get("windows", ())):
            windows[index].append((place, line, window))
        for index, field in enumerate(self._numeric):
            if step == "narrow" and index not in windows:
                continue
            groups = prepared.values(field)
            for place, line, window in windows[index]:
                cuts = sketch.cuts(window, request["cuts"], sketch.grain_of(field))
                members = groups if line == self._groups else [groups[line]]
                sums["windows"][place] = sum(sketch.count_at(group.blocked, cuts) for group in members)
            if step == "count":
                tables[field] = np.array([(len(group.exact), group.missing) for group in groups])
                sums["moments"][index] = [(group.exact.sum(), np.abs(group.exact).sum()) for group in groups]
                sums["notes"][self.fields.index(field), 1:] = _notes(groups, prepared.min_cell)
            if step == "spread":
                for line, (group, (center, scale)) in enumerate(
                    zip(groups, request["frames"][index], strict=True)
                ):
                    offsets = (group.exact - center) / scale
                    sums["moments"][index, line] = offsets.sum(), np.square(offsets).sum()
            if step == "histogram":
                edges = request["edges"][index]
                sums["bins"][index] = [histograms.tally(group.blocked, edges) for group in groups]
                sums["outside"][index] = sum(histograms.outside(group.blocked, edges) for group in groups)
                exact = np.concatenate([group.exact for group in groups])
                sums["discrete"][index] = len(exact) * histograms.is_discrete(exact, edges)
        if step == "count":
            counts = [prepared.tabulate(field) if field.levels else tables[field] for field in self.fields]
            sums["counts"], sums["sizes"] = (
                np.hstack(counts),
                np.array([len(rows) for rows in prepared.groups]),
            )
            sums["notes"][:, 0] = [prepared.withheld(int(table.sum())) for table in counts]
        return sums

    # The server half.

    def start(self) -> Step:
        windows = [
            [index, line, *sketch.EVERYTHING] for index in range(len(self._numeric)) for line in self._lines
        ]
        return Step({"step": "count", "windows": windows, "cuts": sketch.MOST_CUTS})

    def advance(self, step: Step, sums: Sums) -> Step | Result:
        request, state = step.request, {**step.state, "steps": step.state.get("steps", 0) + 1}
        if request["step"] == "count":
            state |= self._after_count(sums)
        if request["step"] == "spread":
            state |= self._after_spread(request, state, sums)
        if request["step"] == "histogram" or not self._numeric:
            return self._finish(request, state, sums)
        sketches = self._refined(request, state, sums)
        state["sketches"] = [[lines.cells for lines in field] for field in sketches]
        windows = [
            [index, line, *window]
            for index, field in enumerate(sketches)
            for line in self._lines
            for window in field[line].windows(self._ranks(field[line], line, unsettled=True))
        ]
        search = {"windows": windows, "cuts": sketch.cuts_for(len(windows))}
        if request["step"] == "count":
            sizes = self._sizes(state)[:, :-1, None]
            frames = sums["moments"] / np.maximum(sizes, 1)
            frames[..., 1][frames[..., 1] == 0] = 1
            return Step({"step": "spread", "frames": frames.tolist(), **search}, state)
        if windows and state["steps"] < self.max_steps - 1:
            return Step({"step": "narrow", **search}, state)
        edges = [self._edges(field[-1], whole) for field, whole in zip(sketches, state["whole"], strict=True)]
        return Step({"step": "histogram", "edges": edges}, state)

    def _after_count(self, sums: Sums) -> Json:
        ends = np.cumsum([len(field.levels) + 1 if field.levels else 2 for field in self.fields])
        state: Json = {
            "tables": [table.tolist() for table in np.hsplit(sums["counts"], ends[:-1])],
            "secret": suppression.secret_groups(sums["sizes"].tolist(), self.min_cell),
            "changes": sums["notes"][:, :2].tolist(),
            "whole": [not sums["notes"][self.fields.index(field), 2] for field in self._numeric],
        }
        state["sketches"] = [
            [[(*sketch.EVERYTHING, size * (line in self._lines))] for line, size in enumerate(sizes)]
            for sizes in self._sizes(state).tolist()
        ]
        return state

    def _sizes(self, state: Json) -> Any:
        """Numeric fields × lines."""
        tables = [
            table for field, table in zip(self.fields, state["tables"], strict=True) if not field.levels
        ]
        sizes = np.array(tables, np.int64).reshape(-1, self._groups, 2)[..., 0]
        return np.column_stack([sizes, sizes.sum(axis=1)])

    def _after_spread(self, request: Json, state: Json, sums: Sums) -> Json:
        """Corrects each group's mean and squares for its centre's error, then pools the groups."""
        sizes = self._sizes(state)
        centers, scales = np.moveaxis(np.array(request["frames"], float), 2, 0)
        shifts = sums["moments"][..., 0] * scales / np.maximum(sizes[:, :-1], 1)
        squares = np.maximum(sums["moments"][..., 1] * scales**2 - sizes[:, :-1] * shifts**2, 0)
        origins = np.take_along_axis(centers, sizes[:, :-1].argmax(axis=1)[:, None], axis=1)
        offsets = centers - origins + shifts
        overall = (sizes[:, :-1] * offsets).sum(axis=1, keepdims=True) / np.maximum(sizes[:, -1:], 1)
        pooled = (squares + sizes[:, :-1] * (offsets - overall) ** 2).sum(axis=1)
        means = np.hstack([centers + shifts, origins + overall])
        deviations = np.sqrt(np.column_stack([squares, pooled]) / np.maximum(sizes - 1, 1))
        deviations[deviations < 1e-21 * np.abs(means)] = 0  # What rounding leaves of a constant.
        return {"means": means.tolist(), "deviations": deviations.tolist()}

    def _refined(self, request: Json, state: Json, sums: Sums) -> list[list[Sketch]]:
        counts: dict[tuple[int, int], dict[float, Any]] = defaultdict(dict)
        for (index, line, low, _), tallies in zip(request["windows"], sums.get("windows", ()), strict=True):
            counts[index, line][low] = tallies
        sketches = []
        for index, (field, lines) in enumerate(zip(self._numeric, state["sketches"], strict=True)):
            found = [
                Sketch(cells).refined(counts[index, n], sketch.grain_of(field))
                for n, cells in enumerate(lines)
            ]
            sketches.append([each.around(self._ranks(each, line)) for line, each in enumerate(found)])
        return sketches

    def _ranks(self, found: Sketch, line: int, unsettled: bool = False) -> set[int]:
        """The ranks on which the line's quantiles rest, or only those that are not yet known well enough."""
        if not found.size:
            return set()
        wanted = [p for p in self.quantiles if not quantiles.touches_an_end(found, p)]
        wanted += _span(found) if line == self._groups else []
        wanted = [p for p in wanted if not (unsettled and quantiles.is_settled(found, p))]
        return {rank for p in wanted for rank in quantiles.ranks(found, p)}

    def _edges(self, found: Sketch, whole: bool) -> list[float]:
        low, high = sorted(quantiles.estimate(found, p) for p in _span(found)) if found.size else (0, 0)
        return histograms.even_edges(*((round(low), round(high)) if whole else (low, high)), self.bins, whole)

    def _finish(self, request: Json, state: Json, sums: Sums) -> Result:
        summariser, summaries = Summariser(self.min_cell, state["secret"], self.quantiles), {}
        for field, table in zip(self.fields, map(np.array, state["tables"]), strict=True):
            if field.levels:
                summaries[field.name] = summariser.categorical(field, table)
                continue
            index = self._numeric.index(field)
            sketches = [Sketch(cells) for cells in state["sketches"][index]]
            negative = any(cell.low < 0 for cell in sketches[-1].cells)
            edges = histograms.covering(request["edges"][index], sums["outside"][index], negative)
            means, deviations, whole = (state[key][index] for key in ("means", "deviations", "whole"))
            discrete = 2 * int(sums["discrete"][index]) > sketches[-1].size
            found = Distribution(means, deviations, sketches, edges, whole, discrete)
            summaries[field.name] = summariser.numeric(
                field, np.column_stack([sums["bins"][index], table[:, 1]]), found
            )
        document: Json = {"fields": {name: lines[-1] for name, lines in summaries.items()}}
        if self.by:
            document["by"] = self.by.name
            document["groups"] = {
                level: {"fields": {name: lines[line] for name, lines in summaries.items()}}
                for line, level in enumerate(self.by.levels)
            }
        changes = {
            field.name: {"withheld_at_most": withheld, "moved_at_most": moved}
            for field, (withheld, moved) in zip(self.fields, state["changes"], strict=True)
            if withheld or moved
        }
        warnings = [
            f"under sites' min_cell, {name!r} lacks at most {change['withheld_at_most']} rows, and at most "
            f"{change['moved_at_most']} of its values lie on the wrong side of any one quantile or edge"
            for name, change in changes.items()
        ]
        if rounded := [name for name, lines in summaries.items() if any("rounded_to" in s for s in lines)]:
            warnings.append(
                f"means and deviations of {', '.join(map(repr, rounded))} are rounded, since exact ones would "
                "give a blanked count away; min_cell: 0 blanks and rounds nothing"
            )
        return self.result({**document, "min_cell": self.min_cell}, warnings, changes or None)

    def rows(self, document: Json) -> list[Json]:
        return summary_rows(document)


def _notes(groups: list[Values], min_cell: int) -> tuple[int, bool]:
    """A bound on the values that blocks move across an edge, and whether any value has a fraction."""
    moved = sum(min_cell for group in groups if not np.array_equal(group.exact, group.blocked))
    return moved, any((group.exact != np.floor(group.exact)).any() for group in groups)


def _span(found: Sketch) -> list[float]:
    """The quantiles between which a histogram's bins are even. They keep clear of the two outermost values."""
    margin = min(0.5, max(0.01, 2 / max(1, found.size - 1)))
    return [margin, 1 - margin]

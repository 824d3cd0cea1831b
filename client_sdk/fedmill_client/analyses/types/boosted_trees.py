"""Gradient-boosted trees from summed histograms, as XGBoost's ``hist`` grows them.

``bins`` rounds find each feature's quantiles. Then a ``grow`` round adds one level to a tree: sites send the
gradients and Hessians of its open nodes by feature and bin. A request holds all trees so far, so a site needs
nothing from earlier rounds. Sums of gradients are divided by ``unit``, the mean size of the outcome.
"""

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fedmill_client.analyses import binning, sketch, trees
from fedmill_client.analyses.base import MAX_VALUES, Analysis, AnalysisError, Json, Result, Step, Sum, Sums
from fedmill_client.analyses.binning import Binned, bin_count
from fedmill_client.analyses.options import Options
from fedmill_client.analyses.sketch import Sketch
from fedmill_client.analyses.table import Floats, Table
from fedmill_client.analyses.types.glm import FAMILIES
from fedmill_client.errors import Invalid

_OBJECTIVES = {"binary": ("binomial", "binary:logistic"), "regression": ("gaussian", "reg:squarederror")}
_BIN_STEPS = 12
_MOST_NODES = 1 << 16


class BoostedTrees(Analysis[Binned]):
    keys = ("objective", "outcome", "predictors", "trees", "depth", "lr", "bins")

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self.objective = options.choice("objective", _OBJECTIVES)
        self._binary = self.objective == "binary"
        self.outcome = (
            options.flag_field("outcome") if self._binary else options.field("outcome", ("float", "integer"))
        )
        self.predictors = options.predictors(self.outcome)
        self.trees, self.depth = options.whole("trees", 50, 1, 1000), options.whole("depth", 3, 1, 10)
        self.lr, self.bins = options.number("lr", 0.1, 1e-6, 1), options.whole("bins", 256, 2, 1024)
        self.max_steps = _BIN_STEPS + self.trees * self.depth
        self._numeric = [index for index, field in enumerate(self.predictors) if not field.levels]
        cells = sum((len(field.levels) or self.bins) + 1 for field in self.predictors)
        if cells * max(16, 2**self.depth) > MAX_VALUES:
            raise options.error(
                "depth", "makes too large an answer with these predictors and bins; lower one"
            )
        if self.trees * 2**self.depth > _MOST_NODES:
            raise options.error(
                "trees", f"of depth {self.depth} may be at most {_MOST_NODES // 2**self.depth}"
            )

    def describe(self) -> str:
        return (
            "counts of each predictor between cuts that the coordinator picks, and for each node of each tree the "
            f"sums of the rows' errors and weights in up to {self.bins} bins of each predictor"
        )

    def grid(self, request: Json) -> int:
        return self.bins

    def layout(self, request: Json) -> dict[str, Sum]:
        if request["step"] == "grow":
            sizes = self._sizes(request["cuts"])
            if any(sizes[i] > self.bins + 1 for i in self._numeric) or len(request["tree"]) >= 2**self.depth:
                raise Invalid("the request has more bins or a larger tree than the spec allows")
            return {
                "histograms": Sum("float64", (len(request["nodes"]), 2, sum(sizes))),
                "loss": Sum("float64", (1,)),
            }
        searched = [window[0] for window in request["windows"]]
        layout = {"windows": sketch.layout(searched, request["points"], binning.MOST_WINDOWS)}
        if request["step"] == "count":
            layout["rows"], layout["outcome"] = Sum("int64", (2,)), Sum("float64", (2,))
            layout["blurred"] = Sum("int64", (len(self.predictors),))
        return {name: array for name, array in layout.items() if all(array.shape)}

    def _sizes(self, cuts: list[Any]) -> list[int]:
        """Each feature's bins, with one for gaps."""
        return [bin_count(field, edges) + 1 for field, edges in zip(self.predictors, cuts, strict=True)]

    # The site half.

    def prepare(self, table: Table, min_cell: int) -> tuple[Binned, int]:
        rows, column = table.complete([self.outcome]), table[self.outcome]
        if self._binary:
            column.flags(rows)
        return Binned(table, self.predictors, rows, column.numbers(rows)), len(rows)

    def answer(self, prepared: Binned, request: Json) -> Mapping[str, ArrayLike]:
        sums = {name: np.zeros(shape, dtype) for name, (dtype, shape) in self.layout(request).items()}
        if request["step"] == "grow":
            self._add_histograms(prepared, request, sums)
            return sums
        windows = defaultdict(list)
        for place, (feature, *window) in enumerate(request["windows"]):
            windows[feature].append((place, window))
        for feature, wanted in windows.items():
            exact = prepared.values(self.predictors[feature])
            exact = np.sort(exact[~np.isnan(exact)])
            ordered = exact.astype(np.float32).astype(np.float64)
            for place, window in wanted:
                sums["windows"][place] = sketch.count_at(
                    ordered, sketch.cuts(window, request["points"], "float32")
                )
            if request["step"] == "count":
                before, after = (np.count_nonzero(np.diff(values)) for values in (exact, ordered))
                sums["blurred"][feature] = after < min(before / 2, self.bins)
        if request["step"] == "count":
            sums["rows"][:] = len(prepared.outcome), prepared.dropped
            sums["outcome"][:] = prepared.outcome.sum(), np.abs(prepared.outcome).sum()
        return sums

    def _add_histograms(self, site: Binned, request: Json, sums: Sums) -> None:
        site.sort_into(request["cuts"])
        scores, leaves, unit = site.scores(request["trees"]), site.leaves(request["tree"]), request["unit"]
        family, sizes = FAMILIES[_OBJECTIVES[self.objective][0]], self._sizes(request["cuts"])
        for histograms, node in zip(sums["histograms"], request["nodes"], strict=True):
            parts = np.hsplit(histograms, np.cumsum(sizes)[:-1])
            for start in range(0, len(leaves[node]), 1 << 16):
                rows = leaves[node][start : start + (1 << 16)]
                likelihoods, residuals, weights = family(site.outcome[rows], request["base"], scores[rows])
                sums["loss"][0] -= likelihoods.sum() / unit**2
                for part, codes in zip(parts, site.codes, strict=True):
                    bins = codes.take(rows).astype(np.intp)
                    part[0] -= np.bincount(bins, residuals, part.shape[1]) / unit
                    part[1] += np.bincount(bins, weights, part.shape[1])

    # The server half.

    def start(self) -> Step:
        windows = [[feature, *sketch.EVERYTHING] for feature in self._numeric]
        return Step({"step": "count", "windows": windows, "points": sketch.MOST_CUTS})

    def advance(self, step: Step, sums: Sums) -> Step | Result:
        if step.request["step"] == "grow":
            return self._after_grow(step, sums)
        state = self._after_count(sums) if step.request["step"] == "count" else dict(step.state)
        counts: dict[int, dict[float, Any]] = defaultdict(dict)
        for (feature, low, _), tallies in zip(step.request["windows"], sums.get("windows", ()), strict=True):
            counts[feature][low] = tallies
        sketches = {
            feature: Sketch(cells).refined(counts[feature], "float32")
            for feature, cells in zip(self._numeric, state.pop("sketches"), strict=True)
        }
        windows = [
            [index, *window]
            for index, found in sketches.items()
            for window in binning.windows(found, self.bins)
        ]
        del windows[MAX_VALUES // 32 :]
        state["steps"] += 1
        if windows and state["steps"] < _BIN_STEPS:
            request = {"step": "bins", "windows": windows, "points": sketch.cuts_for(len(windows))}
            return Step(request, {**state, "sketches": [found.cells for found in sketches.values()]})
        cuts: list[Any] = [None if len(field.levels) > 2 else [0.5] for field in self.predictors]
        for feature, found in sketches.items():
            cuts[feature] = binning.edges(found, self.bins)
        mean = state["mean"]
        base = math.log(mean / (1 - mean)) if self._binary else mean
        request = {"step": "grow", "cuts": cuts, "base": base, "unit": state["unit"], "trees": []}
        state |= {"notes": [[None]], "loss": [], "depth": 0}
        return Step({**request, "tree": [[0.0]], "nodes": [0]}, state)

    def _after_count(self, sums: Sums) -> Json:
        (n, dropped), name = sums["rows"].tolist(), self.outcome.name
        if not n:
            raise AnalysisError(f"no site has a row with a value of {name!r}", "no_rows", [name])
        mean, size = (sums["outcome"] / n).tolist()
        if self._binary and not 0 < mean < 1:
            raise AnalysisError(f"the outcome {name!r} is constant", "constant", [name])
        return {
            "n": n,
            "dropped": dropped,
            "mean": float(np.float32(mean)),
            "unit": 1 if self._binary else size or 1,
            "blurred": [
                field.name for field, sites in zip(self.predictors, sums["blurred"], strict=True) if sites
            ],
            "sketches": [[(*sketch.EVERYTHING, int(tallies[1, -1]))] for tallies in sums.get("windows", ())],
            "steps": 0,
        }

    def _after_grow(self, step: Step, sums: Sums) -> Step | Result:
        request, state = step.request, step.state
        tree, notes, opened = list(request["tree"]), list(state["notes"][-1]), []
        ends = np.cumsum(self._sizes(request["cuts"]))[:-1]
        loss = list(state["loss"])
        if not state["depth"]:
            loss.append(
                float(sums["loss"][0]) * request["unit"] ** 2 / state["n"] * (1 if self._binary else 2)
            )
        least_gain = 1e-6 * (1 if self._binary else loss[0])
        for node, histograms in zip(request["nodes"], sums["histograms"], strict=True):
            parts = np.hsplit(histograms * [[request["unit"]], [1]], ends)
            total = parts[0].sum(axis=1)
            split = trees.best_split(parts, [edges is None for edges in request["cuts"]], least_gain)
            notes[node] = [*self._leaf(total), split.gain if split else 0]
            tree[node] = [split.feature, split.rule, split.gaps_left, len(tree)] if split else notes[node][:1]
            for side in (split.left, total - split.left) if split else ():
                if side[1] >= 2 * trees.LEAST_WEIGHT - 1e-9:
                    opened.append(len(tree))
                notes.append([*self._leaf(side), 0])
                tree.append(notes[-1][:1])
        state = {**state, "notes": [*state["notes"][:-1], notes], "loss": loss, "depth": state["depth"] + 1}
        if opened and state["depth"] < self.depth:
            return Step({**request, "tree": tree, "nodes": opened}, state)
        request = {**request, "trees": [*request["trees"], tree], "tree": [[0.0]], "nodes": [0]}
        if len(request["trees"]) == self.trees:
            return self._finish(request, state)
        return Step(request, {**state, "notes": [*state["notes"], [None]], "depth": 0})

    def _leaf(self, sums: Floats) -> tuple[float, float]:
        """Its value, with the digits that XGBoost keeps, and its H."""
        return float(f"{-self.lr * sums[0] / (sums[1] + trees.LAMBDA):.8g}"), float(f"{sums[1]:.8g}")

    def _finish(self, request: Json, state: Json) -> Result:
        names, gains = [field.name for field in self.predictors], [0.0] * len(self.predictors)
        for tree, notes in zip(request["trees"], state["notes"], strict=True):
            for node, (*_, gain) in zip(tree, notes, strict=True):
                if len(node) > 1:
                    gains[node[0]] += gain
        blurred = list(state["blurred"])
        if not self._binary and math.sqrt(state["loss"][0]) < 1e-4 * abs(state["mean"]):
            blurred.append(self.outcome.name)
        warnings = [
            f"XGBoost's models compute in float32, which blurs the values of {name!r}; subtract its offset first"
            for name in blurred
        ]
        warnings += [
            f"the predictor {name!r} is constant where it has a value"
            for name, edges in zip(names, request["cuts"], strict=True)
            if edges == [] and name not in blurred
        ]
        objective = _OBJECTIVES[self.objective][1]
        document = {
            "objective": self.objective,
            "features": names,
            "categories": {
                field.name: list(field.categories) for field in self.predictors if field.categories
            },
            "importance": {name: gain / (sum(gains) or 1) for name, gain in zip(names, gains, strict=True)},
            "loss": state["loss"],
            "n": state["n"],
            "dropped": state["dropped"],
            "model": trees.to_xgboost(
                request["trees"], state["notes"], request["cuts"], objective, state["mean"]
            ),
        }
        return self.result(document, warnings)

    def rows(self, document: Json) -> list[Json]:
        return [{"feature": name, "importance": share} for name, share in document["importance"].items()]

"""What the result of ``statistics`` shows of one field, for each group and, last, for all rows."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedmill_client.analyses import quantiles, suppression
from fedmill_client.analyses.base import Json
from fedmill_client.analyses.sketch import Sketch
from fedmill_client.analyses.table import Field


@dataclass(frozen=True)
class Distribution:
    """What the rounds found of a numeric field."""

    means: list[float]
    deviations: list[float]
    sketches: list[Sketch]
    edges: list[float]
    whole: bool
    discrete: bool
    """Whether most rows are at sites whose bins mostly hold a single value."""


@dataclass(frozen=True)
class Summariser:
    min_cell: int
    secret_groups: Sequence[int]
    probabilities: Sequence[float]

    def categorical(self, field: Field, table: NDArray[Any]) -> list[Json]:
        return [
            {
                "count": shown[-1],
                "missing": shown[-2],
                "counts": dict(zip(field.levels, shown[:-2], strict=True)),
            }
            for shown in self._shown(table)
        ]

    def numeric(self, field: Field, table: NDArray[Any], found: Distribution) -> list[Json]:
        lines = self._shown(table)
        enough = found.sketches[-1].size >= max(self.min_cell, 1)
        write = _as_date if field.kind == "date" else float
        summaries = []
        for line, (*counts, missing, count) in enumerate(lines):
            sketch = found.sketches[line]
            summary: Json = {"count": count, "missing": missing, "mean": None, "std": None}
            summary["quantiles"] = dict.fromkeys(map(repr, self.probabilities))
            summary["histogram"] = (
                {"edges": list(map(write, found.edges)), "counts": counts} if enough else None
            )
            summaries.append(summary)
            if sketch.size < max(self.min_cell, 1):
                continue
            mean, deviation = found.means[line], found.deviations[line]
            # An exact mean times a count is a sum, which whole values or the other groups' means then pin down.
            # So is the count of a bin that holds a single value.
            pinned = None in counts and (found.discrete or (found.whole and np.diff(found.edges).min() <= 1))
            if self.min_cell > 1 and (count is None or pinned):
                ranges = _after_a_move(found, line, counts, count is None) if pinned else []
                step = next(
                    step
                    for step in _round_steps(2 * self._sway(found, line) / sketch.size)
                    if all(round(Decimal(low) / step) == round(Decimal(high) / step) for low, high in ranges)
                )
                mean, deviation = (float(round(Decimal(value) / step) * step) for value in (mean, deviation))
                summary["rounded_to"] = float(step)
            # A step that swallows the whole spread would make a varied field look constant.
            if deviation or not (pinned and found.deviations[line]):
                summary |= {"mean": write(mean), "std": deviation if sketch.size > 1 else None}
            locate = quantiles.nearest if count is None or pinned else quantiles.estimate
            for p in self.probabilities:
                if not quantiles.touches_an_end(sketch, p):
                    summary["quantiles"][repr(p)] = write(locate(sketch, p))
        return summaries

    def _shown(self, table: NDArray[Any]) -> list[list[int | None]]:
        counts = suppression.with_margins(table)
        if self.min_cell < 2:
            return list(counts.tolist())
        hidden = suppression.blanks(counts, self.min_cell, self.secret_groups)
        return list(np.where(hidden, np.array(None), counts).tolist())

    def _sway(self, found: Distribution, line: int) -> float:
        """How far moving one row between blanks can move the sum of this line's values."""
        means = [mean for mean, sketch in zip(found.means, found.sketches, strict=True) if sketch.size]
        floor = max(found.whole, abs(found.means[line]) * 1e-12)
        return max(found.deviations[line], max(means) - min(means), floor) or 1


def _after_a_move(
    found: Distribution, line: int, counts: Sequence[int | None], may_leave: bool
) -> list[tuple[float, float]]:
    """The ranges of a line's mean and deviation once a row has moved between its blank bins, or has left them."""
    mean, deviation, size = found.means[line], found.deviations[line], found.sketches[line].size
    blank = np.flatnonzero([count is None for count in counts])
    edges, farthest = np.array(found.edges) - mean, deviation * math.sqrt(size)
    offsets = np.concatenate([edges[blank], edges[blank + 1] - found.whole, [0] * may_leave])
    offsets = offsets.clip(-farthest, farthest)  # An outer bin may be far wider than its values need.
    shift, squares = float(np.ptp(offsets)) / size, float(np.ptp(offsets**2)) / (size - 1)
    least, most = (math.sqrt(max(0, deviation**2 + sign * (squares + shift**2))) for sign in (-1, 1))
    return [(mean - shift, mean + shift), (least, most)]


def _round_steps(least: float) -> Iterator[Decimal]:
    for power in itertools.count(math.floor(math.log10(least))):
        yield from (step for digit in (1, 2, 5) if (step := Decimal(digit).scaleb(power)) >= least)


def _as_date(days: float) -> str:
    return str(np.datetime64(round(days), "D"))


def summary_rows(document: Json) -> list[Json]:
    """One row for each figure. ``key`` is a category, a quantile or a bin."""
    rows = []
    for group, part in [(None, document), *document.get("groups", {}).items()]:
        for name, summary in part["fields"].items():
            figures: list[Any] = [
                (k, None, summary[k])
                for k in ("count", "missing", "mean", "std", "rounded_to")
                if k in summary
            ]
            figures += [("category", *item) for item in summary.get("counts", {}).items()]
            figures += [("quantile", *item) for item in summary.get("quantiles", {}).items()]
            if histogram := summary.get("histogram"):
                bins = zip(histogram["edges"], histogram["edges"][1:], histogram["counts"], strict=False)
                figures += [("bin", f"[{low}, {high})", count) for low, high, count in bins]
            rows += [
                {"group": group, "field": name, "statistic": s, "key": k, "value": v} for s, k, v in figures
            ]
    return rows

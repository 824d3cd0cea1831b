"""What the result of ``statistics`` shows of one field, for each group and, last, for all rows."""

import math
from collections.abc import Sequence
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
            # So is the count of a bin that holds a single whole value.
            pinned = found.whole and None in counts and float(np.diff(found.edges).min()) <= 1
            if self.min_cell > 1 and (count is None or pinned):
                step = _round_step(2 * self._sway(found, line, pinned) / sketch.size)
                mean, deviation = (float(round(Decimal(value) / step) * step) for value in (mean, deviation))
                summary["rounded_to"] = float(step)
            summary |= {"mean": write(mean), "std": deviation if sketch.size > 1 else None}
            locate = quantiles.nearest if count is None else quantiles.estimate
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

    def _sway(self, found: Distribution, line: int, pinned: bool) -> float:
        """How far moving one row between blanks can move the sum of this line's values."""
        means = [mean for mean, sketch in zip(found.means, found.sketches, strict=True) if sketch.size]
        floor = (2 if pinned else 1) * found.whole
        return (
            max(found.deviations[line], max(means) - min(means), floor, abs(found.means[line]) * 1e-12) or 1
        )


def _round_step(least: float) -> Decimal:
    power = math.floor(math.log10(least))
    return next(step for digit in (1, 2, 5, 10, 20) if (step := Decimal(digit).scaleb(power)) >= least)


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

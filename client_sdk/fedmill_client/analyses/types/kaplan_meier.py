"""Kaplan and Meier's survival curves, and the log-rank test between them.

With d events among r at risk, S(t) = Π (1 − d/r). The 95% interval is Greenwood's, on the scale of log(−log S).
Times are rounded up to multiples of ``step``. The round ``range`` counts rows by powers of two of that multiple,
which sizes the grid without asking for a maximum; ``count`` then counts events and censorings on the grid.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fedmill_client.analyses import small_cells
from fedmill_client.analyses.base import MAX_VALUES, Analysis, AnalysisError, Json, Result, Step, Sum, Sums
from fedmill_client.analyses.options import Options
from fedmill_client.analyses.regression import Z_95
from fedmill_client.analyses.table import Floats, Table

_OCTAVES = 64
_LONGEST = 1 << 16


@dataclass(frozen=True)
class _Follow:
    ticks: list[Floats]
    """The times in steps: for each group those of the censored, then those of the events."""
    notes: list[int]
    """Rows dropped, by how much that may be overstated, and bounds on the rows withheld and moved."""


class KaplanMeier(Analysis[_Follow]):
    keys = ("time", "event", "by", "step")
    honours_min_cell = True
    max_steps = 2

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self.time, self.event = options.field("time", ("float", "integer")), options.flag_field("event")
        self.by = options.optional_field("by", ("category", "bool"))
        self.step = options.number("step", 1, 1e-12, 1e18)
        if self.event in (self.time, self.by):
            raise options.error("event", "must be another field than time and by")
        self._groups = self.by.levels if self.by else ("all",)

    def describe(self) -> str:
        each = f", in each group of {self.by.name}" if self.by else ""
        return f"the number of events and of censored rows in each step of {self.step:g} in {self.time.name}{each}"

    def grid(self, request: Json) -> int:
        return int(request.get("ticks", 0))

    def layout(self, request: Json) -> dict[str, Sum]:
        if request["step"] == "range":
            return {"octaves": Sum("int64", (_OCTAVES,)), "notes": Sum("int64", (4,))}
        return {"counts": Sum("int64", (len(self._groups), 2, request["ticks"]))}

    def prepare(self, table: Table, min_cell: int) -> tuple[_Follow, int]:
        rows = table.complete(filter(None, [self.time, self.event, self.by]))
        times = table[self.time].numbers(rows)
        table[self.time].require(times >= 0, "zero or more")
        # 1.1 / 0.1 is a shade over 11 in binary, and must not become 12.
        slack = {"float32": 2e-7, "float16": 1e-3}.get(self.time.dtype, 1e-14)
        quotients, nearest = times / self.step, np.round(times / self.step)
        ticks = np.where(np.abs(quotients - nearest) <= slack * quotients, nearest, np.ceil(quotients))
        cells = 2 * (table[self.by].codes[rows] if self.by else 0) + table[self.event].flags(rows)
        keep = small_cells.kept(cells, min_cell)
        exact = [np.sort(ticks[keep & (cells == cell)]) for cell in range(2 * len(self._groups))]
        blocked = [small_cells.in_blocks(cell, min_cell) for cell in exact]
        dropped = small_cells.rounded_up(len(table) - len(rows), min_cell)
        notes = [
            dropped,
            min_cell * (dropped != len(table) - len(rows)),
            small_cells.rounded_up(int((~keep).sum()), min_cell),
            2 * min_cell * (not all(map(np.array_equal, exact, blocked))),
        ]
        return _Follow(blocked, notes), int(keep.sum())

    def answer(self, prepared: _Follow, request: Json) -> Mapping[str, ArrayLike]:
        if request["step"] == "range":
            octaves = np.frexp(np.concatenate(prepared.ticks))[1].clip(max=_OCTAVES - 1)
            return {"octaves": np.bincount(octaves, minlength=_OCTAVES), "notes": prepared.notes}
        edges = np.arange(request["ticks"] + 1)
        counts = [np.diff(np.searchsorted(ticks, edges)) for ticks in prepared.ticks]
        return {"counts": np.reshape(counts, (len(self._groups), 2, -1))}

    def start(self) -> Step:
        return Step({"step": "range"})

    def advance(self, step: Step, sums: Sums) -> Step | Result:
        if step.request["step"] == "count":
            return self._finish(sums["counts"], *step.state["notes"])
        if not sums["octaves"].any():
            raise AnalysisError("no site has a complete row that its policy lets count", "no_rows")
        ticks = 1 << int(np.flatnonzero(sums["octaves"])[-1])
        most = min(_LONGEST, MAX_VALUES // (2 * len(self._groups)))
        if ticks > most:
            enough = 10.0 ** math.ceil(math.log10(2 * self.step * ticks / most))
            raise AnalysisError(
                f"the times in {self.time.name!r} span more than {most} steps of {self.step:g}; "
                f"set step to {enough:g} or more, or look for a wrong time",
                "grid",
                [self.time.name],
            )
        return Step({"step": "count", "ticks": ticks}, {"notes": sums["notes"].tolist()})

    def _finish(
        self, counts: NDArray[Any], dropped: int, overstated: int, withheld: int, moved: int
    ) -> Result:
        events, leaving = counts[:, 1], counts.sum(axis=1)
        at_risk = np.cumsum(leaving[:, ::-1], axis=1)[:, ::-1]
        curves = {
            name: self._curve(events[group], leaving[group], at_risk[group])
            for group, name in enumerate(self._groups)
        }
        document = {
            "curves": curves,
            "logrank": _logrank(events, at_risk),
            "n": int(leaving.sum()),
            "dropped": dropped,
        }
        if not (overstated or withheld or moved):
            return self.result(document)
        changed = {
            "withheld_at_most": withheld,
            "moved_at_most": moved,
            "dropped_overstated_by_at_most": overstated,
        }
        warning = (
            f"under sites' min_cell, the curves lack at most {withheld} rows, at most {moved} of a curve's rows lie "
            f"on the wrong side of any one time, and dropped is overstated by at most {overstated}"
        )
        return self.result(document, [warning], changed)

    def _curve(self, events: NDArray[Any], leaving: NDArray[Any], at_risk: NDArray[Any]) -> Json:
        filled = np.flatnonzero(leaving)
        ticks = np.union1d([0], filled) if len(filled) else filled
        d, r = events[ticks].astype(float), at_risk[ticks].astype(float)
        survival = np.cumprod(1 - d / r)
        with np.errstate(all="ignore"):
            spread = Z_95 * np.sqrt(np.cumsum(d / (r * (r - d)))) / np.log(survival)
            bounds = survival[:, None] ** np.exp(np.column_stack([-spread, spread]))
        bounds = np.where(np.isnan(bounds), survival[:, None], bounds)
        times = [float(Decimal(repr(self.step)) * tick) for tick in ticks.tolist()]
        halved = np.flatnonzero(survival <= 0.5 + 1e-12)
        return {
            "times": times,
            "survival": survival.tolist(),
            "ci": bounds.tolist(),
            "at_risk": at_risk[ticks].tolist(),
            "median": times[halved[0]] if len(halved) else None,
            "n": int(leaving.sum()),
            "events": int(events.sum()),
        }

    def rows(self, document: Json) -> list[Json]:
        return [
            {
                "group": group,
                "time": time,
                "survival": survival,
                "ci_low": low,
                "ci_high": high,
                "at_risk": at_risk,
            }
            | {"median": curve["median"], "logrank_p_value": document["logrank"]["p_value"]}
            for group, curve in document["curves"].items()
            for time, survival, (low, high), at_risk in zip(
                curve["times"], curve["survival"], curve["ci"], curve["at_risk"], strict=True
            )
        ]


def _logrank(events: NDArray[Any], at_risk: NDArray[Any]) -> Json:
    """Mantel's test: observed less expected events by group, against their hypergeometric covariance."""
    from scipy.special import chdtrc

    times = (events.sum(axis=0) > 0) & (at_risk.sum(axis=0) > 1)
    events, at_risk = events[:, times].astype(float), at_risk[:, times].astype(float)
    d, r = events.sum(axis=0), at_risk.sum(axis=0)
    shares, weights = at_risk / r, d * (r - d) / (r - 1)
    excess = (events - d * shares).sum(axis=1)
    covariance = np.diag(shares @ weights) - (shares * weights) @ shares.T
    groups = np.flatnonzero(shares @ weights > 0)[1:]
    if not len(groups):
        return {"statistic": None, "df": 0, "p_value": None}
    statistic = float(excess[groups] @ np.linalg.solve(covariance[np.ix_(groups, groups)], excess[groups]))
    return {"statistic": statistic, "df": len(groups), "p_value": float(chdtrc(len(groups), statistic))}

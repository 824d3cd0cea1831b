"""What ``glm`` and ``cox`` share: complete rows, a first round of sums, Newton's method and Wald's tests."""

import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, ClassVar, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fedmill_client.analyses import small_cells
from fedmill_client.analyses.base import Analysis, AnalysisError, Json, Result, Step, Sum, Sums
from fedmill_client.analyses.design import Design, terms_of
from fedmill_client.analyses.information import Singular
from fedmill_client.analyses.newton import PROBES, Newton, Separated
from fedmill_client.analyses.options import Options
from fedmill_client.analyses.table import LARGEST, Field, Floats, Table

Z_95 = NormalDist().inv_cdf(0.975)
MAX_TERMS = 1000


class Likelihood(Protocol):
    """One site's log-likelihood. ``outcome`` has a number for each complete row."""

    outcome: Floats

    def derivatives(
        self, center: Floats, scale: Floats, coefficients: Floats, unit: float
    ) -> tuple[float, Floats, Floats]:
        """Its value, and its gradient and information with respect to the centred and scaled terms."""

    def slopes(self, center: Floats, coefficients: Floats, direction: Floats, lengths: Floats) -> list[float]:
        """Its derivative along ``direction``, at these multiples of it from ``coefficients``."""


@dataclass(frozen=True)
class Sample:
    design: Design
    likelihood: Likelihood
    dropped: int
    overstated: int
    """By how much ``dropped`` may exceed the truth."""


class Regression(Analysis[Sample]):
    honours_min_cell = True
    max_steps = 64
    has_intercept: ClassVar[bool]
    scope: ClassVar[str] = "in the complete rows"
    """Where a term must vary."""

    def __init__(self, options: Options, outcome: Field, *others: Field) -> None:
        super().__init__(options)
        self.outcome, self.predictors = outcome, options.predictors(outcome, *others)
        self._fields = [outcome, *others, *self.predictors]
        self.terms = terms_of(self.predictors)
        if len(self.terms) > MAX_TERMS:
            raise options.error("predictors", f"make {len(self.terms)} terms; the most is {MAX_TERMS}")
        self.names = ["intercept"] * self.has_intercept + [term.name for term in self.terms]
        for index, name in enumerate(self.names):
            if name in self.names[:index]:
                raise options.error("predictors", f"two coefficients would be named {name!r}; rename a field")

    @abstractmethod
    def likelihood(self, table: Table, design: Design) -> Likelihood: ...

    @abstractmethod
    def begin(self, n: int, means: Floats, sizes: Floats) -> Newton:
        """The start, from the mean and the mean size of each term and, last, of the outcome."""

    @abstractmethod
    def report(self, fit: Newton, state: Json) -> Json:
        """The result's coefficients, and whatever else this type adds."""

    def describe(self) -> str:
        return (
            "the number of complete and of dropped rows, the sum of each predictor, and at each step the "
            "log-likelihood with its first and second derivatives, which hold the predictors' cross-products"
        )

    def layout(self, request: Json) -> dict[str, Sum]:
        size, totals = len(self.names), Sum("float64", (len(self.terms) + 1,))
        return {
            "sums": {"rows": Sum("int64", (3,)), "sums": totals, "sizes": totals},
            "search": {"slopes": Sum("float64", (PROBES,))},
            "fit": {
                "likelihood": Sum("float64", (1,)),
                "gradient": Sum("float64", (size,)),
                "information": Sum("float64", (size, size)),
                "overflow": Sum("int64", (1,)),
            },
        }[request["step"]]

    def prepare(self, table: Table, min_cell: int) -> tuple[Sample, int]:
        rows = table.complete(self._fields)
        design = Design(table, self.terms, rows)
        likelihood = self.likelihood(table, design)
        if min_cell > 1 and len(rows):
            if len(rows) < len(self.names) + min_cell:
                needed = len(self.names) + min_cell
                raise small_cells.refusal("min_cell", f"the site has fewer than {needed} complete rows")
            small_cells.check_tables(self._tabulated(table, design, likelihood.outcome), min_cell)
        dropped = len(table) - len(rows)
        shown = small_cells.rounded_up(dropped, min_cell)
        return Sample(design, likelihood, shown, min_cell * (shown != dropped)), len(rows)

    def _tabulated(self, table: Table, design: Design, outcome: Floats) -> dict[str, NDArray[Any]]:
        """The fields whose sums and cross-products are counts: those with categories, or with two values."""
        codes: dict[str, NDArray[Any]] = {}
        for field in [self.outcome, *self.predictors]:
            values = table[field].numbers(design.rows)
            if field.levels:
                codes[field.name] = values.astype(np.int16)
            elif ((above := values > values.min()) == (values == values.max())).all():
                codes[field.name] = above
        if np.count_nonzero(outcome) < len(outcome) / 2:
            # The sum of an outcome that is mostly zero is close to a count of the other rows.
            codes.setdefault(self.outcome.name, outcome != 0)
        return codes

    def answer(self, prepared: Sample, request: Json) -> Mapping[str, ArrayLike]:
        if request["step"] == "sums":
            return self._sums(prepared)
        center, point = np.array(request["center"], float), np.array(request["coefficients"], float)
        if request["step"] == "search":
            direction, lengths = np.array(request["direction"], float), np.array(request["lengths"], float)
            slopes = prepared.likelihood.slopes(center, point, direction, lengths[:PROBES])
            return {"slopes": np.nan_to_num(slopes, nan=-LARGEST).clip(-LARGEST, LARGEST)}
        scale, unit = np.array(request["scale"], float), float(request["unit"])
        value, gradient, information = prepared.likelihood.derivatives(center, scale, point, unit)
        sums = {"likelihood": np.array([value]), "gradient": gradient, "information": information}
        if all((np.abs(array) < 1e35).all() for array in sums.values()):
            return {**sums, "overflow": [0]}
        return {**{name: np.zeros_like(array) for name, array in sums.items()}, "overflow": [1]}

    def _sums(self, sample: Sample) -> Mapping[str, ArrayLike]:
        sums, sizes = np.zeros((2, len(self.terms)))
        for _, block in sample.design.blocks(np.zeros(len(self.terms))):
            sums += block.sum(axis=1)
            sizes += np.abs(block, out=block).sum(axis=1)
        outcome = sample.likelihood.outcome
        return {
            "rows": [len(outcome), sample.dropped, sample.overstated],
            "sums": np.append(sums, outcome.sum()),
            "sizes": np.append(sizes, np.abs(outcome).sum()),
        }

    def start(self) -> Step:
        return Step({"step": "sums"})

    def advance(self, step: Step, sums: Sums) -> Step | Result:
        if step.request["step"] == "sums":
            n, dropped, overstated = sums["rows"].tolist()
            if n <= len(self.names):
                raise AnalysisError(
                    f"the sites have too few complete rows for {len(self.names)} coefficients", "no_rows"
                )
            fit = self.begin(n, sums["sums"] / n, np.where(sums["sizes"] > 0, sums["sizes"] / n, 1))
            total = float(sums["sums"][-1])
            state = {"n": n, "dropped": dropped, "overstated": overstated, "total": total, "steps": 1}
        else:
            state = {**step.state, "steps": step.state["steps"] + 1}
            try:
                fit = Newton.from_json(state["fit"]).advance(sums)
            except Singular as singular:
                raise self._singular(singular.terms) from None
            except Separated as separated:
                raise self._separated(separated.terms) from None
        if fit.converged or state["steps"] >= self.max_steps:
            return self._finish(fit, state)
        return Step(fit.request(), {**state, "fit": fit.to_json()})

    def _finish(self, fit: Newton, state: Json) -> Result:
        if fit.estimates is None:
            raise AnalysisError("the sites' sums do not fit together", "inconsistent")
        warnings, changed = [], None
        if not fit.converged:
            warnings.append(
                f"the fit did not converge in {self.max_steps} steps: the estimate of {self._words(fit.moving())} "
                "was still moving, so trust none of these figures"
            )
        if state["overstated"]:
            changed = {"dropped_overstated_by_at_most": state["overstated"]}
            warnings.append(
                f"under sites' min_cell, dropped is overstated by at most {state['overstated']}; the fit is exact"
            )
        counts = {"n": state["n"], "dropped": state["dropped"], "converged": fit.converged}
        return self.result({**self.report(fit, state), **counts}, warnings, changed)

    def coefficients(self, fit: Newton, dispersion: float = 1) -> Json:
        """Wald's tests and 95% intervals, by the normal distribution."""
        assert fit.estimates is not None
        assert fit.errors is not None
        errors = fit.errors * math.sqrt(dispersion)
        return {
            name: {
                "estimate": estimate,
                "std_error": error,
                "p_value": math.erfc(abs(estimate) / error / math.sqrt(2)) if error else None,
                "ci": [estimate - Z_95 * error, estimate + Z_95 * error],
            }
            for name, estimate, error in zip(self.names, fit.estimates.tolist(), errors.tolist(), strict=True)
        }

    def rows(self, document: Json) -> list[Json]:
        rows = []
        for name, figures in document["coefficients"].items():
            row: Json = {"coefficient": name}
            for key, value in figures.items():
                row |= (
                    {f"{key}_low": value[0], f"{key}_high": value[1]} if type(value) is list else {key: value}
                )
            rows.append(row | {key: document[key] for key in ("n", "dropped", "converged")})
        return rows

    def constant_outcome(self) -> AnalysisError:
        name = self.outcome.name
        return AnalysisError(f"the outcome {name!r} is constant in the complete rows", "constant", [name])

    def _singular(self, terms: Sequence[int]) -> AnalysisError:
        fields = [self.terms[term].field.name for term in terms]
        last = self._words(terms[-1:])
        if len(terms) == 1:
            empty = self.terms[terms[0]].level is not None
            remedy = "remove the field, or a category that no row has" if empty else "remove it"
            return AnalysisError(
                f"the predictor {last} is constant {self.scope}; {remedy}", "constant", fields
            )
        remedy = "remove one of them"
        if len(set(fields)) == 1:
            remedy = f"does any row have the first category of {fields[0]!r}, which is the reference?"
        return AnalysisError(
            f"collinearity: {last} is a linear combination of {self._words(terms[:-1])} {self.scope}; {remedy}",
            "collinearity",
            fields,
        )

    def _separated(self, terms: Sequence[int]) -> AnalysisError:
        return AnalysisError(
            f"separation: {self.outcome.name!r} is predicted perfectly, in some or all rows, by {self._words(terms)}, "
            "so no finite estimate exists; remove the field or merge its rare categories",
            "separation",
            [self.terms[term].field.name for term in terms],
        )

    def _words(self, terms: Sequence[int]) -> str:
        names = [repr(self.terms[term].name) for term in terms]
        return ", ".join(names[:8]) + (f" and {len(names) - 8} more" if len(names) > 8 else "")

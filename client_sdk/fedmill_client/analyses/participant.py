"""A site's side of one analysis: its limits, and answers that keep to them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedmill_client.analyses.base import MAX_VALUES, Analysis, Json
from fedmill_client.analyses.small_cells import refusal
from fedmill_client.errors import Invalid, NotFinite, TensorMismatch


@dataclass(frozen=True)
class Limits:
    """What a site allows an analysis. Each is the policy key of the same name."""

    min_cell: int = 0
    max_steps: int = 10_000
    max_grid: int = 65_536

    def admit(self, analysis: Analysis[Any]) -> None:
        """Raises ``PolicyError`` for all that can be told from the spec."""
        for key, why in self.objections(analysis, analysis.start().request).items():
            raise refusal(key, why)

    def objections(self, analysis: Analysis[Any], request: Json) -> dict[str, str]:
        """Why the site would not answer this request, by the policy's key."""
        found = {}
        if self.min_cell > 1 and not analysis.honours_min_cell:
            found["min_cell"] = f"{analysis.type} cannot keep counts under {self.min_cell} from leaving"
        if (steps := analysis.max_steps) > self.max_steps:
            found["max_steps"] = f"the analysis may take {steps} steps, and the site allows {self.max_steps}"
        if (cells := analysis.grid(request)) > self.max_grid:
            found["max_grid"] = (
                f"the analysis asks for a grid of {cells} cells, and the site allows {self.max_grid}"
            )
        return found


class Participant:
    """Answers the requests of one analysis from one version of a site's data."""

    def __init__(
        self, analysis: Analysis[Any], data: Mapping[str, Any], limits: Limits | None = None
    ) -> None:
        self._analysis, self._limits = analysis, limits or Limits()
        self._limits.admit(analysis)
        self._prepared, self.examples = analysis.prepare(analysis.table(data), self._limits.min_cell)

    def answer(self, request: Json, step: int = 1) -> dict[str, NDArray[Any]]:
        """This site's terms of the sums. ``step`` counts the distinct requests of the run, this one included."""
        analysis = self._analysis
        if step > analysis.max_steps:
            steps = f"step {step}, and this analysis takes at most {analysis.max_steps}"
            raise refusal("max_steps", f"the coordinator asks for {steps}")
        try:
            for key, why in self._limits.objections(analysis, request).items():
                raise refusal(key, why)
            layout = analysis.layout(request)
            if sum(math.prod(shape) for _, shape in layout.values()) > MAX_VALUES:
                raise refusal("max_grid", f"the coordinator asks for more than {MAX_VALUES} values at once")
            with np.errstate(all="ignore"):
                answer = analysis.answer(self._prepared, request)
        except (ArithmeticError, LookupError, TypeError, ValueError) as error:
            # The text of the cause may quote the data, so it stays on the site.
            cause = type(error).__name__
            raise Invalid(
                f"{analysis.type} cannot answer this request ({cause}); the site has the error"
            ) from error
        arrays = {name: np.asarray(array) for name, array in answer.items()}
        if arrays.keys() != layout.keys() or any(
            arrays[name].shape != shape or not np.can_cast(arrays[name].dtype, dtype)
            for name, (dtype, shape) in layout.items()
        ):
            raise TensorMismatch(f"the answer of {analysis.type} does not have the layout that it declares")
        for name, array in arrays.items():
            if not np.isfinite(array).all():
                raise NotFinite(f"the sum {name!r} of {analysis.type} is not finite", tensor=name)
        return {name: arrays[name].astype(dtype, order="C") for name, (dtype, _) in layout.items()}

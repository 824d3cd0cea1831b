"""Krum and Bulyan, which choose whole deltas by their distances to the others."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from fedmill.aggregation.method.components import NUMERIC
from fedmill.aggregation.method.rules.base import Average, Decision, Middle, Rule
from fedmill.aggregation.records import Json, Survey

HOSTILE = "How many hostile sites to withstand."


class Krum(Rule):
    """The mean of the ``keep`` deltas that lie closest to their n − byzantine − 2 nearest others.

    A score is the sum of those squared distances (Blanchard et al. 2017). Ties go by name.
    """

    needs = "gram"
    ignores_zeroed = True

    type: Literal["krum"] = "krum"
    byzantine: Annotated[int, Field(ge=0), NUMERIC] = Field(description=HOSTILE)
    keep: Annotated[int, Field(ge=1), NUMERIC] = Field(1, description="How many deltas to average.")

    @property
    def fewest_updates(self) -> int:
        # With fewer than keep + byzantine, a hostile delta would have to be among those kept.
        return max(2 * self.byzantine + 3, self.keep + self.byzantine)

    def decide(self, survey: Survey, state: Json) -> Decision:
        distances = survey.squared_distances()
        distances.sort()
        # With zeroed deltas left out, there may be too few for that many to be hostile.
        byzantine = min(self.byzantine, max(len(distances) - 3, 0) // 2)
        # Each row begins with the zero distance to itself.
        scores = distances[:, : len(distances) - byzantine - 1].sum(axis=1)
        chosen = np.sort(np.argsort(scores, kind="stable")[: self.keep])
        weights = np.zeros(len(scores))
        weights[chosen] = 1
        return Decision(Average(weights), {"chosen": [survey.sites[row] for row in chosen]})


class Bulyan(Rule):
    """Picks n − 2·byzantine deltas by repeated Krum; per value, averages the n − 4·byzantine nearest their median.

    With r deltas left, Krum counts max(1, r − byzantine − 2) neighbours (El Mhamdi et al. 2018).
    """

    needs = "gram"
    ignores_zeroed = True

    type: Literal["bulyan"] = "bulyan"
    byzantine: Annotated[int, Field(ge=1), NUMERIC] = Field(description=HOSTILE)

    @property
    def fewest_updates(self) -> int:
        return 4 * self.byzantine + 3

    def decide(self, survey: Survey, state: Json) -> Decision:
        count = len(survey.sites)
        # With zeroed deltas left out, there may be too few for that many to be hostile.
        byzantine = min(self.byzantine, (count - 1) // 4)
        if not byzantine:
            return Decision(Middle(keep=2 - count % 2), {"chosen": list(survey.sites)})
        distances = survey.squared_distances()
        # Sorted once; each pick then takes one row and one entry of every other row out.
        neighbours = np.argsort(distances).astype(np.int16)
        distances.sort()
        left, chosen = list(range(count)), []
        while len(left) > 2 * byzantine:
            counted = max(1, len(left) - byzantine - 2)
            best = int(distances[:, : counted + 1].sum(axis=1).argmin())
            chosen.append(left.pop(best))
            stays = neighbours != chosen[-1]
            stays[best] = False
            distances = distances[stays].reshape(len(left), -1)
            neighbours = neighbours[stays].reshape(len(left), -1)
        chosen.sort()
        recipe = Middle(keep=count - 4 * byzantine, rows=chosen, nearest=True)
        return Decision(recipe, {"chosen": [survey.sites[row] for row in chosen]})

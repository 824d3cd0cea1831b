"""The coordinate-wise median and trimmed mean (Yin et al. 2018)."""

from fractions import Fraction
from typing import Annotated, Literal

from pydantic import Field

from fedmill.aggregation.method.components import NUMERIC
from fedmill.aggregation.method.rules.base import Decision, Middle, Rule
from fedmill.aggregation.records import Json, Survey


class Median(Rule):
    """Per value, the median; for an even number of updates, the mean of the middle two."""

    ignores_zeroed = True
    type: Literal["median"] = "median"

    def decide(self, survey: Survey, state: Json) -> Decision:
        return Decision(Middle(keep=2 - len(survey.sites) % 2))


class TrimmedMean(Rule):
    """Per value, the mean of what is left after dropping ⌊trim·n⌋ at each end."""

    ignores_zeroed = True
    type: Literal["trimmed_mean"] = "trimmed_mean"
    trim: Annotated[float, Field(ge=0, lt=0.5), NUMERIC] = Field(
        0.2, description="The share of the updates dropped at each end."
    )

    def decide(self, survey: Survey, state: Json) -> Decision:
        count = len(survey.sites)
        # As the decimal that the user wrote: in binary, 0.29 × 100 is just under 29.
        return Decision(Middle(keep=count - 2 * int(Fraction(str(self.trim)) * count)))

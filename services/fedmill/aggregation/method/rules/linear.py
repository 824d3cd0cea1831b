"""The mean and the sum."""

from typing import Literal

from pydantic import Field

from fedmill.aggregation.method.rules.base import Average, Decision, Rule, Total
from fedmill.aggregation.records import Json, Survey


class Mean(Rule):
    """The mean of the deltas, weighted by the sites' examples (McMahan et al. 2017)."""

    type: Literal["mean"] = "mean"
    weighted: bool = Field(True, description="With false, or under privacy, every site counts the same.")

    @property
    def weighs_examples(self) -> bool:
        return self.weighted

    def decide(self, survey: Survey, state: Json) -> Decision:
        return Decision(Average(survey.examples if self.weighted else [1] * len(survey.sites)))


class Sum(Rule):
    """The sum, for counts and histograms. Exact for integers."""

    type: Literal["sum"] = "sum"
    of: Literal["deltas", "uploads"] = Field(
        "deltas",
        description="With deltas, their sum is added to the model. With uploads, the next model is the sum of "
        "the sites' own values.",
    )

    def decide(self, survey: Survey, state: Json) -> Decision:
        return Decision(Total())

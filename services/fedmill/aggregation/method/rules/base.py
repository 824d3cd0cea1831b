"""The interface of an aggregation rule: from the deltas' norms it picks a recipe for the kernels to apply."""

from abc import abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Literal

from fedmill.aggregation.method.components import Component
from fedmill.aggregation.records import Floats, Json, Survey

MAX_GRAM_UPDATES = 2000


@dataclass(frozen=True)
class Average:
    """Σ weight·delta / Σ weight, with one weight for each row and none negative."""

    weights: Sequence[float] | Floats


@dataclass(frozen=True)
class Total:
    """Σ delta."""


@dataclass(frozen=True)
class Middle:
    """Per value, the mean of ``keep`` of the deltas of ``rows`` (by default all).

    They are those left when equally many are dropped at each end or, with ``nearest``, those nearest the
    median, ties going to the lower.
    """

    keep: int
    rows: Sequence[int] | None = None
    nearest: bool = False


Recipe = Average | Total | Middle


@dataclass(frozen=True)
class Decision:
    """A recipe, figures for the round's record, and the rule's next state."""

    recipe: Recipe
    measurements: Json = field(default_factory=dict)
    state: Json = field(default_factory=dict)


class Rule(Component):
    needs: ClassVar[Literal["nothing", "norms", "gram"]] = "nothing"
    """What the survey must hold. Anything but nothing costs a pass over the updates."""
    ignores_zeroed: ClassVar[bool] = False
    """Whether the survey leaves out the deltas that a filter has zeroed, so that it may be below ``fewest_updates``.

    Zero lies amid any honest deltas, so a rule that looks for the typical one would take a zeroed one for it.
    """

    @abstractmethod
    def decide(self, survey: Survey, state: Json) -> Decision:
        """``survey`` describes the filtered deltas. The same arguments must give the same decision."""

    @property
    def fewest_updates(self) -> int:
        return 1

    @property
    def weighs_examples(self) -> bool:
        return False

    def rows_to_judge(self, count: int, zeroed: Collection[int]) -> list[int]:
        return [row for row in range(count) if not (self.ignores_zeroed and row in zeroed)]

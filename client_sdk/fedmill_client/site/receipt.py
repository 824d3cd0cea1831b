"""What became of an answer."""

from concurrent.futures import Future
from contextvars import ContextVar
from dataclasses import astuple, dataclass

from fedmill_client.errors import Invalid

TAKING_TURNS = ContextVar("taking_turns", default=False)
"""Whether other sites wait for this thread, so that no round can end while it waits for one."""


@dataclass(frozen=True)
class Receipt:
    """What became of an answer. ``accepted`` is false if it came too late, and ``reason`` then says why."""

    accepted: bool
    round: int | None = None
    reason: str | None = None


class PendingReceipt(Receipt):
    """The receipt of an update whose protocol goes on in the background. Reading a field waits for its end."""

    _outcome: Future[Receipt]

    def __init__(self, outcome: Future[Receipt]) -> None:
        object.__setattr__(self, "_outcome", outcome)

    @property
    def is_settled(self) -> bool:
        return self._outcome.done()

    @property
    def accepted(self) -> bool:
        return self._result().accepted

    @property
    def round(self) -> int | None:
        return self._result().round

    @property
    def reason(self) -> str | None:
        return self._result().reason

    def _result(self) -> Receipt:
        if TAKING_TURNS.get() and not self.is_settled:
            raise Invalid(
                "a secure round ends only once the other simulated sites have had their turns; "
                "keep the receipt and read it later, or set concurrency to the number of sites"
            )
        return self._outcome.result()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Receipt) and astuple(self) == astuple(other)

    def __hash__(self) -> int:
        return hash(astuple(self))

    def __repr__(self) -> str:
        if not self.is_settled:
            return "Receipt(pending)"
        return (
            f"Receipt(failed: {error})"
            if (error := self._outcome.exception())
            else repr(self._outcome.result())
        )

"""The interface of a round protocol, with the rules of quorum, deadline and grace that all of them share."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from datetime import timedelta

from fedmill.federation import events
from fedmill.federation.lookup import spec_of
from fedmill.federation.rounds import absence, attendance, clock, sampling
from fedmill.federation.spec import Spec
from fedmill.federation.states import RoundState
from fedmill.storage.store import Transaction
from fedmill.storage.tables import Round, Run, Task, now
from fedmill_client.errors import Conflict, TooLate


class RoundProtocol(ABC):
    """Holds no state, and is called with the run locked. ``live`` is the run's rounds that have not ended."""

    tasks_outlive_rounds = False
    """If so, a task has no deadline and its update may be stale."""

    @abstractmethod
    def applies(self, spec: Spec) -> bool: ...

    @abstractmethod
    def may_open(self, live: list[Round]) -> bool:
        """Whether another round may open now."""

    @abstractmethod
    def offers_task(self, tx: Transaction, run: Run, site: str, live: list[Round], has_joined: bool) -> bool:
        """Whether the site gets a task in the first open round. If ``has_joined``, it has had one there."""

    @abstractmethod
    def round_for(self, tx: Transaction, run: Run, task: Task) -> tuple[Round, int]:
        """The round that an open task's update joins, and how many versions stale the update is there."""

    def too_late(self, run: Run, task: Task) -> TooLate:
        """The refusal of an update for a closed task."""
        return TooLate(f"round {task.round} went on without this update")

    def pending_task(self, tx: Transaction, run: Run, site: str) -> str | None:
        """The site's latest task whose update is accepted but is in no model yet."""
        return None

    def on_update(self, tx: Transaction, run: Run, round: Round, task: Task) -> None:  # noqa: B027
        """Called when the task's update has been accepted, before ``review``."""

    def on_left(self, tx: Transaction, run: Run, round: Round, sites: Collection[str]) -> None:  # noqa: B027
        """Called for each open round when these sites are out of the run, before ``review``."""

    def review(self, tx: Transaction, run: Run, round: Round) -> None:
        """Moves an open round on after an update, when a site is out, or when one of its times has passed."""
        time = clock.time_of(run)
        has_quorum = round.answers >= round.min_updates
        if has_quorum and round.grace is not None and round.grace_at is None:
            round.grace_at = time + timedelta(seconds=round.grace)
        past_deadline = round.deadline_at is not None and round.deadline_at <= time
        past_grace = round.grace_at is not None and round.grace_at <= time
        if round.answers >= round.updates_per_round or (
            has_quorum
            and (
                past_deadline or past_grace or round.overdue or absence.waits_only_for_absent(tx, run, round)
            )
        ):
            self.close(tx, run, round)
        elif past_deadline:
            if not round.overdue:
                round.overdue = True
                events.record(tx, run, "round.overdue", round=round.number, accepted=round.answers)
            if round.draws:
                sampling.draw(tx, run, round)
                round.deadline_at = None
                clock.start_deadline(run, round)

    def require_closable(self, tx: Transaction, run: Run, round: Round) -> None:
        """Raises ``Conflict`` unless an operator may close the open round with what it has."""
        fewest = max(spec_of(run).aggregator.fewest_updates, 1)
        if round.accepted < fewest:
            raise Conflict(
                f"round {round.number} has {round.accepted} updates, and its aggregator needs {fewest}"
            )

    def close(self, tx: Transaction, run: Run, round: Round) -> None:
        """Hands the round over to be aggregated. A protocol with phases calls this after its last one."""
        round.state, round.closed_at = RoundState.AGGREGATING, now()
        attendance.record(tx, run, round)
        sampling.forget(tx, round)
        events.record(tx, run, "round.closed", round=round.number, accepted=round.accepted)

    def on_completed(self, tx: Transaction, run: Run) -> None:  # noqa: B027
        """Called when a round has made its model."""

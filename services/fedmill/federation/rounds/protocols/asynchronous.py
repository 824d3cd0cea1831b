"""Buffered asynchronous rounds (FedBuff): an update joins whichever round is open when it arrives."""

from fedmill.federation import lookup, topics
from fedmill.federation.closing import close_tasks
from fedmill.federation.lookup import spec_of
from fedmill.federation.rounds import transitions
from fedmill.federation.rounds.protocols.base import RoundProtocol
from fedmill.federation.spec import Spec
from fedmill.federation.states import RoundState, TaskKind
from fedmill.storage.store import Transaction
from fedmill.storage.tables import Round, Run, Task
from fedmill_client.errors import TooLate

MAX_ROUNDS_AHEAD = 8
"""Tasks stop when this many rounds wait for a worker: more updates would only be staler."""


class Asynchronous(RoundProtocol):
    tasks_outlive_rounds = True

    def applies(self, spec: Spec) -> bool:
        return spec.mode == "async"

    def may_open(self, live: list[Round]) -> bool:
        return all(round.state != RoundState.OPEN for round in live)

    def offers_task(self, tx: Transaction, run: Run, site: str, live: list[Round], has_joined: bool) -> bool:
        """A fast site may run one round ahead, but is not set to work on an update that would be refused."""
        place = _place_in_line(tx, run, site, live)
        first_open = [round.state for round in live].index(RoundState.OPEN)
        return (
            place <= min(first_open + 1, MAX_ROUNDS_AHEAD)
            and run.completed_rounds + place < run.round_limit
            and not _too_stale(run, place)
        )

    def round_for(self, tx: Transaction, run: Run, task: Task) -> tuple[Round, int]:
        live = lookup.live_rounds(tx, run)
        place = _place_in_line(tx, run, task.site, live)
        staleness = run.completed_rounds + place - task.completed_rounds
        if run.completed_rounds + place >= run.round_limit:
            raise TooLate("the run's last round has no place left for this update")
        if refusal := _too_stale(run, staleness):
            raise refusal
        return live[place] if place < len(live) else transitions.open_next(tx, run), staleness

    def too_late(self, run: Run, task: Task) -> TooLate:
        return _too_stale(run, run.completed_rounds - task.completed_rounds) or super().too_late(run, task)

    def pending_task(self, tx: Transaction, run: Run, site: str) -> str | None:
        last = tx.execute(lookup.LAST_UPDATE, {"run_id": run.id, "site": site}).first()
        return last.uid if last and last.round > run.ended_rounds else None

    def close(self, tx: Transaction, run: Run, round: Round) -> None:
        super().close(tx, run, round)
        tx.signal(topics.tasks_of(run.name))

    def on_completed(self, tx: Transaction, run: Run) -> None:
        if (limit := spec_of(run).max_staleness) is not None:
            oldest = run.completed_rounds - limit
            close_tasks(tx, run, Task.kind == TaskKind.TRAIN, Task.completed_rounds < oldest)


def _place_in_line(tx: Transaction, run: Run, site: str, live: list[Round]) -> int:
    """The index of the live round that the site's next update would join, or one past the end for a new round.

    A site gives one update a round at most.
    """
    last = tx.execute(lookup.LAST_UPDATE, {"run_id": run.id, "site": site}).first()
    after = last.round if last else 0
    fits = (index for index, one in enumerate(live) if one.state == RoundState.OPEN and one.number > after)
    return next(fits, len(live))


def _too_stale(run: Run, staleness: int) -> TooLate | None:
    limit = spec_of(run).max_staleness
    if limit is None or staleness <= limit:
        return None
    return TooLate(f"the update started {staleness} versions ago, and max_staleness is {limit}")

"""Secure aggregation (Bonawitz et al. 2017): a synchronous round that stays open through five phases."""

from collections.abc import Collection

from sqlalchemy import select, update

from fedmill.federation import events
from fedmill.federation.closing import close_tasks
from fedmill.federation.rounds import clock, phases
from fedmill.federation.rounds.phases import Phase
from fedmill.federation.rounds.protocols.synchronous import Synchronous
from fedmill.federation.spec import Spec
from fedmill.federation.states import LAPSED, TaskState
from fedmill.storage.store import Transaction
from fedmill.storage.tables import Offer, Round, Run, Task
from fedmill_client.errors import Conflict
from fedmill_client.wire.secure import messages


class Secure(Synchronous):
    """The offers are collected by the ordinary rules of quorum, deadline and grace. ``close`` ends one phase."""

    def applies(self, spec: Spec) -> bool:
        return spec.secure is not None

    def offers_task(self, tx: Transaction, run: Run, site: str, live: list[Round], has_joined: bool) -> bool:
        """A site enters a round once, even if it has withdrawn from it."""
        own = select(Offer.task_id).where(phases.of_round(live[0]), Offer.site == site)
        may_offer = live[0].phase == Phase.OFFER and not has_joined and tx.scalar(own) is None
        return may_offer and super().offers_task(tx, run, site, live, has_joined)

    def on_update(self, tx: Transaction, run: Run, round: Round, task: Task) -> None:
        tx.get_one(Offer, task.id).phase, task.rejection = Phase.UPLOAD, None
        phases.start_wait(run, round)

    def on_left(self, tx: Transaction, run: Run, round: Round, sites: Collection[str]) -> None:
        """Their offers would lead to no upload, so they must not fill the quorum and shut others out."""
        if round.phase != Phase.OFFER:
            return
        theirs = update(Offer).where(phases.past(round, Phase.OFFER), Offer.site.in_(sites))
        lapsed = theirs.values(phase=LAPSED, withdrawn=True, message=None, figures=None)
        if tasks := tx.scalars(lapsed.returning(Offer.task_id)).all():
            tx.execute(update(Task).where(Task.id.in_(tasks)).values(state=TaskState.CLOSED))
            round.offered -= len(tasks)
            round.grace_at = round.grace_at if round.offered >= round.min_updates else None

    def review(self, tx: Transaction, run: Run, round: Round) -> None:
        if round.phase == Phase.OFFER:
            super().review(tx, run, round)
            return
        standing = phases.standing(tx, run, round)
        has_waited = round.grace_at is None or round.grace_at <= clock.time_of(run) or not standing.awaited
        has_enough = standing.sent >= phases.needed(round)
        if not (standing.awaited or standing.gone) or (
            has_enough and (has_waited or Phase(str(round.phase)).closes_at_threshold)
        ):
            self.close(tx, run, round)
        elif has_waited and not round.overdue:
            round.overdue, round.grace_at = True, None
            events.record(
                tx, run, "round.overdue", round=round.number, phase=round.phase, accepted=standing.sent
            )

    def require_closable(self, tx: Transaction, run: Run, round: Round) -> None:
        if round.threshold is None:
            sent, fewest = round.offered, phases.settings_of(run).floor
        else:
            sent, fewest = phases.standing(tx, run, round).sent, round.threshold
        if sent < fewest:
            raise Conflict(
                f"round {round.number} has {sent} sites in its {round.phase} phase, and a secure round never "
                f"goes on with fewer than its threshold of {fewest}; wait for more, or abandon the round"
            )

    def close(self, tx: Transaction, run: Run, round: Round) -> None:
        phase = Phase(str(round.phase))
        if phase is Phase.REVEAL:
            round.overdue, round.grace_at = False, None
            super().close(tx, run, round)
            return
        if phase is Phase.OFFER:
            settings = phases.settings_of(run)
            round.threshold = messages.threshold(round.offered, settings.min_sites, settings.colluders)
            close_tasks(tx, run, Task.round == round.number)
        elif not phase.closes_at_threshold:
            _leave_behind(tx, run, round, phase)
        round.phase = phase.onward[1]
        phases.wake_sites(tx, round)
        phases.start_wait(run, round)


def _leave_behind(tx: Transaction, run: Run, round: Round, phase: Phase) -> None:
    """The sites that have not sent this phase's message will not be in the sum."""
    late = phases.of_round(round) & (Offer.phase == phase.entry)
    if sites := sorted(tx.scalars(select(Offer.site).where(late))):
        tx.execute(
            update(Task).where(Task.id.in_(select(Offer.task_id).where(late))).values(state=TaskState.CLOSED)
        )
        events.record(tx, run, "round.dropouts", round=round.number, phase=phase, sites=sites)

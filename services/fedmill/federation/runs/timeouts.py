"""Closing rounds and finishing runs whose time is up, with no request. Any number of coordinators may do it."""

from sqlalchemy import select

from fedmill.federation import lookup
from fedmill.federation.rounds.protocols import protocol_of
from fedmill.federation.runs import lifecycle
from fedmill.federation.states import RoundState, RunState
from fedmill.storage.store import Store
from fedmill.storage.tables import Round, Run, now


def apply_clock(store: Store, shard_bytes: int) -> None:
    # A secure round that has its threshold is past its offers, which alone the deadline is for.
    past_deadline = (Round.deadline_at <= now()) & Round.threshold.is_(None)
    time_is_up = (past_deadline & (~Round.overdue | (Round.draws > 0))) | (Round.grace_at <= now())
    late_rounds = select(Round.run_id).where(
        Round.ended_at.is_(None), Round.state == RoundState.OPEN, time_is_up
    )
    due = select(Run.id).where(
        Run.state == RunState.RUNNING, Run.id.in_(late_rounds) | (Run.finish_by <= now())
    )
    with store.read() as tx:
        run_ids = tx.scalars(due).all()
    for run_id in run_ids:
        with store.write() as tx:
            if run := lookup.lock(tx, run_id):
                for round in lookup.live_rounds(tx, run):
                    if round.state == RoundState.OPEN:
                        protocol_of(run).review(tx, run, round)
                lifecycle.after_round(tx, run, shard_bytes)

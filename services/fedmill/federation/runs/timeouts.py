"""Closing rounds and finishing runs whose time is up, with no request. Any number of coordinators may do it."""

from sqlalchemy import bindparam, select

from fedmill.federation import lookup
from fedmill.federation.rounds.protocols import protocol_of
from fedmill.federation.runs import lifecycle
from fedmill.federation.states import RoundState, RunState
from fedmill.storage.store import Store
from fedmill.storage.tables import Round, Run, now

_NOW = bindparam("now", type_=Round.deadline_at.type)
# A secure round that has its threshold is past its offers, which alone the deadline is for.
_PAST_DEADLINE = (Round.deadline_at <= _NOW) & Round.threshold.is_(None)
_TIME_IS_UP = (_PAST_DEADLINE & (~Round.overdue | (Round.draws > 0))) | (Round.grace_at <= _NOW)
_LATE = select(Round.run_id).where(Round.ended_at.is_(None), Round.state == RoundState.OPEN, _TIME_IS_UP)
_DUE = select(Run.id).where(Run.state == RunState.RUNNING, Run.id.in_(_LATE) | (Run.finish_by <= _NOW))


def apply_clock(store: Store, shard_bytes: int) -> None:
    with store.read() as tx:
        run_ids = tx.connection().scalars(_DUE, {"now": now()}).all()
    for run_id in run_ids:
        with store.write() as tx:
            if run := lookup.lock(tx, run_id):
                for round in lookup.live_rounds(tx, run):
                    if round.state == RoundState.OPEN:
                        protocol_of(run).review(tx, run, round)
                lifecycle.after_round(tx, run, shard_bytes)

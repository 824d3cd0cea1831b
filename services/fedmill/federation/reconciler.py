"""What happens with no request: the clock closes rounds and finishes runs, and the sweep removes orphans.

Any number of coordinators may do this at once.
"""

import time

from sqlalchemy import select, union

from fedmill.federation import course, lookup, rounds
from fedmill.federation.states import RoundState, RunState
from fedmill.logs import log
from fedmill.storage.store import Store, blob_age
from fedmill.storage.tables import Job, Model, Part, Round, Run, Update, now


def apply_clock(store: Store) -> None:
    time_is_up = ((Round.deadline_at <= now()) & (~Round.overdue | (Round.draws > 0))) | (
        Round.grace_at <= now()
    )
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
                for round in rounds.live(tx, run):
                    if round.state == RoundState.OPEN:
                        rounds.review(tx, run, round)
                course.advance(tx, run)


def sweep(store: Store) -> None:
    """Removes the blobs that no row names and the scratch files that no one writes, once they are old.

    A row can take a blob only in the first half of that time (``Transaction.adopt``), so the two cannot race.
    """
    old = [key for key in store.blobs.keys(store.folder) if blob_age(key) > store.sweep_after]
    columns = (Model.blob, Model.state_blob, Update.blob, Part.blob, Job.output)
    with store.read() as tx:
        named = set(tx.scalars(union(*(select(column).where(column.is_not(None)) for column in columns))))
    if orphans := [key for key in old if key not in named]:
        store.blobs.delete(orphans)
        log.info("swept", orphans=len(orphans))
    sweep_scratch(store)


def sweep_scratch(store: Store) -> None:
    for path in store.blobs.scratch.iterdir():
        try:
            if time.time() - path.stat().st_mtime > store.sweep_after:
                path.unlink()
        except FileNotFoundError:
            continue

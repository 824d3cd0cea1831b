"""Decides what a run does next, by its kind and its round protocol."""

from fedmill.federation import events, lookup, queue, topics
from fedmill.federation.closing import close_tasks
from fedmill.federation.jobs import local_model
from fedmill.federation.models import evaluations, retention
from fedmill.federation.rounds import transitions
from fedmill.federation.rounds.protocols import protocol_of
from fedmill.federation.runs import exhaustion
from fedmill.federation.runs.kinds import kind_of
from fedmill.federation.states import RunState, TaskKind
from fedmill.storage.store import Transaction
from fedmill.storage.tables import Round, Run, Task, now


def advance(tx: Transaction, run: Run, live: list[Round] | None = None) -> None:
    """Opens a round or finishes the run, if either is due. Calling it again does no harm."""
    if run.state != RunState.RUNNING:
        return
    kind, live = kind_of(run), lookup.live_rounds(tx, run) if live is None else live
    kind.review(tx, run, live)
    if run.state != RunState.RUNNING:
        return
    live = exhaustion.cut_short(tx, run, live)
    if kind.needs_round(run, live):
        if protocol_of(run).may_open(live):
            kind.open_round(tx, run)
    elif not live and (notes := kind.conclude(tx, run)) is not None:
        end(tx, run, RunState.FINISHED, "; ".join(notes) or None)


def after_round(tx: Transaction, run: Run, shard_bytes: int) -> None:
    """A round may have closed or ended: queues the oldest one's job if it is due, and advances the run."""
    live = lookup.live_rounds(tx, run)
    if live and live[0].awaits_job:
        kind_of(run).queue_job(tx, run, live[0], shard_bytes)
    advance(tx, run, live)


def abandon_rounds(tx: Transaction, run: Run, reason: str) -> None:
    for round in lookup.live_rounds(tx, run):
        transitions.fail(tx, run, round, reason)
    close_tasks(tx, run, Task.kind != TaskKind.EVALUATE)
    queue.remove(tx, local_model.jobs_of(run))


def end(tx: Transaction, run: Run, state: RunState, reason: str | None = None) -> None:
    run.state, run.reason, run.ended_at = state, reason, now()
    run.paused_at = run.finish_by = None
    abandon_rounds(tx, run, f"the run was {state}")
    evaluations.close(tx, run, requested_too=state == RunState.CANCELLED)
    retention.tidy(tx, run)
    events.record(tx, run, f"run.{state}", reason=reason)
    tx.signal(topics.tasks_of(run.name))

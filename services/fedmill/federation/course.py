"""What a run does next."""

from datetime import timedelta

from sqlalchemy import select

from fedmill.federation import evaluations, events, inventory, jobs, retention, rounds, tally, topics
from fedmill.federation.closing import close_tasks
from fedmill.federation.lookup import spec_of
from fedmill.federation.names import listing
from fedmill.federation.states import RoundState, RunState, TaskKind
from fedmill.storage.store import Transaction
from fedmill.storage.tables import Job, Run, Task, Update, now


def advance(tx: Transaction, run: Run) -> None:
    """Does whatever the run's present state calls for. Calling it again does no harm."""
    live = rounds.live(tx, run)
    if live and live[0].state == RoundState.AGGREGATING and live[0].base is None:
        rounds.queue(tx, run, live[0])
    if run.state != RunState.RUNNING:
        return
    if run.completed_rounds + len(live) < run.round_limit:
        evaluations.stop_waiting(tx, run)
        if not live or (spec_of(run).is_async and all(one.state != RoundState.OPEN for one in live)):
            rounds.open_next(tx, run)
    elif not live:
        _conclude(tx, run)


def pause(tx: Transaction, run: Run, reason: str | None = None) -> None:
    run.state, run.reason, run.paused_at = RunState.PAUSED, reason, run.paused_at or now()
    events.record(tx, run, "run.paused", reason=reason)


def abandon_rounds(tx: Transaction, run: Run, reason: str) -> None:
    for round in rounds.live(tx, run):
        rounds.fail(tx, run, round, reason)
    close_tasks(tx, run, Task.kind == TaskKind.TRAIN)
    jobs.remove(tx, Job.run_id == run.id, Job.stage == jobs.LOCAL)


def end(tx: Transaction, run: Run, state: RunState, reason: str | None = None) -> None:
    run.state, run.reason, run.ended_at = state, reason, now()
    run.paused_at = run.finish_by = None
    abandon_rounds(tx, run, f"the run was {state}")
    evaluations.close(tx, run, requested_too=state == RunState.CANCELLED)
    retention.tidy(tx, run)
    events.record(tx, run, f"run.{state}", reason=reason)
    tx.signal(topics.tasks_of(run.name))


def _conclude(tx: Transaction, run: Run) -> None:
    """Training is over. Finishes the run once its last models have been scored."""
    spec = spec_of(run)
    notes = []
    if run.round_limit < spec.rounds:
        notes.append(f"another round would pass max_epsilon, so {run.completed_rounds} were completed")
    if spec.evaluate is not None:
        if run.finish_by is None:
            run.finish_by = now() + timedelta(seconds=spec.evaluate.deadline)
            _begin_last_evaluations(tx, run, spec.evaluate.cross_site)
        # Which model is best is known only once the last one has been scored.
        if spec.evaluate.cross_site and run.best and not _is_waiting(tx, run):
            evaluations.require(tx, run, run.best)
        if _is_waiting(tx, run):
            if now() < run.finish_by:
                return
            notes.append("evaluate.deadline passed before every site had reported")
        elif not run.evaluators:
            notes.append("no site asked for evaluate tasks")
        elif spec.best and run.best is None:
            reported = (
                listing(map(repr, tally.means(inventory.get(tx, run.id, run.latest).tally))) or "nothing"
            )
            notes.append(
                f"there is no best, which needs {spec.best.metric!r} from {spec.needed} sites; they reported {reported}"
            )
    end(tx, run, RunState.FINISHED, "; ".join(notes) or None)


def _begin_last_evaluations(tx: Transaction, run: Run, cross_site: bool) -> None:
    assert run.latest is not None
    close_tasks(tx, run, Task.kind == TaskKind.TRAIN)
    evaluations.require(tx, run, run.latest)
    if cross_site:
        shared = select(Update).where(
            Update.run_id == run.id, Update.blob.is_not(None), retention.is_shared()
        )
        for one in tx.scalars(shared.order_by(Update.task_id)).all():
            if model := inventory.find(tx, run.id, inventory.local_name(one.site, one.round)):
                evaluations.require(tx, run, model.name)
            elif not tx.scalar(select(Job.id).where(Job.stage == jobs.LOCAL, Job.shard == one.task_id)):
                jobs.enqueue(tx, run.id, one.round, jobs.LOCAL, [one.task_id], "cpu")


def _is_waiting(tx: Transaction, run: Run) -> bool:
    unmade = tx.scalar(select(Job.id).where(Job.run_id == run.id, Job.stage == jobs.LOCAL).limit(1))
    return unmade is not None or bool(evaluations.awaited(tx, run))

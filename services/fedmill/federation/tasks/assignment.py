"""Handing tasks to sites."""

import uuid
from collections.abc import Collection, Iterable
from datetime import timedelta

from sqlalchemy import bindparam, select

from fedmill.federation import lookup
from fedmill.federation.models import evaluations, inventory
from fedmill.federation.names import is_storable
from fedmill.federation.rounds import clock
from fedmill.federation.rounds.protocols import protocol_of
from fedmill.federation.runs.kinds import kind_of
from fedmill.federation.states import RoundState, RunState, TaskKind, TaskState
from fedmill.federation.tasks import standing
from fedmill.storage.store import Transaction
from fedmill.storage.tables import Evaluation, Model, Run, Task, Update, now
from fedmill_client.errors import RunOver

AFTER_FAILURE = timedelta(seconds=30)
"""How long a site that could not do its train task waits before it is offered the task again."""

_OF_SITE = (Task.run_id == bindparam("run_id"), Task.site == bindparam("site"))
_LAST = select(Task).where(*_OF_SITE, Task.kind == bindparam("kind")).order_by(Task.id.desc()).limit(1)
_BY_UID = select(Task).where(Task.uid.in_(bindparam("uids", expanding=True)))
_LAST_COUNTED = lookup.LAST_UPDATE.join(
    Model, (Model.run_id == Update.run_id) & (Model.round == Update.round)
).where(Model.in_lineage, Update.round <= bindparam("round"))


def find(tx: Transaction, uids: Iterable[str]) -> dict[str, Task]:
    """These tasks by id, in one statement. To change them, lock their run first."""
    wanted = [uid for uid in uids if is_storable(uid)]
    return {task.uid: task for task in tx.scalars(_BY_UID, {"uids": wanted})} if wanted else {}


def take(tx: Transaction, run: Run, site: str, kinds: Collection[TaskKind], follow: bool) -> Task | None:
    """The task that the site holds, else a new one, else None for now.

    With ``follow``, a finished run is not over: an admin may yet ask for an evaluation.
    """
    if lookup.decline_of(tx, run, site):
        return None
    evaluates = TaskKind.EVALUATE in kinds
    if evaluates:
        evaluations.register(tx, run, site)
    last = {kind: tx.scalar(_LAST, {"run_id": run.id, "site": site, "kind": kind}) for kind in sorted(kinds)}
    for task in last.values():
        if task and task.state == TaskState.OPEN and not _is_resting(task):
            standing.note_taken_again(task)
            return task

    gives_evaluations = evaluates and run.state in (RunState.RUNNING, RunState.FINISHED)
    evaluation = evaluations.due(tx, run, site) if gives_evaluations else None
    of_rounds = kind_of(run).task_kind
    trains = of_rounds in kinds and run.state == RunState.RUNNING
    train_first = trains and (evaluation is None or _is_outrun(run, last, evaluation))
    if train_first and (task := _round_task(tx, run, site, last[of_rounds])):
        return task
    if evaluation:
        task = Task(kind=TaskKind.EVALUATE, model=evaluation.model, evaluation_id=evaluation.id)
        return _issue(tx, run, site, task, counted=True)
    if run.ended_at and not (follow and run.state == RunState.FINISHED):
        raise RunOver(f"run {run.name!r} is {run.state}")
    return None


def close(task: Task, state: TaskState = TaskState.CLOSED) -> None:
    task.state, task.ended_at = state, now()


def _is_outrun(run: Run, last: dict[TaskKind, Task | None], due: Evaluation) -> bool:
    """Whether rounds went by while the site was scoring. If evaluations still came first, it would never train."""
    scored, trained = last[TaskKind.EVALUATE], last[TaskKind.TRAIN]
    if scored is None or scored.ended_at is None or (trained and trained.id > scored.id):
        return False
    return run.completed_rounds > scored.completed_rounds and due.created_at < scored.ended_at


def _is_closed(task: Task | None) -> bool:
    return task is not None and task.state == TaskState.CLOSED


def _is_resting(task: Task) -> bool:
    return task.failed_at is not None and now() < task.failed_at + AFTER_FAILURE


def _round_task(tx: Transaction, run: Run, site: str, last: Task | None) -> Task | None:
    live = lookup.live_rounds(tx, run)
    round = next((one for one in live if one.state == RoundState.OPEN), None)
    if round is None or (last and last.state == TaskState.OPEN):
        return None
    kind = kind_of(run)
    if (pinned := kind.pinned_sites(tx, run)) is not None and site not in pinned:
        return None
    clock.start_deadline(run, round)
    has_joined = last is not None and last.round == round.number
    # A task of a round that is still open was closed because the site was out, and now it is back.
    if not protocol_of(run).offers_task(tx, run, site, live, has_joined and not _is_closed(last)):
        return None
    round.joined += not has_joined
    task = Task(kind=kind.task_kind, model=run.latest, round=round.number)
    return _issue(tx, run, site, task, counted=last is not None)


def _issue(tx: Transaction, run: Run, site: str, task: Task, *, counted: bool) -> Task:
    """``counted`` is false where the site cannot have given an update yet."""
    task.uid, task.run_id, task.site = uuid.uuid4().hex, run.id, site
    task.state, task.completed_rounds = TaskState.OPEN, run.completed_rounds
    if counted and task.model is not None:
        task.last_counted = last_counted(tx, run, site, task.model)
        task.last_accepted = protocol_of(run).pending_task(tx, run, site)
    tx.add(task)
    tx.flush()
    return task


def last_counted(tx: Transaction, run: Run, site: str, name: str) -> str | None:
    """The site's latest task that went into this model or one of its ancestors."""
    key = {"run_id": run.id, "site": site}
    if name == run.latest:
        return tx.scalars(_LAST_COUNTED, {**key, "round": run.ended_rounds}).first()
    model = inventory.get(tx, run.id, name)
    while not model.in_lineage:
        if uid := tx.scalar(lookup.LAST_UPDATE.where(Update.round == model.round), key):
            return str(uid)
        model = inventory.get(tx, run.id, model.parent)
    return tx.scalars(_LAST_COUNTED, {**key, "round": model.round or 0}).first()

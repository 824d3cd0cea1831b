"""Handing tasks to sites."""

import uuid
from collections.abc import Collection, Iterable
from datetime import timedelta

from sqlalchemy import bindparam, select

from fedmill.federation import evaluations, inventory, lookup, rounds, sampling
from fedmill.federation.lookup import spec_of
from fedmill.federation.names import is_storable
from fedmill.federation.states import RoundState, RunState, TaskKind, TaskState
from fedmill.storage.store import Transaction
from fedmill.storage.tables import Evaluation, Model, Round, Run, Task, Update, now
from fedmill_client.errors import NotFound, RunOver

AFTER_FAILURE = timedelta(seconds=30)
"""How long a site that could not do its train task waits before it is offered the task again."""
MAX_ROUNDS_AHEAD = 8
"""Under ``async``, tasks stop when this many rounds wait for a worker: more would only be staler."""

_OF_SITE = (Task.run_id == bindparam("run_id"), Task.site == bindparam("site"))
_LAST = select(Task).where(*_OF_SITE, Task.kind == bindparam("kind")).order_by(Task.id.desc()).limit(1)
_BY_UID = select(Task).where(Task.uid.in_(bindparam("uids", expanding=True)))
_LAST_UPDATE = (
    select(Task.uid, Update.round)
    .join(Task, Task.id == Update.task_id)
    .where(Update.run_id == bindparam("run_id"), Update.site == bindparam("site"))
    .order_by(Update.round.desc())
    .limit(1)
)
_LAST_COUNTED = _LAST_UPDATE.join(
    Model, (Model.run_id == Update.run_id) & (Model.round == Update.round)
).where(Model.in_lineage, Update.round <= bindparam("round"))


def preload(tx: Transaction, uids: Iterable[str]) -> None:
    """Fetches in one statement the tasks that ``get`` will be asked for. To change them, lock their run first."""
    if wanted := [uid for uid in uids if is_storable(uid)]:
        tx.fetched.update({("task", task.uid): task for task in tx.scalars(_BY_UID, {"uids": wanted})})


def get(tx: Transaction, uid: str, site: str) -> tuple[Run, Task]:
    """A site's own task, with its run. Another site's is as unknown as one that does not exist."""
    if ("task", uid) not in tx.fetched:
        preload(tx, [uid])
    task = tx.fetched.get(("task", uid))
    run = tx.get(Run, task.run_id) if task and task.site == site else None
    if task is None or run is None:
        raise NotFound(f"site {site!r} has no task {uid[:80]!r}")
    tx.fetched["run", run.name] = run
    return run, task


def take(tx: Transaction, run: Run, site: str, kinds: Collection[TaskKind], follow: bool) -> Task | None:
    """The task that the site holds, else a new one, else None for now.

    With ``follow``, a finished run is not over: an admin may yet ask for an evaluation.
    """
    lookup.require_member(run, site)
    evaluates = TaskKind.EVALUATE in kinds
    if evaluates:
        evaluations.register(tx, run, site)
    last = {kind: tx.scalar(_LAST, {"run_id": run.id, "site": site, "kind": kind}) for kind in sorted(kinds)}
    for task in last.values():
        if task and task.state == TaskState.OPEN and not _is_resting(task):
            return task

    gives_evaluations = evaluates and run.state in (RunState.RUNNING, RunState.FINISHED)
    evaluation = evaluations.due(tx, run, site) if gives_evaluations else None
    trains = TaskKind.TRAIN in kinds and run.state == RunState.RUNNING
    train_first = trains and (evaluation is None or _is_outrun(run, last, evaluation))
    if train_first and (task := _train_task(tx, run, site, last[TaskKind.TRAIN])):
        return task
    if evaluation:
        task = Task(kind=TaskKind.EVALUATE, model=evaluation.model, evaluation_id=evaluation.id)
        return _issue(tx, run, site, task, counted=True)
    if run.ended_at and not (follow and run.state == RunState.FINISHED):
        raise RunOver(f"run {run.name!r} is {run.state}")
    return None


def close(task: Task, state: TaskState = TaskState.CLOSED) -> None:
    task.state, task.ended_at = state, now()


def place_in_line(tx: Transaction, run: Run, site: str, live: list[Round]) -> int:
    """Under ``async``, the index among the live rounds of the one that the site's next update would join.

    A site gives one update a round at most. The index is one past the end if a new round is needed.
    """
    last = tx.execute(_LAST_UPDATE, {"run_id": run.id, "site": site}).first()
    after = last.round if last else 0
    fits = (index for index, one in enumerate(live) if one.state == RoundState.OPEN and one.number > after)
    return next(fits, len(live))


def _is_outrun(run: Run, last: dict[TaskKind, Task | None], due: Evaluation) -> bool:
    """Whether rounds went by while the site was scoring. If evaluations still came first, it would never train."""
    scored, trained = last[TaskKind.EVALUATE], last[TaskKind.TRAIN]
    if scored is None or scored.ended_at is None or (trained and trained.id > scored.id):
        return False
    return run.completed_rounds > scored.completed_rounds and due.created_at < scored.ended_at


def _is_resting(task: Task) -> bool:
    return task.failed_at is not None and now() < task.failed_at + AFTER_FAILURE


def _train_task(tx: Transaction, run: Run, site: str, last: Task | None) -> Task | None:
    live = rounds.live(tx, run)
    round = next((one for one in live if one.state == RoundState.OPEN), None)
    if round is None or (last and last.state == TaskState.OPEN):
        return None
    rounds.start_deadline(run, round)
    has_joined = last is not None and last.round == round.number
    if spec_of(run).is_async:
        if not _is_worth_training(tx, run, site, live, round):
            return None
    elif has_joined or not sampling.admits(tx, run, round, site):
        return None
    round.joined += not has_joined
    task = Task(kind=TaskKind.TRAIN, model=run.latest, round=round.number)
    return _issue(tx, run, site, task, counted=last is not None)


def _is_worth_training(tx: Transaction, run: Run, site: str, live: list[Round], first_open: Round) -> bool:
    """A fast site may run one round ahead, but is not set to work on an update that would be refused."""
    place = place_in_line(tx, run, site, live)
    limit = spec_of(run).max_staleness
    return (
        place <= min(live.index(first_open) + 1, MAX_ROUNDS_AHEAD)
        and run.completed_rounds + place < run.round_limit
        and (limit is None or place <= limit)
    )


def _issue(tx: Transaction, run: Run, site: str, task: Task, *, counted: bool) -> Task:
    """``counted`` is false where the site cannot have given an update yet."""
    task.uid, task.run_id, task.site = uuid.uuid4().hex, run.id, site
    task.state, task.completed_rounds = TaskState.OPEN, run.completed_rounds
    if counted:
        task.last_counted = _last_counted(tx, run, site, task.model)
        if spec_of(run).is_async:
            waiting = _LAST_UPDATE.where(Update.round > run.ended_rounds)
            task.last_accepted = tx.scalar(waiting, {"run_id": run.id, "site": site})
    tx.add(task)
    tx.flush()
    return task


def _last_counted(tx: Transaction, run: Run, site: str, name: str) -> str | None:
    """The site's latest task that went into this model or one of its ancestors."""
    key = {"run_id": run.id, "site": site}
    if name == run.latest:
        return tx.scalars(_LAST_COUNTED, {**key, "round": run.ended_rounds}).first()
    model = inventory.get(tx, run.id, name)
    while not model.in_lineage:
        if uid := tx.scalar(_LAST_UPDATE.where(Update.round == model.round), key):
            return str(uid)
        model = inventory.get(tx, run.id, model.parent)
    return tx.scalars(_LAST_COUNTED, {**key, "round": model.round or 0}).first()

"""Handing tasks to sites."""

import uuid
from collections.abc import Iterable, Sequence
from datetime import timedelta
from functools import cached_property
from typing import NamedTuple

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
from fedmill.storage.tables import Evaluation, Model, Round, Run, Site, Task, Update, now
from fedmill_client.errors import RunOver

AFTER_FAILURE = timedelta(seconds=30)
"""How long a site that could not do its train task waits before it is offered the task again."""

_BY_UID = select(Task).where(Task.uid.in_(bindparam("uids", expanding=True)))
# Each of the next two looks into an index once for each site, however long the run's history is.
_OF_SITES = Site.name.in_(bindparam("sites", expanding=True))
_LAST_ID = (
    select(Task.id)
    .where(Task.run_id == bindparam("run_id"), Task.site == Site.name, Task.kind == bindparam("kind"))
    .order_by(Task.id.desc())
    .limit(1)
    .correlate(Site)
)
_LAST = select(Task).where(Task.id.in_(select(_LAST_ID.scalar_subquery()).where(_OF_SITES)))
_LAST_COUNTED = select(
    Site.name,
    select(Task.uid)
    .join(Update, Task.id == Update.task_id)
    .join(Model, (Model.run_id == Update.run_id) & (Model.round == Update.round))
    .where(Update.run_id == bindparam("run_id"), Update.site == Site.name)
    .where(Model.in_lineage, Update.round <= bindparam("round"))
    .order_by(Update.round.desc())
    .limit(1)
    .scalar_subquery(),
).where(_OF_SITES)


class Request(NamedTuple):
    site: str
    kinds: frozenset[TaskKind]
    follows: bool
    """A finished run is not over for it: an admin may yet ask for an evaluation."""


class Taken(NamedTuple):
    task: Task
    is_new: bool


def find(tx: Transaction, uids: Iterable[str]) -> dict[str, Task]:
    """These tasks by id, in one statement. To change them, lock their run first."""
    wanted = [uid for uid in uids if is_storable(uid)]
    return {task.uid: task for task in tx.scalars(_BY_UID, {"uids": wanted})} if wanted else {}


def take(tx: Transaction, run: Run, requests: Sequence[Request]) -> list[Taken | RunOver | None]:
    """For each request the task that its site holds, else a new one, else None for now."""
    handout = _Handout(tx, run, requests)
    outcomes = [handout.serve(request) for request in requests]
    with tx.no_autoflush:  # So that each new task is written once, and whole.
        handout.recall_updates()
    return outcomes


def is_over(tx: Transaction, run: Run, request: Request) -> bool:
    """Whether the run has ended, and has nothing more for this request."""
    if run.state != RunState.FINISHED:
        return run.ended_at is not None
    if request.follows or TaskKind.EVALUATE not in request.kinds:
        return not request.follows
    last = tx.scalar(_LAST, {"run_id": run.id, "kind": TaskKind.EVALUATE, "sites": [request.site]})
    return not (last and last.state == TaskState.OPEN) and evaluations.due(tx, run, request.site) is None


def close(task: Task, state: TaskState = TaskState.CLOSED) -> None:
    task.state, task.ended_at = state, now()


def last_counted(tx: Transaction, run: Run, site: str, name: str) -> str | None:
    """The site's latest task that went into this model or one of its ancestors."""
    if name == run.latest:
        return _counted_up_to(tx, run, [site], run.ended_rounds).get(site)
    model, key = inventory.get(tx, run.id, name), {"run_id": run.id, "site": site}
    while not model.in_lineage:
        if uid := tx.scalar(lookup.LAST_UPDATE.where(Update.round == model.round), key):
            return str(uid)
        model = inventory.get(tx, run.id, model.parent)
    return _counted_up_to(tx, run, [site], model.round or 0).get(site)


class _Handout:
    """Serves many sites with the statements that one would need."""

    def __init__(self, tx: Transaction, run: Run, requests: Sequence[Request]) -> None:
        self._tx, self._run = tx, run
        self._last: dict[tuple[str, str], Task] = {}
        self._returning: list[Task] = []
        """The new tasks of sites that may have given an update before."""
        for kind in {kind for request in requests for kind in request.kinds}:
            sites = [request.site for request in requests if kind in request.kinds]
            for task in tx.scalars(_LAST, {"run_id": run.id, "kind": kind, "sites": sites}):
                self._last[task.site, kind] = task

    def serve(self, request: Request) -> Taken | RunOver | None:
        tx, run, site = self._tx, self._run, request.site
        if is_over(tx, run, request):
            return RunOver(f"run {run.name!r} is {run.state}")
        if lookup.decline_of(tx, run, site):
            return None
        if TaskKind.EVALUATE in request.kinds:
            evaluations.register(tx, run, site)
        return self._choose(request)

    def recall_updates(self) -> None:
        """Tells each new task which of its site's updates have counted."""
        tx, run = self._tx, self._run
        on_latest = [task.site for task in self._returning if task.model == run.latest]
        counted = _counted_up_to(tx, run, on_latest, run.ended_rounds) if on_latest else {}
        for task in self._returning:
            site, model = task.site, str(task.model)
            task.last_counted = counted[site] if model == run.latest else last_counted(tx, run, site, model)
            task.last_accepted = protocol_of(run).pending_task(tx, run, site)

    @cached_property
    def _live(self) -> list[Round]:
        return lookup.live_rounds(self._tx, self._run)

    def _choose(self, request: Request) -> Taken | None:
        tx, run, site = self._tx, self._run, request.site
        last = {kind: self._last.get((site, kind)) for kind in sorted(request.kinds)}
        for task in last.values():
            if task and task.state == TaskState.OPEN and not _is_resting(task):
                standing.note_taken_again(task)
                return Taken(task, False)

        evaluates = TaskKind.EVALUATE in last and run.state in (RunState.RUNNING, RunState.FINISHED)
        evaluation = evaluations.due(tx, run, site) if evaluates else None
        of_rounds = kind_of(run).task_kind
        trains = of_rounds in last and run.state == RunState.RUNNING
        train_first = trains and (evaluation is None or _is_outrun(run, last, evaluation))
        if train_first and (taken := self._round_task(site, last[of_rounds])):
            return taken
        if evaluation:
            task = Task(kind=TaskKind.EVALUATE, model=evaluation.model, evaluation_id=evaluation.id)
            return self._issue(site, task, is_first=False)
        return None

    def _round_task(self, site: str, last: Task | None) -> Taken | None:
        tx, run = self._tx, self._run
        round = next((one for one in self._live if one.state == RoundState.OPEN), None)
        if round is None or (last and last.state == TaskState.OPEN):
            return None
        kind = kind_of(run)
        if (pinned := kind.pinned_sites(tx, run)) is not None and site not in pinned:
            return None
        clock.start_deadline(run, round)
        has_joined = last is not None and last.round == round.number
        # A task of a round that is still open was closed because the site was out, and now it is back.
        if not protocol_of(run).offers_task(tx, run, site, self._live, has_joined and not _is_closed(last)):
            return None
        round.joined += not has_joined
        task = Task(kind=kind.task_kind, model=run.latest, round=round.number)
        return self._issue(site, task, is_first=last is None)

    def _issue(self, site: str, task: Task, *, is_first: bool) -> Taken:
        task.uid, task.run_id, task.site, task.created_at = uuid.uuid4().hex, self._run.id, site, now()
        task.state, task.completed_rounds = TaskState.OPEN, self._run.completed_rounds
        self._tx.add(task)
        self._last[site, task.kind] = task
        if not is_first and task.model is not None:
            self._returning.append(task)
        return Taken(task, True)


def _counted_up_to(tx: Transaction, run: Run, sites: list[str], round: int) -> dict[str, str | None]:
    return dict(tx.execute(_LAST_COUNTED, {"run_id": run.id, "sites": sites, "round": round}).all())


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

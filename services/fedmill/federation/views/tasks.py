"""A task as its site gets it, and as an operator sees it afterwards."""

from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import Field
from sqlalchemy import ColumnElement, bindparam, select, union_all

from fedmill.federation.lookup import spec_of
from fedmill.federation.privacy import accounts
from fedmill.federation.rounds import scheduling, steps
from fedmill.federation.rounds.phases import Phase
from fedmill.federation.rounds.protocols import protocol_of
from fedmill.federation.states import LAPSED, RoundState, TaskKind, TaskState
from fedmill.federation.tasks import standing
from fedmill.federation.tasks.standing import Standing
from fedmill.federation.views import site_spec
from fedmill.federation.views.base import (
    Digest,
    Metrics,
    ModelName,
    Page,
    ProjectName,
    RunName,
    SiteName,
    TaskId,
    Values,
    View,
    Window,
    page,
)
from fedmill.storage import tables
from fedmill.storage.store import Transaction

_SETTING = (
    select(
        tables.Model.sha256,
        tables.Model.size,
        tables.Model.blob,
        *site_spec.FROZEN,
        tables.Round.as_opened,
        tables.Round.deadline_at,
        tables.Round.secure_id,
    )
    .select_from(tables.Run)
    .outerjoin(
        tables.Model, (tables.Model.run_id == tables.Run.id) & (tables.Model.name == bindparam("model"))
    )
    .outerjoin(
        tables.Round, (tables.Round.run_id == tables.Run.id) & (tables.Round.number == bindparam("round"))
    )
    .where(tables.Run.id == bindparam("run_id"))
)


class Task(View):
    id: TaskId
    kind: TaskKind
    state: TaskState
    run: RunName
    run_id: int
    project: ProjectName
    site: SiteName
    round: int | None
    """Null for an evaluate task."""
    completed_rounds: int
    rounds: int
    model: ModelName
    """The model to start from, at `/v1/runs/{run}/models/{model}/weights`. Empty in an analyse task."""
    model_sha256: Digest
    model_size: int
    request: Annotated[dict[str, Any] | None, Field(examples=[None])]
    """What an analyse task asks for, until its step is done."""
    analysis_id: Annotated[str | None, Field(examples=[None])]
    """Random, and the same in all rounds of one analysis."""
    config: Values
    deadline: datetime | None
    last_counted: TaskId | None
    """This site's latest task that went into the model's lineage."""
    last_accepted: TaskId | None
    """This site's latest task whose update counts: `last_counted`, or under `async` perhaps a later one."""
    frozen: list[str]
    local: list[str]
    buffers: list[str]
    compression: Literal["bf16", "int8"] | None
    data: dict[str, Any] | None
    """This site's own data descriptor."""
    contract: dict[str, Any] | None
    """The terms for this kind of task's answer."""
    dp_steps_spent: list[dict[str, Any]]
    """Under `privacy` with the unit record, what the coordinator has charged this site in this run."""
    spec: Annotated[dict[str, Any], Field(examples=[{"name": "sepsis", "rounds": 20}])]
    """The run's spec as the task's round froze it, with no site's name or URI."""
    secure_round: Annotated[str | None, Field(examples=[None])]
    """The random id of the task's round, if that is secure."""


class Failure(View):
    reason: Annotated[str, Field(examples=["the file has no column 'age'"])]
    field: Annotated[str | None, Field(examples=["age"])]


class Rejection(View):
    code: Annotated[str, Field(examples=["not_finite"])]
    detail: Annotated[str, Field(examples=["tensor 'fc.weight' holds NaN"])]


class Progress(View):
    fraction: float | None
    message: str | None
    at: datetime


class TaskRecord(View):
    id: TaskId
    kind: TaskKind
    site: SiteName
    state: Literal["open", "answered", "failed", "declined", "closed"]
    """`failed`: the site said that it cannot do it. `declined`: it turned the run down, and `failure` says why.
    `closed`: the run went on without an answer."""
    standing: Standing
    """Where the site stands now; `failure` and `rejection` stay after it has gone back to work. `silent`: nothing
    was heard for five minutes, or for one after it reported progress."""
    heard_at: datetime
    """When the site last took the task, reported progress, failed or was refused."""
    round: int | None
    model: ModelName
    """Empty in an analysis."""
    progress: Progress | None
    failure: Failure | None
    rejection: Rejection | None
    """Why its latest refused answer was refused."""
    failures: int
    rejections: int
    """How often the site has failed it, and how many of its answers were refused."""
    examples: int | None
    metrics: Metrics | None
    extras: Values | None
    phase: Phase | None
    """In a secure round, the last phase in which the site sent its message."""
    counted_in: int | None
    """The round that holds its update. Under `async` it may be later than `round`."""
    created_at: datetime
    ended_at: datetime | None


class Receipt(View):
    """The answer is accepted and durable."""

    task: TaskId
    round: int | None = None
    """The round that counts the update."""
    sha256: Digest | None = None
    """Of the update as it arrived."""


class Part(View):
    number: int
    size: int
    sha256: Digest


class TakenTask(Task):
    model_file: Annotated[str | None, Field(exclude_if=lambda file: file is None, examples=["CAAAAAAA"])] = (
        None
    )
    """With `inline`: the model's safetensors file in base64, if the task is new and the file is small."""


def setting_of(tx: Transaction, run: tables.Run, model: str | None, round: int | None) -> Any:
    """What all tasks of that model and round have in common."""
    return tx.execute(_SETTING, {"run_id": run.id, "model": model, "round": round}).one()


def show(tx: Transaction, run: tables.Run, task: tables.Task, setting: Any = None) -> Task:
    spec, setting = spec_of(run), setting or setting_of(tx, run, task.model, task.round)
    has_round = task.round is not None
    config = setting.config if has_round else scheduling.scoring_config(tx, run, task.model)
    analysis = steps.progress(tx, run) if task.kind == TaskKind.ANALYSE else None
    round_deadline = None if protocol_of(run).tasks_outlive_rounds else setting.deadline_at
    return Task.of(
        task,
        id=task.uid,
        run=run.name,
        project=run.project,
        secure_round=setting.secure_id,
        spec=site_spec.of_round(run, setting) if has_round else site_spec.of_run(run) | {"config": config},
        rounds=setting.rounds or run.round_limit,
        model=task.model or "",
        model_sha256=setting.sha256 or "",
        model_size=setting.size or 0,
        request=analysis.request if analysis and task.completed_rounds == run.completed_rounds else None,
        analysis_id=analysis.uid if analysis else None,
        config=config,
        deadline=round_deadline if has_round else run.finish_by,
        last_accepted=task.last_accepted or task.last_counted,
        frozen=spec.frozen,
        local=spec.local,
        buffers=spec.buffers,
        compression=spec.compression,
        data=spec.data and spec.data.descriptor(task.site),
        contract=spec.terms(TaskKind(task.kind).answer),
        dp_steps_spent=account.steps if (account := accounts.find(tx, run, task.site)) else [],
    )


def counted_in(round: tables.Round) -> ColumnElement[bool]:
    """The tasks whose updates the round holds or may yet get, and those of its own that ended without one."""
    task, update = tables.Task, tables.Update
    of_run = select(task.id).where(task.run_id == round.run_id)
    has_update = select(update.task_id).where(update.task_id == task.id).exists()
    parts = [
        select(update.task_id).where(update.run_id == round.run_id, update.round == round.number),
        of_run.where(task.round == round.number, task.ended_at.is_not(None), ~has_update),
    ]
    if round.state == RoundState.OPEN:
        parts.append(of_run.where(task.ended_at.is_(None), task.round.is_not(None)))
    return task.id.in_(union_all(*parts))


def list_records(
    tx: Transaction, run: tables.Run, which: ColumnElement[bool], window: Window
) -> Page[TaskRecord]:
    query = select(tables.Task).where(tables.Task.run_id == run.id, which)
    return page(tx, query, tables.Task.id, window, lambda rows: _records(tx, rows))


def _records(tx: Transaction, tasks: Sequence[tables.Task]) -> list[TaskRecord]:
    ids = [task.id for task in tasks]
    updates = {
        row.task_id: row for row in tx.scalars(select(tables.Update).where(tables.Update.task_id.in_(ids)))
    }
    reports = {
        row.task_id: row for row in tx.scalars(select(tables.Report).where(tables.Report.task_id.in_(ids)))
    }
    offers = select(tables.Offer.task_id, tables.Offer.phase).where(tables.Offer.task_id.in_(ids))
    phases = {row.task_id: row.phase for row in tx.execute(offers) if row.phase != LAPSED}
    records = []
    for task in tasks:
        answer = updates.get(task.id) or reports.get(task.id)
        stands = standing.of(task)
        records.append(
            TaskRecord.of(
                task,
                id=task.uid,
                model=task.model or "",
                state=stands if stands in (Standing.FAILED, Standing.DECLINED) else task.state,
                standing=stands,
                heard_at=standing.heard_at(task),
                examples=answer and answer.examples,
                metrics=answer and answer.metrics,
                extras=answer and answer.extras,
                phase=phases.get(task.id),
                counted_in=updates[task.id].round if task.id in updates else None,
            )
        )
    return records

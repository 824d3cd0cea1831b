"""A site's work: waiting for a task, and saying how it goes."""

import asyncio
from contextlib import suppress
from typing import Annotated

from fastapi import Query, Response
from pydantic import Field

from fedmill.coordinator import guard
from fedmill.coordinator.call import Call, TheAuthenticator, TheWakeups, ThisCall
from fedmill.coordinator.guard import allow
from fedmill.coordinator.parameters import Body, RunName, TaskId
from fedmill.federation import topics
from fedmill.federation.access.authorization import Action
from fedmill.federation.privacy import declarations
from fedmill.federation.runs import membership
from fedmill.federation.states import RunState, TaskKind
from fedmill.federation.tasks import answers, assignment, wishes
from fedmill.federation.tasks.wishes import Wish
from fedmill.federation.views import tasks as views
from fedmill.federation.views.base import View
from fedmill.storage.store import Transaction
from fedmill.storage.tables import Run, now
from fedmill_client.errors import Forbidden, NotFound

router = guard.router("Tasks")
MAX_WAIT_SECONDS = 300
UNSIGNALLED_LOOK_SECONDS = 0.2
_NOTHING = {204: {"description": "Nothing yet."}}
_KIND = f"({'|'.join(TaskKind)})"

Wait = Annotated[float, Query(ge=0, le=MAX_WAIT_SECONDS, description="Seconds to wait for one.")]
Kinds = Annotated[str, Query(pattern=f"^{_KIND}(,{_KIND})*$", examples=["train,evaluate"])]
Supports = Annotated[
    str,
    Query(description="The protocols that the client speaks, with commas between. A run may require some."),
]


class FailureRequest(Body):
    reason: Annotated[str, Field(min_length=1, max_length=2000, examples=["the file has no column 'age'"])]
    field: Annotated[str | None, Field(max_length=200, examples=["age"])] = None
    data_changed: Annotated[bool, Field(strict=True)] = False
    """In an analysis: the site's data is not that of the earlier rounds. The run then pauses."""


class ProgressRequest(Body):
    fraction: Annotated[float | None, Field(ge=0, le=1, strict=True, examples=[0.4])] = None
    message: Annotated[str | None, Field(max_length=200, examples=["epoch 2 of 5"])] = None


class Wanted(View):
    wanted: bool
    """False once an answer would be too late, so that the site can stop training."""


@router.post("/runs/{run}/tasks", response_model=views.Task, **allow(Action.TAKE_PART, responses=_NOTHING))
async def take_task(
    call: ThisCall,
    authenticator: TheAuthenticator,
    wakeups: TheWakeups,
    run: RunName,
    wait: Wait = 0,
    kinds: Kinds = "train",
    follow: Annotated[bool, Query(description="Keep waiting on a finished run, for evaluations.")] = False,
    supports: Supports = "",
) -> views.Task | Response:
    """The site's task: the same one until it is answered or closed. 410 once the run is over.

    A site that had declined the run takes part again.
    """
    wish = Wish(frozenset(map(TaskKind, _names(kinds))), _names(supports))

    def take(tx: Transaction, row: Run) -> views.Task | None:
        task = assignment.take(tx, row, call.site, wish.kinds, follow)
        return views.show(tx, row, task) if task else None

    def ask(tx: Transaction, row: Run) -> views.Task | None:
        wish.require_features(row)
        if not row.ended_at:
            declarations.require_budget(tx, row, call.site)
        membership.rejoin(tx, row, call.site)
        return take(tx, row)

    until = asyncio.get_running_loop().time() + wait
    with wakeups.watch(topics.tasks_of(run), topics.token(call.caller.name)) as signalled:
        # Only the first look rejoins: a decline that comes while this request waits is the later word.
        task = await call.write_run(run, ask)
        while not task and await should_look_again(call, authenticator, wakeups, signalled, until):
            task = await call.write_run(run, take)
        return task or Response(status_code=204)


@router.post("/tasks", response_model=views.Task, **allow(Action.TAKE_PART, responses=_NOTHING))
async def take_any_task(
    call: ThisCall,
    authenticator: TheAuthenticator,
    wakeups: TheWakeups,
    wait: Wait = 0,
    kinds: Kinds = "train",
    supports: Supports = "",
    after: Annotated[str | None, Query(description="The run last served, so that runs take turns.")] = None,
    skip: Annotated[str, Query(description="Runs to leave out, with commas between.")] = "",
    apps_only: Annotated[bool, Query(description="Leave out the runs that an agent cannot serve.")] = False,
) -> views.Task | Response:
    """A task of any run that the site has not declined, including runs that start while it waits."""
    wish = Wish(frozenset(map(TaskKind, _names(kinds))), _names(supports), apps_only, _names(skip))

    def take(tx: Transaction, row: Run) -> views.Task | None:
        is_due = wish.suits(row) and row.state != RunState.CANCELLED
        task = assignment.take(tx, row, call.site, wish.kinds, follow=True) if is_due else None
        return views.show(tx, row, task) if task else None

    until = asyncio.get_running_loop().time() + wait
    with wakeups.watch(topics.RUNS, topics.token(call.caller.name)) as signalled:
        while True:
            call.forget_runs()
            runs = await call.read(lambda tx: wishes.runs_to_ask(tx, call.caller, wish, after))
            with wakeups.watch(*map(topics.tasks_of, runs), event=signalled):
                for run in runs:
                    with suppress(NotFound, Forbidden):  # It was deleted, or lost this site, a moment ago.
                        if task := await call.write_run(run, take):
                            return task
                if not await should_look_again(call, authenticator, wakeups, signalled, until):
                    return Response(status_code=204)


@router.get("/tasks/{id}", **allow(Action.TAKE_PART))
async def get_task(call: ThisCall, id: TaskId) -> views.Task:
    """One of the site's own tasks, for picking it up in another process."""
    return await call.read_task(id, views.show)


@router.put("/tasks/{id}/failure", status_code=204, **allow(Action.TAKE_PART))
async def fail_task(call: ThisCall, id: TaskId, body: FailureRequest) -> None:
    """Says that the site cannot do the task. A train task stays open and is offered again after 30 seconds."""
    await call.write_task(
        id,
        lambda tx, run, task: answers.note_failure(tx, run, task, body.reason, body.field, body.data_changed),
    )


@router.put("/tasks/{id}/progress", **allow(Action.TAKE_PART))
async def report_progress(call: ThisCall, id: TaskId, body: ProgressRequest) -> Wanted:
    """Tells the operator that the site is still at work, and the site whether its answer is still wanted."""
    wanted = await call.write_task(
        id, lambda _tx, _run, task: answers.note_progress(task, body.fraction, body.message)
    )
    return Wanted(wanted=wanted)


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split(","))


async def should_look_again(
    call: Call, authenticator: TheAuthenticator, wakeups: TheWakeups, signalled: asyncio.Event, until: float
) -> bool:
    """Waits with no thread and no connection. False if the time is up or nobody is left to answer."""
    pauses = [remaining := until - asyncio.get_running_loop().time()]
    if call.caller.expires_at:
        pauses.append((call.caller.expires_at - now()).total_seconds())
    if not wakeups.hears_workers:
        pauses.append(UNSIGNALLED_LOOK_SECONDS)
    if remaining <= 0 or wakeups.draining:
        return False
    with suppress(TimeoutError):
        async with asyncio.timeout(min(pauses)):
            await signalled.wait()
    if (not signalled.is_set() and min(pauses) == remaining) or wakeups.draining:
        return False
    signalled.clear()
    await authenticator.authenticate(call.request)
    return not await call.request.is_disconnected()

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
from fedmill.federation.states import TaskKind
from fedmill.federation.tasks import answers, assignment
from fedmill.federation.views import tasks as views
from fedmill.federation.views.base import View
from fedmill.storage.store import Transaction
from fedmill.storage.tables import Run, now

router = guard.router("Tasks")
MAX_WAIT_SECONDS = 300
UNSIGNALLED_LOOK_SECONDS = 0.2


class FailureRequest(Body):
    reason: Annotated[str, Field(min_length=1, max_length=2000, examples=["the file has no column 'age'"])]
    field: Annotated[str | None, Field(max_length=200, examples=["age"])] = None


class ProgressRequest(Body):
    fraction: Annotated[float | None, Field(ge=0, le=1, strict=True, examples=[0.4])] = None
    message: Annotated[str | None, Field(max_length=200, examples=["epoch 2 of 5"])] = None


class Wanted(View):
    wanted: bool
    """False once an answer would be too late, so that the site can stop training."""


@router.post(
    "/runs/{run}/tasks",
    response_model=views.Task,
    **allow(Action.TAKE_PART, responses={204: {"description": "Nothing yet."}}),
)
async def take_task(
    call: ThisCall,
    authenticator: TheAuthenticator,
    wakeups: TheWakeups,
    run: RunName,
    wait: Annotated[float, Query(ge=0, le=MAX_WAIT_SECONDS, description="Seconds to wait for one.")] = 0,
    kinds: Annotated[
        str, Query(pattern="^(train|evaluate)(,(train|evaluate))?$", examples=["train,evaluate"])
    ] = "train",
    follow: Annotated[bool, Query(description="Keep waiting on a finished run, for evaluations.")] = False,
) -> views.Task | Response:
    """The site's task: the same one until it is answered or closed. 410 once the run is over."""
    wanted = {TaskKind(kind) for kind in kinds.split(",")}

    def take(tx: Transaction, row: Run) -> views.Task | None:
        task = assignment.take(tx, row, call.site, wanted, follow)
        return views.show(tx, row, task) if task else None

    until = asyncio.get_running_loop().time() + wait
    with wakeups.watch(topics.tasks_of(run), topics.token(call.caller.name)) as signalled:
        while not (task := await call.write_run(run, take)):
            if not await _should_look_again(call, authenticator, wakeups, signalled, until):
                return Response(status_code=204)
        return task


@router.get("/tasks/{id}", **allow(Action.TAKE_PART))
async def get_task(call: ThisCall, id: TaskId) -> views.Task:
    """One of the site's own tasks, for picking it up in another process."""
    return await call.read_task(id, views.show)


@router.put("/tasks/{id}/failure", status_code=204, **allow(Action.TAKE_PART))
async def fail_task(call: ThisCall, id: TaskId, body: FailureRequest) -> None:
    """Says that the site cannot do the task. A train task stays open and is offered again after 30 seconds."""
    await call.write_task(
        id, lambda tx, run, task: answers.note_failure(tx, run, task, body.reason, body.field)
    )


@router.put("/tasks/{id}/progress", **allow(Action.TAKE_PART))
async def report_progress(call: ThisCall, id: TaskId, body: ProgressRequest) -> Wanted:
    """Tells the operator that the site is still at work, and the site whether its answer is still wanted."""
    wanted = await call.write_task(
        id, lambda _tx, _run, task: answers.note_progress(task, body.fraction, body.message)
    )
    return Wanted(wanted=wanted)


async def _should_look_again(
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

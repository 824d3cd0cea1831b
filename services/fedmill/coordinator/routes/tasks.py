"""A site's work: waiting for a task, and saying how it goes."""

from contextlib import suppress
from typing import Annotated

from fastapi import Query, Response
from pydantic import Field

from fedmill.coordinator import guard, handout
from fedmill.coordinator.call import ThisCall
from fedmill.coordinator.guard import allow
from fedmill.coordinator.handout import Ask
from fedmill.coordinator.parameters import Body, RunName, TaskId
from fedmill.coordinator.waiting import MAX_WAIT_SECONDS, Waiting
from fedmill.federation import topics
from fedmill.federation.access.authorization import Action
from fedmill.federation.privacy import declarations
from fedmill.federation.runs import membership
from fedmill.federation.states import RunState, TaskKind
from fedmill.federation.tasks import answers, assignment, wishes
from fedmill.federation.tasks.assignment import Request
from fedmill.federation.tasks.wishes import Wish
from fedmill.federation.views import tasks as views
from fedmill.federation.views.base import View
from fedmill.storage.store import Transaction
from fedmill.storage.tables import Run
from fedmill_client.errors import Forbidden, NotFound

router = guard.router("Tasks")
_NOTHING = {204: {"description": "Nothing yet."}}
_KIND = f"({'|'.join(TaskKind)})"

Wait = Annotated[float, Query(ge=0, le=MAX_WAIT_SECONDS, description="Seconds to wait for one.")]
Kinds = Annotated[str, Query(pattern=f"^{_KIND}(,{_KIND})*$", examples=["train,evaluate"])]
Supports = Annotated[
    str,
    Query(description="The protocols that the client speaks, with commas between. A run may require some."),
]
Inline = Annotated[bool, Query(description="Send a model of up to 128 KiB with a new task, as `model_file`.")]
Has = Annotated[str, Query(description="Digests of models that need not come inline, with commas between.")]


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


@router.post(
    "/runs/{run}/tasks", response_model=views.TakenTask, **allow(Action.TAKE_PART, responses=_NOTHING)
)
@guard.express
async def take_task(
    call: ThisCall,
    run: RunName,
    wait: Wait = 0,
    kinds: Kinds = "train",
    follow: Annotated[bool, Query(description="Keep waiting on a finished run, for evaluations.")] = False,
    supports: Supports = "",
    inline: Inline = False,
    has: Has = "",
) -> Response:
    """The site's task: the same one until it is answered or closed. 410 once the run is over.

    A site that had declined the run takes part again.
    """
    wish = Wish(frozenset(map(TaskKind, _names(kinds))), _names(supports))
    wanted = Ask(Request(call.site, wish.kinds, follow), _names(has) if inline else None)

    def first(tx: Transaction, row: Run) -> Ask:
        wish.require_features(row)
        if not row.ended_at:
            declarations.require_budget(tx, row, call.site)
        # Only the first look rejoins: a decline that comes while this request waits is the later word.
        if not assignment.is_over(tx, row, wanted.request):
            membership.rejoin(tx, row, call.site)
        return wanted

    with Waiting(call, wait, topics.tasks_of(run)) as waiting:
        answer = await handout.take(call, run, first)
        while not answer and await waiting.should_look_again():
            async with waiting.turn:
                answer = await handout.take(call, run, lambda *_: wanted)
        return answer or Response(status_code=204)


@router.post("/tasks", response_model=views.TakenTask, **allow(Action.TAKE_PART, responses=_NOTHING))
@guard.express
async def take_any_task(
    call: ThisCall,
    wait: Wait = 0,
    kinds: Kinds = "train",
    supports: Supports = "",
    after: Annotated[str | None, Query(description="The run last served, so that runs take turns.")] = None,
    skip: Annotated[str, Query(description="Runs to leave out, with commas between.")] = "",
    apps_only: Annotated[bool, Query(description="Leave out the runs that an agent cannot serve.")] = False,
    inline: Inline = False,
    has: Has = "",
) -> Response:
    """A task of any run that the site has not declined, including runs that start while it waits."""
    wish = Wish(frozenset(map(TaskKind, _names(kinds))), _names(supports), apps_only, _names(skip))
    wanted = Ask(Request(call.site, wish.kinds, follows=True), _names(has) if inline else None)

    def ask(_: Transaction, row: Run) -> Ask | None:
        return wanted if wish.suits(row) and row.state != RunState.CANCELLED else None

    with Waiting(call, wait, topics.RUNS) as waiting:
        while True:
            call.forget_runs()
            async with waiting.turn:
                runs = await call.read(lambda tx: wishes.runs_to_ask(tx, call.caller, wish, after))
            with waiting.also_for(*map(topics.tasks_of, runs)):
                for run in runs:
                    with suppress(NotFound, Forbidden):  # It was deleted, or lost this site, a moment ago.
                        async with waiting.turn:
                            if answer := await handout.take(call, run, ask):
                                return answer
                if not await waiting.should_look_again():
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

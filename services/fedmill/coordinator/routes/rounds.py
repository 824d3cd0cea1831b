"""Round records and their exports."""

from functools import partial
from typing import Annotated, Literal

from fastapi import Query, Response

from fedmill.coordinator import guard
from fedmill.coordinator.call import TheSettings, ThisCall
from fedmill.coordinator.guard import allow
from fedmill.coordinator.parameters import TEXT, Paging, RoundNumber, RunName
from fedmill.federation import lookup
from fedmill.federation.access.authorization import Action
from fedmill.federation.jobs import verify
from fedmill.federation.runs import commands
from fedmill.federation.views import absences, exports, older_clients, tasks
from fedmill.federation.views import rounds as views
from fedmill.federation.views.base import Page
from fedmill.storage.store import Transaction
from fedmill.storage.tables import Run, Task

router = guard.router("Rounds")
JSON_LINES = "application/x-ndjson"
Words = Annotated[
    str,
    Query(
        description="Unless it names them, the kind `analyse` is shown as `train` and the state `declined` as "
        "`failed`, for the first release's clients.",
        examples=["analyse,declined"],
    ),
]
Counted = Annotated[
    bool,
    Query(description="Under `async`: go by the round that counts a task's update, not that which gave it."),
]


@router.get("/runs/{run}/rounds", **allow(Action.READ))
async def list_rounds(call: ThisCall, run: RunName, window: Paging) -> Page[views.Round]:
    """The run's rounds, failed ones too. A round's number is also its cursor."""
    return await call.read_run(run, lambda tx, row: views.list_rounds(tx, row, window))


@router.get("/runs/{run}/rounds/{number}", **allow(Action.READ))
async def get_round(call: ThisCall, run: RunName, number: RoundNumber) -> views.Round:
    """One round's record."""
    return await call.read_run(run, lambda tx, row: views.show(tx, row, lookup.round(tx, row, number)))


@router.get("/runs/{run}/rounds/{number}/tasks", **allow(Action.READ))
async def list_train_tasks(
    call: ThisCall,
    run: RunName,
    number: RoundNumber,
    window: Paging,
    counted: Counted = False,
    supports: Words = "",
) -> Page[tasks.TaskRecord]:
    """Who has joined the round, and who has uploaded, failed or been refused, and why."""

    def read(tx: Transaction, row: Run) -> Page[tasks.TaskRecord]:
        round = lookup.round(tx, row, number)
        which = tasks.counted_in(round) if counted else Task.round == number
        return older_clients.in_known_words(tasks.list_records(tx, row, which, window), supports.split(","))

    return await call.read_run(run, read)


@router.get("/runs/{run}/rounds/{number}/absences", **allow(Action.READ))
async def list_absences(call: ThisCall, run: RunName, number: RoundNumber) -> absences.Absences:
    """The sites that the round has no update from, having never come, declined, or been revoked or removed."""
    return await call.read_run(run, lambda tx, row: absences.show(tx, row, lookup.round(tx, row, number)))


@router.post("/runs/{run}/rounds/{number}/close", **allow(Action.MANAGE_RUNS))
async def close_round(
    call: ThisCall, settings: TheSettings, run: RunName, number: RoundNumber
) -> views.Round:
    """Closes an open round with the updates that it has, even if those are fewer than `min_updates`.

    In a secure round it closes the present phase, and never with fewer sites than the threshold.
    """

    def close(tx: Transaction, row: Run) -> views.Round:
        round = lookup.round(tx, row, number)
        commands.close_round(tx, row, round, settings.shard_bytes)
        return views.show(tx, row, round)

    return await call.write_run(run, close)


@router.post("/runs/{run}/rounds/{number}/abandon", **allow(Action.MANAGE_RUNS))
async def abandon_round(
    call: ThisCall, settings: TheSettings, run: RunName, number: RoundNumber
) -> views.Round:
    """Gives up a round that has not ended, with its updates. The next one trains anew from the same model."""

    def abandon(tx: Transaction, row: Run) -> views.Round:
        round = lookup.round(tx, row, number)
        commands.abandon_round(tx, row, round, settings.shard_bytes)
        return views.show(tx, row, round)

    return await call.write_run(run, abandon)


@router.post("/runs/{run}/rounds/{number}/verify", status_code=202, **allow(Action.MANAGE_RUNS))
async def verify_round(call: ThisCall, run: RunName, number: RoundNumber) -> views.Round:
    """Has a worker recompute the round from its kept updates. The round's `verification` shows the outcome."""

    def request(tx: Transaction, row: Run) -> views.Round:
        round = lookup.round(tx, row, number)
        verify.request(tx, row, round)
        return views.show(tx, row, round)

    return await call.write_run(run, request)


@router.get(
    "/runs/{run}/metrics",
    response_class=Response,
    **allow(Action.READ, responses={200: {"content": {JSON_LINES: TEXT, "text/csv": TEXT}}}),
)
async def export_metrics(
    call: ThisCall, run: RunName, format: Annotated[Literal["jsonl", "csv", "mindspore"], Query()] = "jsonl"
) -> Response:
    """One line for each round that has ended, with its model's `scores`.

    `mindspore` gives the lines that MindSpore Federated's tools read.
    """

    def export(tx: Transaction, row: Run) -> Response:
        records, scores = exports.ended_rounds(tx, row), exports.scores(tx, row)
        if format == "csv":
            return Response(exports.rounds_csv(records, scores), media_type="text/csv")
        line = partial(exports.json_line, scores=scores) if format == "jsonl" else exports.mindspore_line
        return Response("".join(map(line, records)), media_type=JSON_LINES)

    return await call.read_run(run, export)

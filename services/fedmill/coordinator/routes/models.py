"""The inventory and its evaluations."""

from typing import Annotated, Literal

from fastapi import Path, Query, Response
from pydantic import Field

from fedmill.coordinator import guard, weights
from fedmill.coordinator.call import ThisCall
from fedmill.coordinator.guard import allow
from fedmill.coordinator.parameters import TEXT, Body, ModelName, Paging, RunName
from fedmill.federation.access.authorization import Action
from fedmill.federation.models import downloads, evaluations, inventory
from fedmill.federation.names import Name
from fedmill.federation.states import TaskKind
from fedmill.federation.views import exports, matrix, tasks
from fedmill.federation.views import models as views
from fedmill.federation.views.base import Page
from fedmill.storage.store import Transaction
from fedmill.storage.tables import Run, Task

router = guard.router("Models")
AliasName = Annotated[Name, Path(examples=["production"])]


class AliasRequest(Body):
    model: Annotated[str, Field(examples=["best"])]
    """A version, or an alias whose present model is meant."""


class EvaluationRequest(Body):
    models: Annotated[list[str], Field(min_length=1, max_length=100, examples=[["initial", "v3"]])]


@router.get("/runs/{run}/models", **allow(Action.READ))
async def list_models(call: ThisCall, run: RunName, window: Paging) -> Page[views.Model]:
    """The run's inventory."""
    return await call.read_run(run, lambda tx, row: views.list_models(tx, row, window))


@router.get("/runs/{run}/models/{name}", **allow(Action.READ))
async def get_model(call: ThisCall, run: RunName, name: ModelName) -> views.ModelInFull:
    """A model, with the updates that it was made of."""
    return await call.read_run(run, lambda tx, row: views.show(tx, row, inventory.locate(tx, row, name)))


@router.get(
    "/runs/{run}/models/{name}/weights",
    response_class=Response,
    **allow(Action.READ_WEIGHTS, responses=weights.RESPONSES),
)
@guard.express
async def download_weights(call: ThisCall, run: RunName, name: ModelName) -> Response:
    """A safetensors file, whose `ETag` is its SHA-256. An operator's download is an event.

    A site gets `latest`, `best` once the run has finished, and the models that its tasks name.
    """
    download = await call.read_run(run, lambda tx, row: downloads.locate(tx, row, name, call.caller))
    return await weights.send(
        call, download, f"{run}-{download.model}.safetensors", on_record=not call.caller.site
    )


@router.get("/runs/{run}/models/{name}/tasks", **allow(Action.READ))
async def list_evaluate_tasks(
    call: ThisCall, run: RunName, name: ModelName, window: Paging
) -> Page[tasks.TaskRecord]:
    """The evaluate tasks for a model, with each site's report or failure."""

    def records(tx: Transaction, row: Run) -> Page[tasks.TaskRecord]:
        of_model = (Task.model == inventory.locate(tx, row, name).name) & (Task.kind == TaskKind.EVALUATE)
        return tasks.list_records(tx, row, of_model, window)

    return await call.read_run(run, records)


@router.put("/runs/{run}/aliases/{alias}", **allow(Action.MANAGE_RUNS))
async def set_alias(call: ThisCall, run: RunName, alias: AliasName, body: AliasRequest) -> views.ModelInFull:
    """Points an alias at a model, which also keeps the model from being pruned."""
    return await call.write_run(
        run, lambda tx, row: views.show(tx, row, inventory.set_alias(tx, row, alias, body.model))
    )


@router.delete("/runs/{run}/aliases/{alias}", status_code=204, **allow(Action.MANAGE_RUNS))
async def remove_alias(call: ThisCall, run: RunName, alias: AliasName) -> None:
    """Removes an alias. The model stays."""
    await call.write_run(run, lambda tx, row: inventory.remove_alias(tx, row, alias))


@router.post("/runs/{run}/evaluations", status_code=202, **allow(Action.MANAGE_RUNS))
async def request_evaluation(call: ThisCall, run: RunName, body: EvaluationRequest) -> matrix.Matrix:
    """Asks every site to score these models, also after the run has finished. The matrix shows the results."""

    def request(tx: Transaction, row: Run) -> matrix.Matrix:
        evaluations.request(tx, row, body.models)
        return matrix.show(tx, row)

    return await call.write_run(run, request)


@router.get(
    "/runs/{run}/matrix",
    response_model=matrix.Matrix,
    **allow(Action.READ, responses={200: {"content": {"text/csv": TEXT}}}),
)
async def get_matrix(
    call: ThisCall, run: RunName, format: Annotated[Literal["json", "csv"], Query()] = "json"
) -> matrix.Matrix | Response:
    """Each site's scores of `best`, `latest`, the shared local models and those that an admin asked about."""
    result = await call.read_run(run, matrix.show)
    return Response(exports.matrix_csv(result), media_type="text/csv") if format == "csv" else result

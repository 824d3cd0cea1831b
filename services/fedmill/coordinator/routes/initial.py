"""The three ways to give a run its first model: one upload, numbered parts, or another run's model."""

from collections.abc import Iterator
from functools import partial
from typing import Annotated

from fastapi import Response
from pydantic import Field

from fedmill.coordinator import bodies, guard, joining
from fedmill.coordinator.call import Call, TheSettings, ThisCall
from fedmill.coordinator.guard import allow
from fedmill.coordinator.joining import Join, Transact
from fedmill.coordinator.parameters import FILE_BODY, Body, JoinWait, PartCount, RunName, Sha256
from fedmill.coordinator.routes import side_files
from fedmill.coordinator.routes.parts import add_routes, of_run
from fedmill.federation.access import trail
from fedmill.federation.access.authorization import Action
from fedmill.federation.lookup import layout_of, spec_of
from fedmill.federation.models import downloads, inventory
from fedmill.federation.runs import commands
from fedmill.federation.uploads import admission, parts
from fedmill.federation.uploads.scan import Scan
from fedmill.federation.uploads.spool import finish
from fedmill.federation.views import models as views
from fedmill.storage.store import Transaction
from fedmill.storage.tables import Json, Run
from fedmill_client.errors import Conflict

router = guard.router("Initial model")
_AGAIN = {200: {"model": views.ModelInFull, "description": "The run has these very bytes already."}}


class Copy(Body):
    run: Annotated[str, Field(examples=["pilot"])]
    model: Annotated[str, Field(examples=["best"])] = "latest"


@router.put(
    "/runs/{run}/models/initial",
    status_code=201,
    **allow(Action.MANAGE_RUNS, responses=_AGAIN, requestBody=FILE_BODY),
)
async def upload_initial_model(
    call: ThisCall, settings: TheSettings, run: RunName, response: Response, sha256: Sha256 = None
) -> views.ModelInFull:
    """Stores `v0`. Its tensors' names, shapes and types are those of every later model."""
    return await _receive(call, settings.max_model_bytes, run, response, sha256)


@router.post("/runs/{run}/models/initial", status_code=201, **allow(Action.MANAGE_RUNS, responses=_AGAIN))
async def copy_initial_model(
    call: ThisCall, settings: TheSettings, run: RunName, response: Response, body: Copy
) -> views.ModelInFull:
    """Starts this run from a copy of another run's model, with its side files. Optimizer state is not copied."""
    source = await call.read_run(body.run, lambda tx, row: downloads.locate(tx, row, body.model, call.caller))
    of_source = await call.read_run(body.run, lambda _, row: (spec_of(row), layout_of(row)))
    admission.admit_copy(await call.read_run(run, lambda _, row: spec_of(row)), *of_source)
    await call.write_run(body.run, lambda tx, row: trail.note_download(tx, row, source.model, source.sha256))
    chunks = parts.joined(call.database.store, [source.blob])
    origin = {"run": body.run, "model": source.model}
    model = await _receive(call, settings.max_model_bytes, run, response, source.sha256, chunks, origin)
    await side_files.copy_all(call, body.run, run)
    return model


async def _parts_of_model(call: ThisCall, run: RunName, settings: TheSettings) -> Transact:
    def target(row: Run) -> parts.Target:
        _require_no_model(row)
        return parts.Target(row.id, parts.INITIAL, settings.max_model_bytes)

    return of_run(call, run, target)


add_routes(router, "/runs/{run}/models/initial", "initial", Action.MANAGE_RUNS, _parts_of_model)


@router.post(
    "/runs/{run}/models/initial/parts",
    status_code=201,
    response_model=views.ModelInFull,
    **allow(Action.MANAGE_RUNS, responses=_AGAIN | joining.RESPONSES),
)
async def join_initial_parts(
    call: ThisCall,
    settings: TheSettings,
    run: RunName,
    response: Response,
    count: PartCount,
    sha256: Sha256 = None,
    wait: JoinWait = None,
) -> views.ModelInFull | Response:
    """Joins the parts, and goes on as if the whole file had been uploaded."""

    async def earlier() -> views.ModelInFull | None:
        response.status_code = 200
        return await call.read_run(run, lambda tx, row: _same_model(tx, row, sha256 or ""))

    receive = partial(_receive, call, settings.max_model_bytes, run, response, sha256)
    return await Join(
        call, await _parts_of_model(call, run, settings), count, sha256, receive, earlier
    ).outcome(wait)


async def _receive(
    call: Call,
    limit: int,
    name: str,
    response: Response,
    sha256: str | None,
    stored: Iterator[bytes] | None = None,
    origin: Json | None = None,
) -> views.ModelInFull:
    spec = await call.read_run(name, lambda _, run: spec_of(run))
    scan = Scan(partial(admission.admit_model, spec), pay=call.share.pay_for_values)
    file = await bodies.spool(call, stored, limit, scan.feed, lambda spool: finish(spool, scan, sha256))

    def add(tx: Transaction, run: Run) -> views.ModelInFull:
        model, is_new = commands.set_initial(tx, run, file, origin)
        response.status_code = 201 if is_new else 200
        return views.show(tx, run, model)

    return await call.commit(file.blob, call.write_run(name, add))


def _require_no_model(run: Run) -> None:
    if run.latest or run.ended_at:
        raise Conflict(f"run {run.name!r} {'has its initial model already' if run.latest else 'has ended'}")


def _same_model(tx: Transaction, run: Run, sha256: str) -> views.ModelInFull | None:
    model = inventory.find(tx, run.id, inventory.INITIAL)
    if model and model.sha256 == sha256.lower():
        return views.show(tx, run, model)
    _require_no_model(run)
    return None

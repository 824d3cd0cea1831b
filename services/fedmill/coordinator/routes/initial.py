"""The three ways to give a run its first model: one upload, numbered parts, or another run's model."""

from collections.abc import Iterator
from functools import partial
from typing import Annotated

from fastapi import Response
from pydantic import Field

from fedmill.coordinator import bodies, guard
from fedmill.coordinator.call import Call, ThisCall
from fedmill.coordinator.guard import ADMIN, allow
from fedmill.coordinator.parameters import FILE_BODY, PART_BODY, Body, PartCount, PartNumber, RunName, Sha256
from fedmill.federation import downloads, inventory, runs
from fedmill.federation.lookup import spec_of
from fedmill.federation.uploads import admission, parts
from fedmill.federation.uploads.scan import Scan
from fedmill.federation.uploads.spool import finish
from fedmill.federation.views import models as views
from fedmill.federation.views.base import Page
from fedmill.federation.views.tasks import Part
from fedmill.storage.store import Transaction
from fedmill.storage.tables import Json, Run
from fedmill_client.errors import Conflict

router = guard.router("Initial model")
_AGAIN = {200: {"model": views.ModelInFull, "description": "The run has these very bytes already."}}


class Copy(Body):
    run: Annotated[str, Field(examples=["pilot"])]
    model: Annotated[str, Field(examples=["best"])] = "latest"


@router.put(
    "/runs/{run}/models/initial", status_code=201, **allow(*ADMIN, responses=_AGAIN, requestBody=FILE_BODY)
)
async def upload_initial_model(
    call: ThisCall, run: RunName, response: Response, sha256: Sha256 = None
) -> views.ModelInFull:
    """Stores `v0`. Its tensors' names, shapes and types are those of every later model."""
    return await _receive(call, run, response, sha256)


@router.post("/runs/{run}/models/initial", status_code=201, **allow(*ADMIN, responses=_AGAIN))
async def copy_initial_model(
    call: ThisCall, run: RunName, response: Response, body: Copy
) -> views.ModelInFull:
    """Starts this run from a copy of another run's model. Optimizer state is not copied."""
    source = await call.read(lambda tx: downloads.authorize(tx, body.run, body.model, None))
    chunks = parts.joined(call.hub.store, [source.blob])
    return await _receive(
        call, run, response, source.sha256, chunks, {"run": body.run, "model": source.model}
    )


@router.get("/runs/{run}/models/initial/parts", **allow(*ADMIN))
async def list_initial_parts(call: ThisCall, run: RunName) -> Page[Part]:
    """The parts that have arrived, so that an upload can go on where it stopped. 409 if no more are wanted."""

    def listed(tx: Transaction, row: Run) -> Page[Part]:
        _require_no_model(row)
        return Page(items=[Part.of(part) for part in parts.listed(tx, row.id, parts.INITIAL)], next=None)

    return await call.read_run(run, listed)


@router.put(
    "/runs/{run}/models/initial/parts/{number}", status_code=201, **allow(*ADMIN, requestBody=PART_BODY)
)
async def upload_initial_part(
    call: ThisCall, run: RunName, number: PartNumber, sha256: Sha256 = None
) -> Part:
    """Stores one part durably, in place of any with its number."""
    limit = call.hub.settings.max_model_bytes
    await call.read_run(run, lambda _, row: _require_no_model(row))
    digest, blob = await bodies.spool(
        call, None, limit, None, lambda spool: (spool.digest(sha256), spool.keep())
    )

    def add(tx: Transaction, row: Run) -> Part:
        _require_no_model(row)
        return Part.of(parts.add(tx, row, parts.INITIAL, number, blob, digest, limit))

    return await call.commit(blob, call.write_run(run, add))


@router.post("/runs/{run}/models/initial/parts", status_code=201, **allow(*ADMIN, responses=_AGAIN))
async def join_initial_parts(
    call: ThisCall, run: RunName, response: Response, count: PartCount, sha256: Sha256 = None
) -> views.ModelInFull:
    """Joins the parts, and goes on as if the whole file had been uploaded."""
    if same := await call.read_run(run, lambda tx, row: _same_model(tx, row, sha256 or "")):
        response.status_code = 200
        return same
    blobs = await call.read_run(run, lambda tx, row: parts.first(tx, row.id, parts.INITIAL, count))
    return await _receive(call, run, response, sha256, parts.joined(call.hub.store, blobs))


async def _receive(
    call: Call,
    name: str,
    response: Response,
    sha256: str | None,
    stored: Iterator[bytes] | None = None,
    origin: Json | None = None,
) -> views.ModelInFull:
    run_id, spec = await call.read_run(name, lambda _, run: (run.id, spec_of(run)))
    scan = Scan(partial(admission.admit_model, spec))
    limit = call.hub.settings.max_model_bytes
    file = await bodies.spool(call, stored, limit, scan.feed, lambda spool: finish(spool, scan, sha256))

    def add(tx: Transaction, run: Run) -> views.ModelInFull:
        if run.id != run_id:
            raise Conflict(f"run {name!r} was replaced during the upload; send the model again")
        model, is_new = runs.set_initial(tx, run, file, origin)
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

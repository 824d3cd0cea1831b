"""The files that go with a run's models."""

from collections.abc import Iterator
from typing import Annotated

from fastapi import Path, Response

from fedmill.coordinator import bodies, guard, weights
from fedmill.coordinator.call import Call, ThisCall
from fedmill.coordinator.guard import allow
from fedmill.coordinator.parameters import BINARY, RunName, Sha256
from fedmill.federation.access.authorization import Action
from fedmill.federation.models import side_files
from fedmill.federation.models.downloads import Download
from fedmill.federation.views.base import Page
from fedmill.federation.views.models import SideFile
from fedmill.storage.store import Blob
from fedmill_client.wire.side_files import MAX_BYTES, check

router = guard.router("Models")

FileName = Annotated[str, Path(description="A plain name, with no folder.", examples=["config.json"])]


@router.get("/runs/{run}/files", **allow(Action.READ))
async def list_side_files(call: ThisCall, run: RunName) -> Page[SideFile]:
    """The run's side files, such as a config and a tokenizer. An export to a folder holds them."""
    return Page(items=[SideFile.of(row) for row in await call.read_run(run, side_files.listed)], next=None)


@router.put(
    "/runs/{run}/files/{name}",
    status_code=201,
    **allow(Action.MANAGE_RUNS, requestBody={"required": True, "content": BINARY}),
)
async def upload_side_file(call: ThisCall, run: RunName, name: FileName, sha256: Sha256 = None) -> SideFile:
    """Stores a side file, in place of any with its name. The coordinator never opens it."""
    check({name: 0})
    await call.read_run(run, lambda *_: None)
    return await _receive(call, run, name, sha256, None)


@router.get(
    "/runs/{run}/files/{name}",
    response_class=Response,
    **allow(Action.READ_ANY_WEIGHTS, responses=weights.RESPONSES),
)
async def download_side_file(call: ThisCall, run: RunName, name: FileName) -> Response:
    """A side file. Its `ETag` is its SHA-256."""
    file = await call.read_run(run, lambda tx, row: side_files.get(tx, row, name))
    return await weights.send(call, Download(run, name, file.sha256, Blob(file.blob, file.size), None), name)


async def copy_all(call: Call, source: str, run: str) -> None:
    for file in await call.read_run(source, side_files.listed):
        await _receive(call, run, file.name, file.sha256, call.database.store.stream(file.blob, 0, file.size))


async def _receive(
    call: Call, run: str, name: str, sha256: str | None, stored: Iterator[bytes] | None
) -> SideFile:
    digest, blob = await bodies.spool(
        call, stored, MAX_BYTES, None, lambda spool: (spool.digest(sha256), spool.keep())
    )
    write = call.write_run(run, lambda tx, row: side_files.put(tx, row, name, blob, digest))
    return SideFile.of(await call.commit(blob, write))

"""The files that go with a run's models."""

from collections.abc import Iterator
from functools import partial
from typing import Annotated

from fastapi import Path, Response

from fedmill.coordinator import bodies, guard, joining, weights
from fedmill.coordinator.call import Call, ThisCall
from fedmill.coordinator.guard import allow
from fedmill.coordinator.joining import Join, Transact
from fedmill.coordinator.parameters import BINARY, JoinWait, PartCount, RunName, Sha256
from fedmill.coordinator.routes.parts import add_routes, of_run
from fedmill.federation.access.authorization import Action
from fedmill.federation.models import side_files
from fedmill.federation.models.downloads import Download
from fedmill.federation.uploads import parts
from fedmill.federation.views.base import Page
from fedmill.federation.views.models import SideFile
from fedmill.storage.store import Blob, Transaction
from fedmill.storage.tables import Run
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


async def _parts_of_file(call: ThisCall, run: RunName, name: FileName) -> Transact:
    check({name: 0})
    return of_run(call, run, lambda row: parts.Target(row.id, _target(name), MAX_BYTES))


add_routes(router, "/runs/{run}/files/{name}", "side_file", Action.MANAGE_RUNS, _parts_of_file)


@router.post(
    "/runs/{run}/files/{name}/parts",
    status_code=201,
    response_model=SideFile,
    **allow(Action.MANAGE_RUNS, responses=joining.RESPONSES),
)
async def join_side_file_parts(
    call: ThisCall,
    run: RunName,
    name: FileName,
    count: PartCount,
    sha256: Sha256 = None,
    wait: JoinWait = None,
) -> SideFile | Response:
    """Joins the parts, and goes on as if the whole file had been uploaded."""

    async def earlier() -> SideFile | None:
        files = await call.read_run(run, side_files.listed)
        return next((SideFile.of(file) for file in files if (file.name, file.sha256) == (name, sha256)), None)

    receive = partial(_receive, call, run, name, sha256)
    return await Join(call, await _parts_of_file(call, run, name), count, sha256, receive, earlier).outcome(
        wait
    )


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

    def put(tx: Transaction, row: Run) -> SideFile:
        parts.drop(tx, row.id, _target(name))
        return SideFile.of(side_files.put(tx, row, name, blob, digest))

    return await call.commit(blob, call.write_run(run, put))


def _target(name: str) -> str:
    return f"files/{name}"

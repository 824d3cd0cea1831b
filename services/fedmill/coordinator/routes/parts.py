"""The routes that list and store the parts of an upload, for updates, initial models and side files alike."""

from collections.abc import Awaitable, Callable
from typing import Annotated

from fastapi import APIRouter, Depends

from fedmill.coordinator import bodies
from fedmill.coordinator.call import Call, ThisCall
from fedmill.coordinator.guard import allow
from fedmill.coordinator.joining import Transact
from fedmill.coordinator.parameters import PART_BODY, PartNumber, Sha256
from fedmill.federation.access.authorization import Action
from fedmill.federation.uploads import parts
from fedmill.federation.views.base import Page
from fedmill.federation.views.tasks import Part
from fedmill.storage.tables import Run


def add_routes(
    router: APIRouter, path: str, noun: str, action: Action, find: Callable[..., Awaitable[Transact]]
) -> None:
    @router.get(f"{path}/parts", name=f"list_{noun}_parts", **allow(action))
    async def list_parts(call: ThisCall, transact: Annotated[Transact, Depends(find)]) -> Page[Part]:
        """The parts that have arrived, so that an upload can go on where it stopped. 409 if no more are wanted."""
        rows = await transact(lambda tx, target: parts.listed(tx, target.run_id, target.name), False)
        call.share.pay_for_values(len(Part.model_fields) * len(rows))
        return Page(items=[Part.of(row) for row in rows], next=None)

    @router.put(
        f"{path}/parts/{{number}}",
        name=f"upload_{noun}_part",
        status_code=201,
        **allow(action, requestBody=PART_BODY),
    )
    async def upload_part(
        call: ThisCall,
        transact: Annotated[Transact, Depends(find)],
        number: PartNumber,
        sha256: Sha256 = None,
    ) -> Part:
        """Stores one part durably, in place of any with its number."""
        limit = await transact(lambda _, target: target.limit, False)
        digest, blob = await bodies.spool(
            call, None, limit, None, lambda spool: (spool.digest(sha256), spool.keep())
        )
        stored = transact(lambda tx, target: parts.add(tx, target, number, blob, digest), True)
        return Part.of(await call.commit(blob, stored))


def of_run(call: Call, name: str, target: Callable[[Run], parts.Target]) -> Transact:
    """For an upload that belongs to a run, and not to a task."""
    return lambda work, writes: (call.write_run if writes else call.read_run)(
        name, lambda tx, run: work(tx, target(run))
    )

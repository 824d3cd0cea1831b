"""One authenticated request, and its way to the database."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Annotated, TypeVar

from fastapi import Depends, Request

from fedmill.coordinator.hub import Hub, Lane
from fedmill.federation import lookup, tasks
from fedmill.federation.tokens import Caller
from fedmill.storage.store import Blob, Transaction
from fedmill.storage.tables import Run, Task
from fedmill_client.errors import FedmillError, Transient

T = TypeVar("T")


@dataclass(frozen=True)
class Call:
    """Each of these methods runs its function in a thread, in one transaction."""

    request: Request
    hub: Hub
    caller: Caller

    @property
    def site(self) -> str:
        assert self.caller.site is not None, "the route must be for sites alone"
        return self.caller.site

    async def read(self, work: Callable[[Transaction], T]) -> T:
        def in_transaction() -> T:
            with self.hub.store.read() as tx:
                return work(tx)

        return await self._lane.run(in_transaction)

    async def write(self, work: Callable[[Transaction], T]) -> T:
        def in_transaction() -> T:
            with self.hub.store.write(self.caller.name) as tx:
                return work(tx)

        return await self._lane.run(in_transaction)

    async def read_run(self, name: str, work: Callable[[Transaction, Run], T]) -> T:
        return await self.read(lambda tx: work(tx, lookup.get(tx, name)))

    async def write_run(self, name: str, work: Callable[[Transaction, Run], T]) -> T:
        return await self.write(lambda tx: work(tx, lookup.get(tx, name, lock=True)))

    async def read_task(self, uid: str, work: Callable[[Transaction, Run, Task], T]) -> T:
        return await self.read(lambda tx: work(tx, *tasks.get(tx, uid, self.site)))

    async def write_task(self, uid: str, work: Callable[[Transaction, Run, Task], T]) -> T:
        return await self.write(lambda tx: work(tx, *tasks.get(tx, uid, self.site, lock=True)))

    async def commit(self, blob: Blob, write: Awaitable[T]) -> T:
        """Awaits the write that adopts a blob, and removes the blob if the write is refused.

        After a transient error the write may have committed, so the blob is left for the sweep to judge.
        """
        try:
            return await write
        except FedmillError as error:
            if not isinstance(error, Transient):
                await self.hub.file_lane.run(lambda: self.hub.store.blobs.delete([blob.key]))
            raise

    @property
    def _lane(self) -> Lane:
        return self.hub.site_lane if self.caller.site else self.hub.operator_lane


async def _this_call(request: Request) -> Call:
    call: Call = request.state.call
    return call


ThisCall = Annotated[Call, Depends(_this_call)]

"""One authenticated request, and its way to the database."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Annotated, TypeVar, cast

from fastapi import Depends, Request

from fedmill.coordinator.batches import Work
from fedmill.coordinator.hub import Hub
from fedmill.federation import lookup, tasks
from fedmill.federation.tokens import Caller
from fedmill.storage.store import Blob, Transaction
from fedmill.storage.tables import Run, Task
from fedmill_client.errors import FedmillError, Unavailable

T = TypeVar("T")


@dataclass
class Call:
    """Each ``read`` and ``write`` runs its function in a thread, in one transaction."""

    request: Request
    hub: Hub
    caller: Caller
    _run_of_task: str | None = None

    @property
    def site(self) -> str:
        assert self.caller.site is not None, "the route must be for sites alone"
        return self.caller.site

    async def read(self, work: Callable[[Transaction], T], task: str | None = None) -> T:
        if self.caller.site:
            return cast(T, await self.hub.batches.reads.submit(Work(self.caller.name, work, task)))

        def in_transaction() -> T:
            with self.hub.store.read() as tx:
                return work(tx)

        return await self.hub.operator_lane.run(in_transaction)

    async def write(self, work: Callable[[Transaction], T]) -> T:
        def in_transaction() -> T:
            with self.hub.store.write(self.caller.name) as tx:
                return work(tx)

        return await self.hub.operator_lane.run(in_transaction)

    async def read_run(self, name: str, work: Callable[[Transaction, Run], T]) -> T:
        return await self.read(lambda tx: work(tx, lookup.get(tx, name)))

    async def write_run(self, name: str, work: Callable[[Transaction, Run], T], task: str | None = None) -> T:
        def locked(tx: Transaction) -> T:
            return work(tx, lookup.get(tx, name, lock=True))

        if self.caller.site:
            return cast(T, await self.hub.batches.writes.submit(Work(self.caller.name, locked, task), name))
        return await self.write(locked)

    async def read_task(self, uid: str, work: Callable[[Transaction, Run, Task], T]) -> T:
        def with_task(tx: Transaction) -> T:
            run, task = tasks.get(tx, uid, self.site)
            self._run_of_task = run.name
            return work(tx, run, task)

        return await self.read(with_task, uid)

    async def write_task(self, uid: str, work: Callable[[Transaction, Run, Task], T]) -> T:
        name = self._run_of_task or await self.read_task(uid, lambda _tx, run, _task: run.name)
        return await self.write_run(name, lambda tx, _: work(tx, *tasks.get(tx, uid, self.site)), uid)

    async def commit(self, blob: Blob, write: Awaitable[T]) -> T:
        """Awaits the write that adopts a blob, and removes the blob if the write is refused.

        After ``Unavailable`` the write may have committed, so the blob is left for the sweep to judge.
        """
        try:
            return await write
        except FedmillError as error:
            if not isinstance(error, Unavailable):
                await self.hub.file_lane.run(lambda: self.hub.store.delete([blob.key]))
            raise


async def _this_call(request: Request) -> Call:
    call: Call = request.state.call
    return call


ThisCall = Annotated[Call, Depends(_this_call)]

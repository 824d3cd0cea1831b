"""One authenticated request with its database access, and the dependencies of routes."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from operator import attrgetter
from typing import Annotated, Any, TypeVar

from fastapi import Depends, Request

from fedmill.coordinator.authentication import Authenticator
from fedmill.coordinator.group_commit import Batch, Database
from fedmill.coordinator.limits import Transfers
from fedmill.coordinator.wakeups import Wakeups
from fedmill.federation.access.authorization import Action, authorize
from fedmill.federation.access.tokens import Caller
from fedmill.settings import Settings
from fedmill.storage.store import Blob, Transaction
from fedmill.storage.tables import Run, Task
from fedmill_client.errors import FedmillError, Unavailable

T = TypeVar("T")


@dataclass
class Call:
    """Each ``read`` and ``write`` runs its function in a thread, in one transaction, on an authorized run."""

    request: Request
    caller: Caller
    action: Action
    database: Database
    transfers: Transfers
    _run_name: str | None = None

    @property
    def site(self) -> str:
        assert self.caller.site is not None, "the route must be for sites alone"
        return self.caller.site

    async def read(self, work: Callable[[Transaction], T]) -> T:
        return await self.database.read(self.caller, lambda batch: work(batch.tx))

    async def write(self, work: Callable[[Transaction], T]) -> T:
        return await self.database.write(self.caller, lambda batch: work(batch.tx))

    async def read_run(self, name: str, work: Callable[[Transaction, Run], T]) -> T:
        return await self.database.read(self.caller, lambda batch: self._do(work, batch.tx, batch.run(name)))

    async def write_run(self, name: str, work: Callable[[Transaction, Run], T]) -> T:
        return await self.database.write(
            self.caller, lambda batch: self._do(work, batch.tx, batch.run(name)), name
        )

    async def read_task(self, uid: str, work: Callable[[Transaction, Run, Task], T]) -> T:
        return await self.database.read(self.caller, self._on_task(uid, work), uid)

    async def write_task(self, uid: str, work: Callable[[Transaction, Run, Task], T]) -> T:
        name = self._run_name or await self.read_task(uid, lambda _tx, run, _task: run.name)
        return await self.database.write(self.caller, self._on_task(uid, work), name, uid)

    async def commit(self, blob: Blob, write: Awaitable[T]) -> T:
        """Awaits the write that adopts a blob, and removes the blob if the write is refused.

        After ``Unavailable`` the write may have committed, so the blob is left for the sweep to judge.
        """
        try:
            return await write
        except FedmillError as error:
            if not isinstance(error, Unavailable):
                await self.transfers.pool.run(lambda: self.database.store.delete([blob.key]))
            raise

    def _on_task(self, uid: str, work: Callable[[Transaction, Run, Task], T]) -> Callable[[Batch], T]:
        return lambda batch: self._do(work, batch.tx, *batch.task(uid, self.site))

    def _do(self, work: Callable[..., T], tx: Transaction, run: Run, *task: Task) -> T:
        authorize(self.caller, self.action, run)
        self._run_name = run.name
        return work(tx, run, *task)


def _given(path: str) -> Any:
    async def give(request: Request) -> Any:
        return attrgetter(path)(request)

    return Depends(give)


ThisCall = Annotated[Call, _given("state.call")]
TheSettings = Annotated[Settings, _given("app.settings")]
TheDatabase = Annotated[Database, _given("app.database")]
TheAuthenticator = Annotated[Authenticator, _given("app.authenticator")]
TheWakeups = Annotated[Wakeups, _given("app.wakeups")]

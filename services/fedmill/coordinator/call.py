"""One authenticated request with its database access, and the dependencies of routes."""

import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Annotated, Any, TypeVar, cast
from urllib.parse import quote

from fastapi import Depends, Request

from fedmill.coordinator.authentication import Authenticator
from fedmill.coordinator.group_commit import Batch, Database, Together, Work
from fedmill.coordinator.limits import Share, Transfers
from fedmill.coordinator.wakeups import Wakeups
from fedmill.federation.access import trail
from fedmill.federation.access.authorization import Action, authorize
from fedmill.federation.access.tokens import Caller
from fedmill.settings import Settings
from fedmill.storage.store import Blob, Transaction
from fedmill.storage.tables import Run, Task
from fedmill_client.errors import Conflict, FedmillError, Invalid, NotFound, Unavailable
from fedmill_client.transport.connection import RUN_ID_HEADER

T = TypeVar("T")


@dataclass
class Call:
    """Each ``read`` and ``write`` runs its function in a thread, in one transaction, on an authorized run.

    A write commits only if the token is still good. A run's name means one run for as long as the call lasts.
    """

    request: Request
    caller: Caller
    action: Action
    database: Database
    transfers: Transfers
    share: Share
    is_transfer: bool = False
    """It moves a file, and so outlasts its token's rotation or expiry."""
    is_checked: bool = True
    """False while its caller is only remembered. Its next transaction then checks the token."""
    on_bytes: Callable[[], Awaitable[None]] | None = None
    """Awaited whenever more of its body, or of the parts that it joins, has been read."""
    _run_ids: dict[str, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        meant = self.request.headers.get(RUN_ID_HEADER)
        if meant is not None and "run" in self.request.path_params:
            if not re.fullmatch("[0-9]{1,18}", meant):
                raise Invalid(f"the header {RUN_ID_HEADER} must be a run's id, which is a number")
            self._run_ids[self.request.path_params["run"]] = int(meant)

    @property
    def site(self) -> str:
        assert self.caller.site is not None, "the route must be for sites alone"
        return self.caller.site

    async def read(self, work: Callable[[Transaction], T]) -> T:
        return await self._read(lambda batch: work(batch.tx))

    async def write(self, work: Callable[[Transaction], T]) -> T:
        return await self._write(lambda batch: work(batch.tx))

    async def read_run(self, name: str, work: Callable[[Transaction, Run], T]) -> T:
        return await self._read(lambda batch: self._do(work, batch.tx, batch.run(name)))

    async def write_run(self, name: str, work: Callable[[Transaction, Run], T]) -> T:
        return await self._write(lambda batch: self._do(work, batch.tx, batch.run(name)), name)

    async def write_together(
        self, name: str, prepare: Callable[[Transaction, Run], Any], do: Together
    ) -> Any:
        """``do`` gets at once whatever ``prepare`` gives for each request of the transaction, unless that is None."""
        work = Work(self.caller, lambda batch: self._do(prepare, batch.tx, batch.run(name)), together=do)
        return await self._submit(self.database.write, work, name)

    async def read_task(self, uid: str, work: Callable[[Transaction, Run, Task], T]) -> T:
        return await self._read(self._on_task(uid, work), uid)

    async def write_task(self, uid: str, work: Callable[[Transaction, Run, Task], T]) -> T:
        name = next(iter(self._run_ids), None) or await self.read_task(uid, lambda _tx, run, _task: run.name)
        return await self._write(self._on_task(uid, work), name, uid)

    async def settle_run(self) -> None:
        """Settles which run the path means, before a body that may be slow to come."""
        if (name := self.request.path_params.get("run")) is not None:
            with suppress(NotFound):
                await self.read_run(name, lambda *_: None)

    def forget_runs(self) -> None:
        """Lets each name mean whichever run has it now, for a call that is about no run in particular."""
        self._run_ids.clear()

    async def note_refusal(self, error: FedmillError) -> None:
        """Records that this request was refused, with the run that it names if there is one."""
        name, request = (
            self.request.path_params.get("run", ""),
            f"{self.request.method} {self.request.url.path}",
        )

        def note(batch: Batch, run: Run | None) -> None:
            is_meant = run and self._run_ids.get(name, run.id) == run.id
            trail.note_refusal(
                batch.tx, self.caller, run if is_meant else None, quote(request, safe=" /:"), error
            )

        try:
            await self._write(lambda batch: note(batch, batch.run(name) if name else None), name)
        except NotFound:
            await self._write(lambda batch: note(batch, None))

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

    async def _read(self, function: Callable[[Batch], T], task: str | None = None) -> T:
        work = Work(self.caller, function, task, checks_token=not self.is_checked)
        return cast(T, await self._submit(self.database.read, work))

    async def _write(self, function: Callable[[Batch], T], run: str = "", task: str | None = None) -> T:
        work = Work(self.caller, function, task, self.is_transfer)
        return cast(T, await self._submit(self.database.write, work, run))

    async def _submit(self, submit: Callable[..., Awaitable[Any]], *work: Any) -> Any:
        async with self.share.database_turns:
            result = await submit(*work)
        self.is_checked = True
        self.request.app.authenticator.note_seen(self.caller)
        return result

    def _on_task(self, uid: str, work: Callable[[Transaction, Run, Task], T]) -> Callable[[Batch], T]:
        return lambda batch: self._do(work, batch.tx, *batch.task(uid, self.site))

    def _do(self, work: Callable[..., T], tx: Transaction, run: Run, *task: Task) -> T:
        authorize(self.caller, self.action, run)
        if self._run_ids.setdefault(run.name, run.id) != run.id:
            raise (Conflict if self.action is Action.MANAGE_RUNS else NotFound)(
                f"run {run.name!r} was deleted and replaced by another of that name"
            )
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

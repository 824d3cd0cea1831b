"""The coordinator's access to the database, with group commit for the sites' requests.

A statement costs far more than a row does, and writes to one run take turns on its lock anyway. So under load
the sites share one look-up of their tokens, one of their tasks, and one transaction with one flush to disk.
Operators have a pool of their own, so that they never queue behind the sites.
"""

import contextvars
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

from sqlalchemy import select

from fedmill.coordinator.batching import Batcher
from fedmill.coordinator.pool import Pool
from fedmill.federation import lookup
from fedmill.federation.access import tokens
from fedmill.federation.access.tokens import Caller
from fedmill.federation.tasks import assignment
from fedmill.storage.store import Store, Transaction
from fedmill.storage.tables import Installation, Run, Task
from fedmill_client.errors import FedmillError, NotFound, Unavailable

Together = Callable[[Transaction, Run, Sequence[Any]], Sequence[Any]]
"""Does at once what several writes to a run have each prepared, and gives each one's result or refusal."""


class Batch:
    """One transaction, and the rows that its requests share.

    It locks the run ``locked`` before it reads. If it ``writes``, it then holds its callers' tokens; otherwise it
    reads only those that have yet to be checked.
    """

    def __init__(
        self, tx: Transaction, requests: Sequence["Work"], locked: str = "", *, writes: bool = False
    ) -> None:
        self.tx = tx
        self.run: Callable[[str], Run] = cache(partial(lookup.get, tx, lock=bool(locked)))
        self._run_by_id = cache(partial(tx.get, Run))
        if locked:
            self.run(locked)
        callers = (work.caller for work in requests if writes or work.checks_token)
        self.tokens, self.writes = tokens.current(tx, callers, hold=writes), writes
        self._tasks = assignment.find(tx, [work.task for work in requests if work.task])

    def task(self, uid: str, site: str) -> tuple[Run, Task]:
        """A site's own task, with its run. Another site's is as unknown as one that does not exist."""
        task = self._tasks.get(uid)
        if task is None or task.site != site or (run := self._run_by_id(task.run_id)) is None:
            raise NotFound(f"site {site!r} has no task {uid[:80]!r}")
        return run, task


@dataclass(frozen=True)
class Work:
    """One request's part of a transaction. It may be called twice, so it must change nothing else."""

    caller: Caller
    function: Callable[[Batch], Any]
    task: str | None = None
    """The id of a task that it will look up."""
    is_transfer: bool = False
    checks_token: bool = False
    """Even if it only reads."""
    together: Together | None = None
    context: contextvars.Context = field(default_factory=contextvars.copy_context)

    def do(self, batch: Batch) -> Any:
        if batch.writes or self.checks_token:
            tokens.confirm(self.caller, batch.tokens, is_transfer=self.is_transfer)
        batch.tx.actor = self.caller.name
        return self.context.run(self.function, batch)


class Database:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.site_pool, self.operator_pool = Pool("sites", 8), Pool("operators", 4)
        self.tokens = Batcher(self.site_pool, self._find_callers)
        self.pings = Batcher(self.operator_pool, self._ping)
        self._reads, self._writes = Batcher(self.site_pool, self._read), Batcher(self.site_pool, self._write)

    @property
    def backlog(self) -> int:
        """The sites' requests that are in a batch or wait for one."""
        return self.tokens.backlog + self._reads.backlog + self._writes.backlog

    async def read(self, work: Work) -> Any:
        return await self._submit(self._reads, work, "")

    async def write(self, work: Work, run: str) -> Any:
        return await self._submit(self._writes, work, run)

    async def _submit(self, batcher: Batcher[Work], work: Work, run: str) -> Any:
        if work.caller.site:
            return await batcher.submit(work, run)
        return await batcher.alone(self.operator_pool, work, run)

    def _ping(self, _: str, askers: list[None]) -> list[None]:
        with self.store.read() as tx:
            tx.scalar(select(Installation.id))
        return askers

    def _find_callers(self, _: str, secrets: list[str]) -> list[Any]:
        with self.store.read() as tx:
            return _outcomes(partial(tokens.caller_of, token) for token in tokens.find(tx, secrets))

    def _read(self, _: str, requests: list[Work]) -> list[Any]:
        with self.store.read() as tx:
            batch = Batch(tx, requests)
            return _outcomes(partial(work.do, batch) for work in requests)

    def _write(self, run: str, requests: list[Work]) -> list[Any]:
        try:
            with self.store.write() as tx:
                batch, actor = Batch(tx, requests, run, writes=True), tx.actor
                results = [work.do(batch) for work in requests]
                tx.actor = actor
                for together in {work.together for work in requests if work.together}:
                    places = [
                        n for n, work in enumerate(requests) if work.together is together and results[n]
                    ]
                    done = together(tx, batch.run(run), [results[n] for n in places])
                    for place, result in zip(places, done, strict=True):
                        results[place] = result
                return results
        except Exception as error:  # noqa: BLE001
            # After Unavailable the commit may have happened, so only the callers can try again.
            if len(requests) == 1 or isinstance(error, Unavailable):
                return [error] * len(requests)
            return [result for work in requests for result in self._write(run, [work])]


def _outcomes(calls: Iterable[Callable[[], Any]]) -> list[Any]:
    """Each call's result, or its refusal."""
    results = []
    for call in calls:
        try:
            results.append(call())
        except FedmillError as error:
            results.append(error)
    return results

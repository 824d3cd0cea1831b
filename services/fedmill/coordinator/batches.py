"""Group commit for the sites' writes.

Writes to one run take turns on its lock anyway. So those that arrive while one transaction is committing
share the next, with one lock and one flush to disk. A lone write waits for nothing.
"""

import asyncio
import contextvars
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from fedmill.coordinator.lane import Lane
from fedmill.federation import lookup
from fedmill.storage.store import Store, Transaction
from fedmill.storage.tables import Run
from fedmill_client.errors import Unavailable

T = TypeVar("T")
MAX_BATCH = 32
"""Bounds how long an operator or a worker waits for the run's lock."""


@dataclass(frozen=True)
class _Write:
    actor: str
    work: Callable[[Transaction, Run], Any]
    context: contextvars.Context
    outcome: asyncio.Future[Any]


class Batches:
    def __init__(self, store: Store, lane: Lane) -> None:
        self._store, self._lane = store, lane
        self._queues: dict[str, deque[_Write]] = {}
        self._drains: set[asyncio.Task[None]] = set()
        self.backlog = 0

    async def write(self, run: str, actor: str, work: Callable[[Transaction, Run], T]) -> T:
        """Returns once the write is committed. ``work`` may be called twice, so it must change only ``tx``."""
        outcome: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        if run not in self._queues:
            self._queues[run] = deque()
            drain = asyncio.create_task(self._drain(run), context=contextvars.Context())
            self._drains.add(drain)
            drain.add_done_callback(self._drains.discard)
        self._queues[run].append(_Write(actor, work, contextvars.copy_context(), outcome))
        self.backlog += 1
        try:
            return await outcome
        finally:
            self.backlog -= 1

    async def _drain(self, run: str) -> None:
        queue = self._queues[run]
        while queue:
            batch = [queue.popleft() for _ in range(min(len(queue), MAX_BATCH))]
            for write, result in zip(
                batch, await self._lane.run(partial(self._commit, run, batch)), strict=True
            ):
                if not write.outcome.cancelled():
                    (
                        write.outcome.set_exception
                        if isinstance(result, Exception)
                        else write.outcome.set_result
                    )(result)
        del self._queues[run]

    def _commit(self, name: str, batch: list[_Write]) -> list[Any]:
        """Each write's result, or its error."""
        results = []
        try:
            with self._store.write() as tx:
                run = lookup.get(tx, name, lock=True)
                for write in batch:
                    tx.actor = write.actor
                    results.append(write.context.run(write.work, tx, run))
        except Exception as error:  # noqa: BLE001
            # After Unavailable the commit may have happened, so only the callers can try again.
            if len(batch) == 1 or isinstance(error, Unavailable):
                return [error] * len(batch)
            return [result for write in batch for result in self._commit(name, [write])]
        return results

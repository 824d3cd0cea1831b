"""Batches concurrent requests into one call.

What arrives while one batch is being done joins the next, so a lone request waits for nothing.
"""

import asyncio
import contextvars
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Generic, TypeVar

from fedmill.coordinator.pool import Pool

Item = TypeVar("Item")
MAX_BATCH = 64
"""Bounds how long an operator or a worker waits for a run's lock."""


class Batcher(Generic[Item]):
    """``do`` takes a group's items and gives each one's result or error. What it raises is everyone's error."""

    def __init__(
        self, pool: Pool, do: Callable[[str, list[Item]], Sequence[Any]], most: int = MAX_BATCH
    ) -> None:
        self._pool, self._do, self._most = pool, do, most
        self._queues: dict[str, deque[tuple[Item, asyncio.Future[Any]]]] = {}
        self._drains: set[asyncio.Task[None]] = set()
        self.backlog = 0

    async def submit(self, item: Item, group: str = "") -> Any:
        outcome = asyncio.get_running_loop().create_future()
        if group not in self._queues:
            self._queues[group] = deque()
            drain = asyncio.create_task(self._drain(group), context=contextvars.Context())
            self._drains.add(drain)
            drain.add_done_callback(self._drains.discard)
        self._queues[group].append((item, outcome))
        self.backlog += 1
        try:
            return await outcome
        finally:
            self.backlog -= 1

    async def alone(self, pool: Pool, item: Item, group: str = "") -> Any:
        """Does one item in another pool, without joining a batch."""
        (result,) = await pool.run(partial(self._do, group, [item]))
        if isinstance(result, Exception):
            raise result
        return result

    async def _drain(self, group: str) -> None:
        queue = self._queues[group]
        while queue:
            batch = [queue.popleft() for _ in range(min(len(queue), self._most))]
            try:
                results = await self._pool.run(partial(self._do, group, [item for item, _ in batch]))
            except Exception as error:  # noqa: BLE001
                results = [error] * len(batch)
            for (_, outcome), result in zip(batch, results, strict=True):
                if not outcome.cancelled():
                    (outcome.set_exception if isinstance(result, Exception) else outcome.set_result)(result)
        del self._queues[group]

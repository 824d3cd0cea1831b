"""A thread pool for one kind of blocking work, so that no kind queues behind another."""

import asyncio
import contextvars
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")


class Pool:
    def __init__(self, name: str, threads: int) -> None:
        self._executor = ThreadPoolExecutor(threads, name)
        self.backlog = 0

    async def run(self, work: Callable[[], T]) -> T:
        self.backlog += 1
        try:
            context = contextvars.copy_context()
            return await asyncio.get_running_loop().run_in_executor(self._executor, context.run, work)
        finally:
            self.backlog -= 1

    def close(self) -> None:
        self._executor.shutdown()

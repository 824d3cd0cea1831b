"""The sites' work on the database, done in batches.

A statement costs far more than a row does, and writes to one run take turns on its lock anyway. So under load
the sites share one look-up of their tokens, one of their tasks, and one transaction with one flush to disk.
"""

import contextvars
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from fedmill.coordinator.coalescing import Coalescer
from fedmill.coordinator.lane import Lane
from fedmill.federation import lookup, tasks, tokens
from fedmill.storage.store import Store, Transaction
from fedmill_client.errors import FedmillError, Unavailable


@dataclass(frozen=True)
class Work:
    """One request's part of a transaction. It may be called twice, so it must change nothing else."""

    actor: str
    function: Callable[[Transaction], Any]
    task: str | None = None
    """The id of a task that it will look up."""
    context: contextvars.Context = field(default_factory=contextvars.copy_context)

    def do(self, tx: Transaction) -> Any:
        tx.actor = self.actor
        return self.context.run(self.function, tx)


class Batches:
    def __init__(self, store: Store, lane: Lane) -> None:
        self._store = store
        self.tokens = Coalescer(lane, self._authenticate)
        self.reads = Coalescer(lane, self._read)
        self.writes = Coalescer(lane, self._write)
        """Grouped by the run's name."""

    @property
    def backlog(self) -> int:
        return self.tokens.backlog + self.reads.backlog + self.writes.backlog

    def _authenticate(self, _: str, secrets: list[str]) -> list[Any]:
        with self._store.read() as tx:
            return _outcomes(partial(tokens.caller_of, token) for token in tokens.find(tx, secrets))

    def _read(self, _: str, batch: list[Work]) -> list[Any]:
        with self._store.read() as tx:
            tasks.preload(tx, [work.task for work in batch if work.task])
            return _outcomes(partial(work.do, tx) for work in batch)

    def _write(self, run: str, batch: list[Work]) -> list[Any]:
        try:
            with self._store.write() as tx:
                lookup.get(tx, run, lock=True)
                tasks.preload(tx, [work.task for work in batch if work.task])
                return [work.do(tx) for work in batch]
        except Exception as error:  # noqa: BLE001
            # After Unavailable the commit may have happened, so only the callers can try again.
            if len(batch) == 1 or isinstance(error, Unavailable):
                return [error] * len(batch)
            return [result for work in batch for result in self._write(run, [work])]


def _outcomes(calls: Iterable[Callable[[], Any]]) -> list[Any]:
    """Each call's result, or its refusal."""
    results = []
    for call in calls:
        try:
            results.append(call())
        except FedmillError as error:
            results.append(error)
    return results

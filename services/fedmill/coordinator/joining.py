"""Joins an upload's parts apart from the request that asked, which a proxy may give up on long before the end."""

import asyncio
import math
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from fastapi import Response

from fedmill.coordinator import problems
from fedmill.coordinator.call import Call
from fedmill.federation.uploads import joins, parts
from fedmill.logs import log
from fedmill.storage.store import Transaction
from fedmill_client.errors import Conflict, FedmillError

T = TypeVar("T")
Transact = Callable[[Callable[[Transaction, parts.Target], Any], bool], Awaitable[Any]]
"""Calls a function on the upload in one transaction, which writes if told to. Raises if no part is wanted."""

RESPONSES: dict[int, Any] = {202: {"description": "The join is under way. Ask again for its result."}}
LOOK_EVERY_SECONDS = 0.25
_under_way: set[asyncio.Task[Any]] = set()
"""The event loop keeps no task alive by itself."""


@dataclass(frozen=True)
class Join(Generic[T]):
    call: Call
    transact: Transact
    count: int
    terms: object
    """All else that the outcome depends on."""
    receive: Callable[[Iterator[bytes]], Awaitable[T]]
    earlier: Callable[[], Awaitable[T | None]]
    """The answer to give if the file is there already."""

    async def outcome(self, wait: float | None) -> T | Response:
        """Starts the join unless it is under way, and waits for its end or for that many seconds."""
        self.call.is_transfer = True
        app, clock = self.call.request.app, asyncio.get_running_loop().time
        until = clock() + (math.inf if wait is None else wait)
        while (answer := await self.earlier()) is None:
            try:
                ours = await self._start(app.settings.lease_seconds)
            except Conflict:
                # Another join may have ended, and used up the parts, since we looked.
                if (answer := await self.earlier()) is None:
                    raise
                break
            if ours:
                await asyncio.wait([ours], timeout=None if wait is None else max(until - clock(), 0))
                if ours.done():
                    return ours.result()
            if clock() >= until or await self.call.request.is_disconnected():
                return Response(status_code=202)
            await asyncio.sleep(LOOK_EVERY_SECONDS)
        return answer

    async def _start(self, lease_seconds: float) -> asyncio.Task[T] | None:
        self.call.share.pay_for_values(self.count)
        blobs = await self.transact(lambda tx, target: parts.first(tx, target, self.count), False)
        key = joins.key_of(blobs, self.terms)
        claimed = await self.transact(lambda tx, target: joins.claim(tx, target, key, lease_seconds), True)
        if isinstance(claimed, FedmillError):
            raise claimed
        if not claimed:
            return None
        task = asyncio.create_task(
            self._join(parts.joined(self.call.database.store, blobs), key, lease_seconds)
        )
        _under_way.add(task)
        task.add_done_callback(_forget)
        return task

    async def _join(self, chunks: Iterator[bytes], key: str, lease_seconds: float) -> T:
        log.debug("join.started", parts=self.count)
        work = asyncio.ensure_future(self.receive(chunks))
        while not (await asyncio.wait([work], timeout=lease_seconds / 4))[0]:
            await self._note(lambda tx, target: joins.renew(tx, target, key, lease_seconds))
        try:
            return work.result()
        except FedmillError as error:
            refusal = error
            problems.free_frames(error)
        except Exception:
            log.exception("request.crashed")
            refusal = FedmillError("a fault in fedmill while it joined the parts; see its log")
        await self._note(lambda tx, target: joins.refuse(tx, target, key, refusal))
        raise refusal

    async def _note(self, change: Callable[[Transaction, parts.Target], None]) -> None:
        """If it cannot be written, the lease ends and a retry joins the parts again."""
        with suppress(FedmillError):
            await self.transact(change, True)


def _forget(task: asyncio.Task[Any]) -> None:
    _under_way.discard(task)
    if not task.cancelled():
        task.exception()  # Its refusal is on record, whether or not a request still waits for it.

"""Reads request bodies, with limits on their size and on how long they may stall."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import closing
from functools import partial
from typing import TypeVar

from fastapi import Request
from starlette.types import Message

from fedmill.coordinator.call import Call
from fedmill.federation.uploads.spool import Spool
from fedmill_client.errors import Interrupted, Invalid, TooLarge
from fedmill_client.wire import strict_json

T = TypeVar("T")
MAX_JSON_BYTES = 4 << 20
BATCH_BYTES = 1 << 20


async def as_json(call: Call) -> Request:
    """The request with its body read and checked as JSON, whatever type it claims (``curl -d`` claims a form)."""
    body = bytearray()
    async for batch, _ in _batches(call, MAX_JSON_BYTES):
        body += batch
    if body:
        await call.transfers.pool.run(lambda: strict_json.loads(bytes(body), "the body"))

    async def replay() -> Message:
        return {"type": "http.request", "body": bytes(body)}

    scope = call.request.scope
    others = [header for header in scope["headers"] if header[0] != b"content-type"]
    scope["headers"] = [*others, (b"content-type", b"application/json")]
    return Request(scope, replay)


async def consume(call: Call, limit: int, take: Callable[[bytes], object]) -> None:
    """Hands the body to ``take`` piece by piece, off the event loop."""
    with call.transfers.slot(call.caller.name, _stated_size(call)):
        async for batch, _ in _batches(call, limit):
            await call.transfers.pool.run(partial(take, batch))


async def spool(
    call: Call,
    stored: Iterator[bytes] | None,
    limit: int,
    inspect: Callable[[bytes], None] | None,
    finish: Callable[[Spool], T],
) -> T:
    """Streams the body, or else bytes that the server has ``stored``, into a spool, and calls ``finish``."""
    if stored is None and call.request.headers.get("content-type", "").startswith("multipart/"):
        raise Invalid("send the file's raw bytes, not a form: with curl, --data-binary @FILE or -T FILE")
    with (
        call.transfers.slot(call.caller.name, _stated_size(call) if stored is None else None),
        closing(Spool(call.database.store, inspect)) as target,
    ):
        if stored is None:
            async for batch, more in _batches(call, limit):
                if more:
                    await call.transfers.pool.run(partial(target.write, batch))
            stored = iter([batch])

        def write_the_rest() -> T:
            for chunk in stored:
                target.write(chunk)
            return finish(target)

        return await call.transfers.pool.run(write_the_rest)


async def _batches(call: Call, limit: int) -> AsyncIterator[tuple[bytes, bool]]:
    """The body in pieces worth a thread's while, each with whether more follow."""
    _check_size(_stated_size(call) or 0, limit)
    stall = call.transfers.stall_seconds
    chunks: list[bytes] = []
    size, total, more = 0, 0, True
    while more:
        try:
            async with asyncio.timeout(stall):
                message = await call.request.receive()
        except TimeoutError:
            raise Interrupted(f"the body stalled: nothing arrived for {stall:g} seconds") from None
        if message["type"] != "http.request":
            raise Interrupted("the connection was cut before the body ended")
        chunks.append(message.get("body", b""))
        size, total, more = size + len(chunks[-1]), total + len(chunks[-1]), message.get("more_body", False)
        _check_size(total, limit)
        if size >= BATCH_BYTES or not more:
            yield b"".join(chunks), more
            chunks, size = [], 0


def _stated_size(call: Call) -> int | None:
    stated = call.request.headers.get("content-length")
    return None if stated is None else int(stated)


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise TooLarge(f"the body has more than {limit} bytes, the limit for this request")

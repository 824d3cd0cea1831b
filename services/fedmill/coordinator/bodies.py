"""Reads request bodies, with limits on their size and on how long they may stall."""

import asyncio
import hashlib
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, closing
from functools import partial
from typing import Any, TypeVar

from fastapi import Request

from fedmill.coordinator.call import Call
from fedmill.coordinator.limits import SMALL_TRANSFER_BYTES
from fedmill.federation.uploads.scan import Scan
from fedmill.federation.uploads.spool import Spool, Upload, check_digest, finish
from fedmill_client.errors import Interrupted, Invalid, TooLarge
from fedmill_client.wire import strict_json

T = TypeVar("T")
MAX_JSON_BYTES = 4 << 20
MAX_JSON_VALUES = 1_200_000
SMALL_JSON_VALUES = 1000
BATCH_BYTES = 1 << 20
TURN_SECONDS = 0.05


class _Parsed(Request):
    """A request whose JSON is not read or parsed again."""

    def __init__(self, request: Request, body: bytes, document: Any) -> None:
        others = [header for header in request.scope["headers"] if header[0] != b"content-type"]
        request.scope["headers"] = [*others, (b"content-type", b"application/json")]
        super().__init__(request.scope)
        self._content, self._document = body, document

    async def body(self) -> bytes:
        return self._content

    async def json(self) -> Any:
        return self._document


@asynccontextmanager
async def as_json(call: Call) -> AsyncIterator[Request]:
    """The request with its body read and checked as JSON, whatever type it claims (``curl -d`` claims a form).

    Parsed, a body takes many times its size, so a token's large ones are handled one at a time.
    """
    async with AsyncExitStack() as stack:
        stack.enter_context(call.transfers.slot(call.caller.name, _stated_size(call)))
        await call.settle_run()
        body = b"".join([batch async for batch, _ in _batches(call, MAX_JSON_BYTES)])
        if (values := strict_json.count_values(body)) > MAX_JSON_VALUES:
            raise TooLarge(f"the body has more than {MAX_JSON_VALUES} JSON values, the limit for a request")
        if values > SMALL_JSON_VALUES:
            await stack.enter_async_context(call.share.large_body_turn)
        call.share.pay_for_values(values)
        document = (
            await call.transfers.parsers.run(partial(strict_json.loads, body, "the body")) if body else None
        )
        yield _Parsed(call.request, body, document)


async def consume(call: Call, limit: int, take: Callable[[bytes], object]) -> None:
    """Hands the body to ``take`` piece by piece, off the event loop."""
    with call.transfers.slot(call.caller.name, _stated_size(call)):
        async for batch, _ in _batches(call, limit):
            await call.transfers.pool.run(partial(take, batch))


async def receive(
    call: Call,
    stored: Iterator[bytes] | None,
    limit: int,
    inspect: Callable[[bytes], None],
    scan: Scan,
    sha256: str | None,
) -> Upload:
    """Makes a tensor file durable, as ``spool`` does. ``inspect`` must feed the ``scan``."""
    size = _stated_size(call)
    if stored is not None or size is None or size > SMALL_TRANSFER_BYTES:
        return await spool(call, stored, limit, inspect, lambda target: finish(target, scan, sha256))
    _begin_transfer(call)
    (content,) = [batch async for batch, _ in _batches(call, limit)]
    digest = hashlib.sha256()

    def check(content: bytes) -> None:
        inspect(content)
        digest.update(content)
        check_digest(digest.hexdigest(), sha256)
        scan.finish()

    async with call.share.storing_turns:
        blob = await call.request.app.small_uploads.keep(content, check)
    return Upload(blob, digest.hexdigest(), scan.finish())


async def spool(
    call: Call,
    stored: Iterator[bytes] | None,
    limit: int,
    inspect: Callable[[bytes], None] | None,
    finish: Callable[[Spool], T],
) -> T:
    """Streams the body, or else bytes that the server has ``stored``, into a spool, and calls ``finish``."""
    _begin_transfer(call, has_body=stored is None)
    with (
        call.transfers.slot(call.caller.name, _stated_size(call) if stored is None else None),
        closing(Spool(call.database.store, inspect)) as target,
    ):
        batch = b""
        if stored is None:
            async for batch, more in _batches(call, limit):
                if more:
                    await call.transfers.pool.run(partial(target.write, batch))
        else:
            while await call.transfers.pool.run(partial(_copy_some, stored, target)):
                if call.on_bytes:
                    await call.on_bytes()

        def write_the_rest() -> T:
            target.write(batch)
            return finish(target)

        async with call.share.storing_turns:
            return await call.transfers.pool.run(write_the_rest)


def _begin_transfer(call: Call, *, has_body: bool = True) -> None:
    call.is_transfer = True
    if has_body and call.request.headers.get("content-type", "").startswith("multipart/"):
        raise Invalid("send the file's raw bytes, not a form: with curl, --data-binary @FILE or -T FILE")


def _copy_some(chunks: Iterator[bytes], target: Spool) -> bool:
    """Whether more may follow. A long copy gives its thread up between turns, so other transfers go on."""
    until = time.monotonic() + TURN_SECONDS
    for chunk in chunks:
        target.write(chunk)
        if time.monotonic() >= until:
            return True
    return False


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
        if call.on_bytes:
            await call.on_bytes()
        if size >= BATCH_BYTES or not more:
            yield b"".join(chunks), more
            chunks, size = [], 0
        elif len(chunks) > 1024:  # Sent a few bytes at a time, they would take far more than their size.
            chunks = [b"".join(chunks)]


def _stated_size(call: Call) -> int | None:
    """None for a body that comes in chunks."""
    headers = call.request.headers
    return None if "transfer-encoding" in headers else int(headers.get("content-length", 0))


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise TooLarge(f"the body has more than {limit} bytes, the limit for this request")

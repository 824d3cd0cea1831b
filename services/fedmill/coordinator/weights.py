"""Sending a model's file, whole or from where a download stopped."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Generator
from contextlib import ExitStack, suppress
from pathlib import Path

from fastapi import Response
from starlette.types import Receive, Scope, Send

from fedmill.coordinator import zero_copy
from fedmill.coordinator.call import Call
from fedmill.coordinator.parameters import BINARY
from fedmill.coordinator.zero_copy import ZeroCopy
from fedmill.federation.access import trail
from fedmill.federation.models import downloads
from fedmill.federation.models.downloads import Download
from fedmill.storage.store import Blob
from fedmill_client.errors import BadRange, FedmillError, Transient

MEDIA_TYPE = "application/octet-stream"
RESPONSES = {
    200: {"description": "The file.", "content": BINARY},
    206: {"description": "The `Range` of it that was asked for.", "content": BINARY},
    304: {"description": "It has the `ETag` of `If-None-Match`."},
}
_RANGE = re.compile(r"bytes=(\d{0,18})-(\d{0,18})")
Rest = Callable[[int], Awaitable[tuple[int, bytes]]]
"""Given how many bytes are left: how many of them it has sent by itself, and the next chunk to send."""


async def send(call: Call, download: Download, filename: str, *, on_record: bool = False) -> Response:
    """With ``on_record``, no byte is sent before an event says who took it."""
    request, size = call.request.headers, download.blob.size
    headers = {
        "ETag": f'"{download.sha256}"',
        "Accept-Ranges": "bytes",
        "Cache-Control": "private, no-cache",
        "Content-Disposition": f'attachment; filename="{filename}"',
    }
    if headers["ETag"] in request.get("if-none-match", ""):
        return Response(status_code=304, headers=headers)
    span = (
        _span(request.get("range", ""), size) if request.get("if-range") in (None, headers["ETag"]) else None
    )
    start, end = span or (0, size)
    if span:
        headers["Content-Range"] = f"bytes {start}-{end - 1}/{size}"

    call.is_transfer = True
    with ExitStack() as stack:
        stack.enter_context(call.transfers.slot(call.caller.name, end - start))
        chunks = call.database.store.stream(download.blob.key, start, end)
        # Read before the status is sent, so that a store which is down is an error and not a cut-off file.
        first = await call.transfers.pool.run(lambda: next(chunks, b""))
        rest = _rest(call, download.blob, chunks, start + len(first), end, stack)
        if on_record:
            await call.write_run(
                download.run, lambda tx, run: trail.note_download(tx, run, download.model, download.sha256)
            )
        await count(call, download, end - start)
        response = _Stream(call, download, first, rest, stack.pop_all()) if first else Response()
    response.status_code, response.media_type = 206 if span else 200, MEDIA_TYPE
    response.init_headers({**headers, "Content-Length": str(end - start)})
    return response


def _rest(call: Call, blob: Blob, chunks: Generator[bytes], start: int, end: int, stack: ExitStack) -> Rest:
    pool, source = call.transfers.pool, call.database.store.blobs.source(blob.key, blob.size)
    direct: ZeroCopy | None = call.request.scope.get(zero_copy.EXTENSION)
    if direct and isinstance(source, Path) and start < end:
        with suppress(OSError):  # It has just been pruned, and only ``chunks`` can still read it.
            file = stack.enter_context(source.open("rb", buffering=0))
            chunks.close()
            return lambda unsent: direct.send(pool, file, end - unsent, end)
    return lambda _: pool.run(lambda: (0, next(chunks, b"")))


def _span(header: str, size: int) -> tuple[int, int] | None:
    """One range of bytes. Any other form of the header is ignored, as RFC 9110 allows."""
    first, last = match.groups() if (match := _RANGE.fullmatch(header)) else ("", "")
    if not first and not last:
        return None
    start, end = (int(first), int(last or size) + 1) if first else (max(size - int(last), 0), size)
    if start >= min(end, size):
        raise BadRange(f"the range lies outside the file, which has {size} bytes")
    return start, min(end, size)


async def count(call: Call, download: Download, sent: int) -> None:
    """Counted before sending, so that the round cannot end first. What is not sent is taken off again."""
    if download.round is not None and sent:
        await call.write_run(download.run, lambda tx, run: downloads.count(tx, run, download, sent))


class _Stream(Response):
    def __init__(self, call: Call, download: Download, first: bytes, rest: Rest, place: ExitStack) -> None:
        super().__init__()
        self._call, self._download, self._first, self._rest, self._place = call, download, first, rest, place

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        transfers, chunk, unsent = self._call.transfers, self._first, int(self.headers["content-length"])
        gone = asyncio.create_task(_until_disconnected(receive))
        with self._place, suppress(FedmillError):
            self._place.callback(gone.cancel)
            await send(
                {"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers}
            )
            # Returning early makes the server close the connection, and the client resumes with a Range.
            with suppress(OSError, Transient):
                while chunk and not gone.done():
                    async with asyncio.timeout(transfers.stall_seconds):
                        await send(
                            {"type": "http.response.body", "body": chunk, "more_body": unsent > len(chunk)}
                        )
                    unsent -= len(chunk)
                    sent, chunk = await self._rest(unsent) if unsent else (0, b"")
                    unsent -= sent
            await count(self._call, self._download, -unsent)


async def _until_disconnected(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass

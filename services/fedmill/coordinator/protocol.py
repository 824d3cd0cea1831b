"""One HTTP connection, with bounds on all that uvicorn would keep or wait for without end.

uvicorn has no public hook for these, so its version is pinned to a range in which this is tested.
"""

import asyncio
import socket
import ssl
import sys
from collections.abc import Sized
from contextlib import suppress
from functools import partial
from typing import Any, cast

from uvicorn.protocols.http.flow_control import FlowControl
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol, RequestResponseCycle

from fedmill.coordinator import problems, zero_copy
from fedmill.coordinator.authentication import secret_in
from fedmill.coordinator.bodies import BATCH_BYTES
from fedmill.coordinator.connections import Connections
from fedmill.federation.access.tokens import digest
from fedmill_client.errors import RateLimited

MAX_HEADER_BYTES = 32 << 10
MAX_HEADERS = 200
MAX_PIPELINED = 16
SMALL_PIECE_BYTES = 1024
GUARDED_PATHS = ("/v1/", "/metrics")


class _Flow(FlowControl):
    """Reads nothing while requests wait their turn. uvicorn would read on whenever the first looks at its caller."""

    def __init__(self, transport: asyncio.Transport, pipeline: Sized) -> None:
        super().__init__(transport)
        self._pipeline = pipeline

    def resume_reading(self) -> None:
        if not self._pipeline:
            super().resume_reading()


class _Pieces:
    """Stands for uvicorn's bytearray of the body so far, which copies every byte several times as it grows."""

    def __init__(self) -> None:
        self._pieces: list[bytes] = []
        self._size = 0

    def __iadd__(self, piece: bytes) -> "_Pieces":
        if self._pieces and len(self._pieces[-1]) + len(piece) < SMALL_PIECE_BYTES:
            self._pieces[-1] += piece
        else:
            self._pieces.append(piece)
        self._size += len(piece)
        return self

    def __len__(self) -> int:
        return self._size

    def __bytes__(self) -> bytes:
        return b"".join(self._pieces)


class Protocol(HttpToolsProtocol):
    def __init__(self, shared: Connections, stall_seconds: float, **uvicorns: Any) -> None:
        super().__init__(**uvicorns)
        self._shared, self._stall = shared, stall_seconds
        self._head_bytes: int | None = 0
        """How much of the head being read has arrived. None while a body is being read."""
        self._body_bytes = self._framing_bytes = 0
        self._head_timer: asyncio.TimerHandle | None = None
        self._write_timer: asyncio.TimerHandle | None = None
        self._answering: RequestResponseCycle | None = None
        self._busy_with: RequestResponseCycle | None = None

    def open(self, accepted: socket.socket, address: str, context: ssl.SSLContext | None) -> None:
        """It counts as a connection from here on, before any handshake."""
        self._socket = accepted
        self._opening = self.loop.create_task(self._open(context))
        self._shared.add(self, address)

    def abort(self) -> None:
        if self.transport:
            self.transport.abort()
        else:
            with suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)  # Which ends a handshake, and with it the socket.

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self.flow = _Flow(transport, self.pipeline)
        self._await_head()

    def connection_lost(self, exc: Exception | None) -> None:
        self._head_arrived()
        self._stop_watching_writes()
        self._shared.remove(self)
        if self._answering:  # uvicorn tells only the last of several pipelined requests.
            self._answering.disconnected = True
            self._answering.message_event.set()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        if self._head_bytes is None:
            self._framing_bytes += len(data)
        else:
            self._await_head()
            room = MAX_HEADER_BYTES - self._head_bytes
            self._head_bytes += len(data)
            if len(data) > room:
                # Only the head counts: if it ends within the room that is left, the rest is body.
                super().data_received(data[:room])
                data = data[room:]
                if self.transport.is_closing():
                    return
                if self._head_timer is not None:
                    self._refuse_head()
                    return
        super().data_received(data)
        if self._framing_bytes > MAX_HEADER_BYTES:  # A chunked body's trailers.
            self.abort()

    def on_message_begin(self) -> None:
        if len(self.pipeline) >= MAX_PIPELINED:
            raise ValueError("too many pipelined requests")
        super().on_message_begin()

    def on_header(self, name: bytes, value: bytes) -> None:
        if len(self.headers) >= MAX_HEADERS:
            raise ValueError("too many headers")
        super().on_header(name, value)

    def on_headers_complete(self) -> None:
        self._head_arrived()
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        if not self.cycle.body:
            self.cycle.body = cast(bytearray, _Pieces())
        super().on_body(body)
        self._body_bytes, self._framing_bytes = self._body_bytes + len(body), 0
        # uvicorn pauses after 64 KiB. A body that has come this far is being read by a route that admitted
        # its sender, and may gather a whole batch before it wakes that route.
        if self._body_bytes > BATCH_BYTES > len(self.cycle.body):
            self.flow.resume_reading()

    def on_message_complete(self) -> None:
        self._head_bytes = self._body_bytes = self._framing_bytes = 0
        super().on_message_complete()

    def on_response_complete(self) -> None:
        if self._answering:
            self._answering.body = bytearray()  # What had come of a body that was refused.
        super().on_response_complete()

    def pause_writing(self) -> None:
        super().pause_writing()
        self._watch_writes(None)

    def resume_writing(self) -> None:
        self._stop_watching_writes()
        super().resume_writing()

    def _start_asgi_task(self, cycle: RequestResponseCycle, app: Any) -> None:
        authorization = next(
            (value for name, value in cycle.scope["headers"] if name == b"authorization"), b""
        )
        secret = secret_in(authorization.decode("latin-1"))
        self._answering = cycle
        if secret and cycle.scope["path"].startswith(GUARDED_PATHS):
            # Before the token is looked up, so that the look-ups are within its share too.
            if self._shared.begin(self, token := digest(secret)):
                self._busy_with, app = cycle, partial(self._answer, cycle, token, app)
            else:
                most = self._shared.requests_a_token
                app = problems.answer(RateLimited(f"this token has {most} requests under way already"))
        super()._start_asgi_task(cycle, app)

    async def _answer(self, cycle: RequestResponseCycle, token: str, app: Any, *asgi: Any) -> None:
        scope = cast(dict[str, Any], cycle.scope)
        if sys.platform == "linux" and self.scheme == "http":
            scope[zero_copy.EXTENSION] = zero_copy.ZeroCopy(cycle)
        try:
            await app(*asgi)
            if self.flow.write_paused:  # An answer that is not read keeps its memory, and so its place.
                await self.flow.drain()
        finally:
            self._shared.end(token)
            scope.pop(zero_copy.EXTENSION, None)  # It refers back to the cycle.
            if self._busy_with is cycle:  # The next request may have begun on this connection.
                self._shared.rest(self, token)

    async def _open(self, context: ssl.SSLContext | None) -> None:
        try:
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            await self.loop.connect_accepted_socket(
                lambda: self,
                self._socket,
                ssl=context,
                ssl_handshake_timeout=self._stall if context else None,
            )
        except OSError:
            self._shared.remove(self)
            self._socket.close()

    def _watch_writes(self, unsent_before: int | None) -> None:
        """Closing waits for the peer to read all that was written, which it may never do."""
        self._stop_watching_writes()
        unsent = self.transport.get_write_buffer_size()
        if unsent_before is not None and unsent >= unsent_before:
            self.abort()
        else:
            self._write_timer = self.loop.call_later(self._stall, self._watch_writes, unsent)

    def _stop_watching_writes(self) -> None:
        if self._write_timer is not None:
            self._write_timer.cancel()
            self._write_timer = None

    def _await_head(self) -> None:
        if self._head_timer is None:
            self._head_timer = self.loop.call_later(self._stall, self.transport.close)

    def _head_arrived(self) -> None:
        if self._head_timer is not None:
            self._head_timer.cancel()
        self._head_bytes = self._head_timer = None

    def _refuse_head(self) -> None:
        response = problems.problem(431, "too_large", f"the URL and headers pass {MAX_HEADER_BYTES} bytes")
        lines = [b"HTTP/1.1 431 Request Header Fields Too Large", *map(b": ".join, response.raw_headers)]
        self.transport.write(b"\r\n".join([*lines, b"connection: close", b"", bytes(response.body)]))
        self.transport.close()

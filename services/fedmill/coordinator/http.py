"""uvicorn, with a limit on request headers and a shutdown that does not wait for waiting sites."""

import asyncio
import socket
import ssl
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from fedmill.coordinator import problems
from fedmill.coordinator.app import Coordinator
from fedmill.coordinator.bodies import BATCH_BYTES
from fedmill_client.errors import Invalid

MAX_HEADER_BYTES = 32 << 10
DRAIN_SECONDS = 20


@dataclass(frozen=True)
class Tls:
    cert: Path
    key: Path | None = None
    client_ca: Path | None = None
    """If set, clients must show a certificate that it signed."""

    def context(self) -> ssl.SSLContext:
        try:
            context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=self.client_ca)
            context.load_cert_chain(self.cert, self.key)
        except OSError as error:
            names = ", ".join(str(path) for path in (self.cert, self.key, self.client_ca) if path)
            raise Invalid(f"cannot use the TLS files {names}: {error}") from None
        context.verify_mode = ssl.CERT_REQUIRED if self.client_ca else ssl.CERT_NONE
        return context


class _Protocol(HttpToolsProtocol):
    """httptools buffers a request's head without bound, and uvicorn waits for it without end.

    uvicorn has no public hook for either, so its version is pinned to a range in which this is tested.
    """

    _head_bytes: int | None = 0
    """How much of the head being read has arrived. None while a body is being read."""
    _head_timer: asyncio.TimerHandle | None = None
    _body_bytes = 0

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._await_head()

    def connection_lost(self, exc: Exception | None) -> None:
        self._head_arrived()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        if self._head_bytes is not None:
            self._await_head()
            room = MAX_HEADER_BYTES - self._head_bytes
            self._head_bytes += len(data)
            if len(data) > room:
                # Only the head counts: if it ends within the room that is left, the rest is body.
                super().data_received(data[:room])
                data = data[room:]
                if self._head_timer is not None:
                    self._refuse_head()
                    return
        super().data_received(data)

    def on_headers_complete(self) -> None:
        self._head_arrived()
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        super().on_body(body)
        self._body_bytes += len(body)
        # uvicorn pauses after 64 KiB. A body that has come this far is being read by a route that admitted
        # its sender, and may gather a whole batch before it wakes that route.
        if self._body_bytes > BATCH_BYTES > len(self.cycle.body):
            self.flow.resume_reading()

    def on_message_complete(self) -> None:
        self._head_bytes = self._body_bytes = 0
        super().on_message_complete()

    def _await_head(self) -> None:
        if self._head_timer is None:
            stall = self.config.app.settings.stall_seconds  # type: ignore[union-attr]
            self._head_timer = self.loop.call_later(stall, self.transport.close)

    def _head_arrived(self) -> None:
        if self._head_timer is not None:
            self._head_timer.cancel()
        self._head_bytes = self._head_timer = None

    def _refuse_head(self) -> None:
        response = problems.problem(431, "too_large", f"the URL and headers pass {MAX_HEADER_BYTES} bytes")
        lines = [b"HTTP/1.1 431 Request Header Fields Too Large", *map(b": ".join, response.raw_headers)]
        self.transport.write(b"\r\n".join([*lines, b"connection: close", b"", bytes(response.body)]))
        self.transport.close()


class HttpServer(uvicorn.Server):
    def __init__(self, coordinator: Coordinator, tls: Tls | None) -> None:
        context = tls and tls.context()
        super().__init__(
            uvicorn.Config(
                coordinator,
                http=_Protocol,
                ws="none",
                lifespan="off",
                log_config=None,
                access_log=False,
                server_header=False,
                proxy_headers=False,
                timeout_keep_alive=75,
                timeout_graceful_shutdown=DRAIN_SECONDS,
                ssl_context_factory=(lambda *_: context) if context else None,
            )
        )
        self._wakeups = coordinator.wakeups

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        self._wakeups.attach(asyncio.get_running_loop())
        await super().startup(sockets)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._wakeups.drain()
        await super().shutdown(sockets)

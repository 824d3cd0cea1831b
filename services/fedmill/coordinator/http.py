"""uvicorn, accepting within the process's descriptors, and with a shutdown that sends waiting sites away."""

import asyncio
import socket
from contextlib import suppress

import uvicorn

from fedmill.coordinator.app import Coordinator
from fedmill.coordinator.connections import Connections, most_connections
from fedmill.coordinator.protocol import Protocol
from fedmill.coordinator.tls import Certificate, Tls
from fedmill.logs import log

DRAIN_SECONDS = 20
ACCEPTS_AT_ONCE = 32
"""A connection that is closed to make room gives its descriptor back only at the loop's next turn."""


class HttpServer(uvicorn.Server):
    def __init__(self, coordinator: Coordinator, tls: Tls | None) -> None:
        super().__init__(
            uvicorn.Config(
                coordinator,
                ws="none",
                lifespan="off",
                log_config=None,
                access_log=False,
                server_header=False,
                proxy_headers=False,
                timeout_keep_alive=75,
                timeout_graceful_shutdown=DRAIN_SECONDS,
            )
        )
        self._certificate = tls and Certificate(tls)
        self._wakeups, self._settings = coordinator.wakeups, coordinator.settings
        self._connections = Connections(
            most_connections(), self._settings.max_requests_per_token, coordinator.siblings.counts
        )

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        assert sockets is not None
        self._wakeups.attach(asyncio.get_running_loop())
        await super().startup([])
        self._accepting = asyncio.create_task(self._accept(*sockets))

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._accepting.cancel()
        await asyncio.wait([self._accepting])
        self._wakeups.drain()
        await super().shutdown(sockets)

    async def _accept(self, listener: socket.socket) -> None:
        listener.setblocking(False)
        while True:
            try:
                self._open(*await asyncio.get_running_loop().sock_accept(listener))
                with suppress(BlockingIOError):
                    for _ in range(ACCEPTS_AT_ONCE - 1):
                        self._open(*listener.accept())
                await asyncio.sleep(0)
            except ConnectionError:
                pass  # The peer has gone already.
            except OSError as error:
                log.warning("cannot accept a connection", error=error.strerror)
                await asyncio.sleep(1)

    def _open(self, accepted: socket.socket, address: tuple[str, int]) -> None:
        protocol = Protocol(
            self._connections,
            self._settings.stall_seconds,
            config=self.config,
            server_state=self.server_state,
            app_state=self.lifespan.state,
        )
        protocol.open(accepted, address[0], self._certificate.context() if self._certificate else None)

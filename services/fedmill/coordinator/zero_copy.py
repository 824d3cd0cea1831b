"""Has the kernel send a local file from its cache to a socket, where no TLS lies between."""

import asyncio
import os
import socket
from contextlib import suppress
from typing import BinaryIO

from uvicorn.protocols.http.httptools_impl import RequestResponseCycle

from fedmill.coordinator.pool import Pool

EXTENSION = "fedmill.zero_copy"
TURN_BYTES = 8 << 20
TAIL_BYTES = 4096


class ZeroCopy:
    """In the scope of each request whose connection allows it."""

    def __init__(self, cycle: RequestResponseCycle) -> None:
        self._cycle = cycle

    async def send(self, pool: Pool, file: BinaryIO, start: int, end: int) -> tuple[int, bytes]:
        """Sends what the socket takes of that range. Returns how much, and the next few bytes.

        Those must be sent the usual way, which notices when the socket has room again, and ends the response.
        """
        cycle, transport = self._cycle, self._cycle.transport
        while transport.get_write_buffer_size() and not transport.is_closing():
            transport.set_write_buffer_limits(0)
            await (cycle.flow.drain() if cycle.flow.write_paused else asyncio.sleep(0))
        if transport.is_closing():
            return 0, b""
        transport.set_write_buffer_limits()
        # A descriptor of its own, since the connection's may be closed and given to another while the thread works.
        link = transport.get_extra_info("socket").dup()
        sent, tail = await pool.run(lambda: _send(link, file, start, end))
        cycle.expected_content_length -= sent
        return sent, tail


def _send(link: socket.socket, file: BinaryIO, start: int, end: int) -> tuple[int, bytes]:
    sent = 0
    # The socket is full, or the usual way is about to find what is wrong with it or with the file.
    with link, suppress(OSError):
        if (count := min(end - start - TAIL_BYTES, TURN_BYTES)) > 0:
            sent = os.sendfile(link.fileno(), file.fileno(), start, count)
    return sent, os.pread(file.fileno(), min(end - start - sent, TAIL_BYTES), start + sent)

"""A bad link: a TCP proxy on loopback that spreads connections over coordinators, and breaks them on demand."""

import itertools
import re
import select
import socket
import struct
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass


@dataclass
class Exchange:
    """One request and its reply, with the bytes that the proxy passed on in each direction."""

    head: str
    port: int
    request: int = 0
    reply: int = 0

    @property
    def line(self):
        return self.head.partition("\r\n")[0]


@dataclass
class Trap:
    """Cuts a ``request`` or ``reply`` whose request line matches, once ``after`` of its bytes have passed.

    A reply that is cut after no bytes is dropped: the coordinator has acted, and the client never learns of it.
    """

    direction: str
    pattern: str
    after: int = 0
    times: float = 1
    action: Callable[[], object] | None = None
    """Done just before the cut."""
    garble: bool = False
    """Flips the byte at that place, and does not cut."""
    status: int | None = None
    """Answers a request with a page of its own and this status, and passes nothing on."""
    sprung: int = 0


class Proxy:
    def __init__(self, *ports, record=False):
        self.ports = list(ports)
        self.sent = [] if record else None
        """With ``record``, all that the clients have sent."""
        self.exchanges = []
        self.traps = []
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self._turns = itertools.count()
        self._lock = threading.Lock()
        self._closed = threading.Event()

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._closed.set()

    def trap(self, *arguments, **options):
        self.traps.append(trap := Trap(*arguments, **options))
        return trap

    def seen(self, pattern):
        return [exchange for exchange in self.exchanges if re.search(pattern, exchange.line)]

    def _accept(self):
        with self._listener:
            while not self._closed.is_set():
                if select.select([self._listener], [], [], 0.2)[0]:
                    client, _ = self._listener.accept()
                    threading.Thread(target=self._serve, args=(client,), daemon=True).start()

    def _serve(self, client):
        turn = next(self._turns) % len(self.ports)
        with client:
            for port in self.ports[turn:] + self.ports[:turn]:
                with socket.socket() as server, suppress(OSError):
                    if server.connect_ex(("127.0.0.1", port)):
                        continue
                    self._relay(client, server, port)
                return

    def _relay(self, client, server, port):
        exchange = None
        for end in (client, server):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while not self._closed.is_set():
            for source in select.select([client, server], [], [], 0.5)[0]:
                if not (data := source.recv(1 << 18)):
                    return
                direction, target = ("request", server) if source is client else ("reply", client)
                if exchange is None or (exchange.reply and re.match(rb"[A-Z]+ /\S* HTTP/1.1\r\n", data)):
                    exchange = Exchange(data.partition(b"\r\n\r\n")[0].decode("latin-1"), port)
                    self.exchanges.append(exchange)
                if self.sent is not None and source is client:
                    self.sent.append(data)
                passed = getattr(exchange, direction)
                trap = self._spring(exchange, direction, range(passed, passed + len(data)))
                if trap and trap.status:
                    _answer_with_a_page(client, trap.status)
                    return
                if trap:
                    at = trap.after - passed
                    data = data[:at] + (bytes([data[at] ^ 1]) + data[at + 1 :] if trap.garble else b"")
                setattr(exchange, direction, passed + len(data))
                target.sendall(data)
                if trap and not trap.garble:
                    if trap.action:
                        trap.action()
                    # The sender gets a reset. The receiver gets what has passed, and then the end.
                    source.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                    return

    def _spring(self, exchange, direction, span):
        with self._lock:
            for trap in self.traps:
                is_set = trap.sprung < trap.times and trap.direction == direction
                if is_set and trap.after in span and re.search(trap.pattern, exchange.line):
                    trap.sprung += 1
                    return trap
        return None


def _answer_with_a_page(client, status):
    page = "<html><body><h1>Something went wrong</h1></body></html>"
    head = (
        f"HTTP/1.1 {status} \r\nContent-Type: text/html\r\nConnection: close\r\nContent-Length: {len(page)}"
    )
    client.sendall(f"{head}\r\n\r\n{page}".encode())
    client.shutdown(socket.SHUT_WR)
    while client.recv(1 << 18):  # Closing on unread bytes would reset the connection, and lose the answer.
        pass

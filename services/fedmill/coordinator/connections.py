"""Shares the process's descriptors out: each token's requests at once, and which idle connection to close."""

import sys
from collections import OrderedDict
from contextlib import suppress
from typing import Protocol

from fedmill.coordinator.counts import Counts
from fedmill.logs import Throttle, log

MOST_IDLE = 4096
"""Of one token or address. Behind a load balancer, all sites come from one address."""
FAIR_IDLE = 32
"""When descriptors run short, whoever has more idle connections than this loses them first."""


class Connection(Protocol):
    def abort(self) -> None: ...


def most_connections() -> int:
    """A quarter of the descriptors, up to 1,024, is left for files and the database."""
    with suppress(ImportError):
        import resource

        if (limit := resource.getrlimit(resource.RLIMIT_NOFILE)[0]) > 0:
            return limit - min(limit // 4, 1024)
    return sys.maxsize


class Connections:
    """A connection is idle unless a request with a token is being answered on it.

    An idle one belongs to the last token that it showed, or else to its address.
    """

    def __init__(self, most: int, requests_a_token: int, counts: Counts) -> None:
        self._most, self.requests_a_token = most, requests_a_token
        self._open: set[Connection] = set()
        self._idle: OrderedDict[Connection, str] = OrderedDict()
        self._idle_of: dict[str, OrderedDict[Connection, None]] = {}
        self._crowding: set[str] = set()
        self._requests = counts
        self._lines = Throttle(burst=1, every=60)

    def add(self, connection: Connection, address: str) -> None:
        self._open.add(connection)
        self.rest(connection, address)
        if len(self._open) > self._most:
            if self._lines.admit(None) is not None:
                log.warning(
                    "connections.full", most=self._most, remedy="idle ones are closed; raise `ulimit -n`"
                )
            crowding = (self._idle_of[owner] for owner in self._crowding)
            self._close(next(iter(max(crowding, key=len, default=self._idle))))

    def remove(self, connection: Connection) -> None:
        self._make_busy(connection)
        self._open.discard(connection)

    def begin(self, connection: Connection, token: str) -> bool:
        """Whether the token may have one more request under way. If so, ``end`` must follow."""
        if self._requests[token] >= self.requests_a_token:
            self.rest(connection, token)
            return False
        self._requests.add(token, 1)
        self._make_busy(connection)
        return True

    def end(self, token: str) -> None:
        self._requests.add(token, -1)

    def rest(self, connection: Connection, owner: str) -> None:
        if connection not in self._open:
            return
        self._make_busy(connection)
        self._idle[connection] = owner
        its_own = self._idle_of.setdefault(owner, OrderedDict())
        its_own[connection] = None
        if len(its_own) > FAIR_IDLE:
            self._crowding.add(owner)
        if len(its_own) > MOST_IDLE:
            self._close(next(iter(its_own)))

    def _make_busy(self, connection: Connection) -> None:
        if (owner := self._idle.pop(connection, None)) is None:
            return
        its_own = self._idle_of[owner]
        del its_own[connection]
        if len(its_own) <= FAIR_IDLE:
            self._crowding.discard(owner)
        if not its_own:
            del self._idle_of[owner]

    def _close(self, connection: Connection) -> None:
        self.remove(connection)
        connection.abort()

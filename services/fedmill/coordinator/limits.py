"""Each token's share of the coordinator, and the limits on uploads and downloads."""

import asyncio
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from fedmill.coordinator.pool import Pool
from fedmill_client.errors import RateLimited, Unavailable

BURST_SECONDS = 2
VALUES_A_REQUEST = 100
"""Parsing or listing this many JSON values counts as one more request."""
DATABASE_TURNS = 4
TRANSFERS_A_TOKEN = 16
SMALL_TRANSFER_BYTES = 1 << 17


class Share:
    """One token's rate of requests, as a token bucket, and its places in the queues."""

    def __init__(self, token: str, requests_per_second: float) -> None:
        self._token, self._rate = token, requests_per_second
        self._burst = max(requests_per_second * BURST_SECONDS, 1)
        self._allowance, self._counted_at = self._burst, time.monotonic()
        self._lock = threading.Lock()
        self.database_turns = asyncio.Semaphore(DATABASE_TURNS)
        """Its other requests wait here, so that other tokens' never queue behind more than these."""
        self.large_body_turn = asyncio.Lock()
        self.streams = 0

    def spend(self, requests: float = 1) -> None:
        """Refuses if nothing is left. Otherwise the cost may leave a debt, so that none is too large to pay."""
        with self._lock:
            now = time.monotonic()
            allowance = min(self._burst, self._allowance + (now - self._counted_at) * self._rate)
            if allowance < 1:
                error = RateLimited(
                    f"token {self._token!r} has passed the limit of {self._rate:g} requests a second"
                )
                error.retry_after = (1 - allowance) / self._rate
                raise error
            self._allowance, self._counted_at = allowance - requests, now

    def pay_for_values(self, count: int) -> None:
        if count >= VALUES_A_REQUEST:
            self.spend(count // VALUES_A_REQUEST)


class Shares(dict[str, Share]):
    """By the token's name."""

    def __init__(self, requests_per_second: float) -> None:
        self._rate = requests_per_second

    def __missing__(self, token: str) -> Share:
        return self.setdefault(token, Share(token, self._rate))


class Transfers:
    """The threads that read and write files, how many transfers may be under way, and how long one may stall."""

    def __init__(self, most: int, stall_seconds: float) -> None:
        self._most, self.stall_seconds = most, stall_seconds
        self.pool = Pool("files", 16)
        self._holders: list[str] = []

    @contextmanager
    def slot(self, token: str, size: int | None) -> Iterator[None]:
        """A place for one upload or download, which holds a buffer and a file. A small one needs none."""
        if size is not None and size <= SMALL_TRANSFER_BYTES:
            yield
            return
        if (count := len(self._holders)) >= self._most:
            raise Unavailable(f"the coordinator is busy with {count} transfers; try again shortly")
        if self._holders.count(token) >= TRANSFERS_A_TOKEN:
            raise RateLimited(f"token {token!r} has {TRANSFERS_A_TOKEN} transfers under way already")
        self._holders.append(token)
        try:
            yield
        finally:
            self._holders.remove(token)

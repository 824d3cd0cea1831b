"""Limits on the rate of a token's requests, and on uploads and downloads."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from fedmill.coordinator.pool import Pool
from fedmill_client.errors import RateLimited, Unavailable

BURST_SECONDS = 2
TRANSFERS_A_TOKEN = 16
SMALL_TRANSFER_BYTES = 1 << 17


class RateLimiter:
    """A token bucket for each token."""

    def __init__(self, requests_per_second: float) -> None:
        self._rate = requests_per_second
        self._allowances: dict[str, tuple[float, float]] = {}

    def spend(self, token: str) -> None:
        rate, now = self._rate, time.monotonic()
        burst = max(rate * BURST_SECONDS, 1)
        allowance, then = self._allowances.get(token, (burst, now))
        allowance = min(burst, allowance + (now - then) * rate)
        if allowance < 1:
            raise RateLimited(f"token {token!r} has passed the limit of {rate:g} requests a second")
        self._allowances[token] = (allowance - 1, now)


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

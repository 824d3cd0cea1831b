"""Each token's share of the coordinator, and the limits on uploads and downloads."""

import asyncio
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from fedmill.coordinator.pool import Pool
from fedmill_client.errors import RateLimited, Unavailable

BURST_SECONDS = 2
VALUES_A_REQUEST = 200
BURST_VALUES = 1_500_000
DATABASE_TURNS = STORING_TURNS = 4
TRANSFERS_A_TOKEN = 16
SMALL_TRANSFER_BYTES = 1 << 17


class _Bucket:
    """A token bucket, for any thread."""

    def __init__(self, rate: float, burst: float, refusal: str) -> None:
        self._rate, self._burst, self._refusal = rate, burst, refusal
        self._level, self._measured_at = burst, time.monotonic()
        self._lock = threading.Lock()

    def take(self, amount: float) -> None:
        with self._lock:
            now, amount = time.monotonic(), min(amount, self._burst)
            level = min(self._burst, self._level + (now - self._measured_at) * self._rate)
            if level < amount:
                error = RateLimited(self._refusal)
                error.retry_after = (amount - level) / self._rate
                raise error
            self._level, self._measured_at = level - amount, now


class Share:
    """One token's rates, and its places in the queues."""

    def __init__(self, token: str, requests_per_second: float) -> None:
        requests, values = requests_per_second, requests_per_second * VALUES_A_REQUEST
        passed = f"token {token!r} has passed the limit of"
        self._requests = _Bucket(
            requests, max(requests * BURST_SECONDS, 1), f"{passed} {requests:g} requests a second"
        )
        self._values = _Bucket(values, BURST_VALUES, f"{passed} {values:g} JSON values a second")
        self.database_turns = asyncio.Semaphore(DATABASE_TURNS)
        """Its other requests wait here, so that other tokens' never queue behind more than these."""
        self.storing_turns = asyncio.Semaphore(STORING_TURNS)
        """Making a file durable holds a thread for as long as the blob store takes."""
        self.large_body_turn = asyncio.Lock()
        self.streams = 0

    def pay_for_request(self) -> None:
        self._requests.take(1)

    def pay_for_values(self, count: int) -> None:
        """For JSON that is about to be parsed or listed. A small document comes with its request."""
        if count > VALUES_A_REQUEST:
            self._values.take(count)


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
        self.parsers = Pool("parsers", 16)
        """For JSON, so that a blob store which is slow or silent holds up no request that does without it."""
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

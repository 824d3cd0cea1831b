"""Each token's share of the coordinator, and the limits on uploads and downloads."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from fedmill.coordinator.counts import Bucket, Counts
from fedmill.coordinator.pool import Pool
from fedmill_client.errors import RateLimited, Unavailable

BURST_SECONDS = 2
VALUES_A_REQUEST = 200
BURST_VALUES = 1_500_000
DATABASE_TURNS = STORING_TURNS = 4
TRANSFERS_A_TOKEN = 16
SMALL_TRANSFER_BYTES = 1 << 17


class Share:
    """One token's rates, and its places in the queues."""

    def __init__(self, token: str, requests_per_second: float, counts: Counts) -> None:
        self._token = token
        self._requests = counts.bucket(
            f"requests {token}", requests_per_second, max(requests_per_second * BURST_SECONDS, 1)
        )
        self._values = counts.bucket(f"values {token}", requests_per_second * VALUES_A_REQUEST, BURST_VALUES)
        self.database_turns = asyncio.Semaphore(DATABASE_TURNS)
        """Its other requests wait here, so that other tokens' never queue behind more than these."""
        self.storing_turns = asyncio.Semaphore(STORING_TURNS)
        """Making a file durable holds a thread for as long as the blob store takes."""
        self.large_body_turn = asyncio.Lock()
        self.streams = 0

    def pay_for_request(self) -> None:
        self._pay(self._requests, 1, "requests")

    def pay_for_values(self, count: int) -> None:
        """For JSON that is about to be parsed or listed. A small document comes with its request."""
        if count > VALUES_A_REQUEST:
            self._pay(self._values, count, "JSON values")

    def _pay(self, bucket: Bucket, amount: int, unit: str) -> None:
        if wait := bucket.take(amount):
            error = RateLimited(
                f"token {self._token!r} has passed the limit of {bucket.rate:g} {unit} a second"
            )
            error.retry_after = wait
            raise error


class Shares(dict[str, Share]):
    """By the token's name."""

    def __init__(self, requests_per_second: float, counts: Counts) -> None:
        self._rate, self._counts = requests_per_second, counts

    def __missing__(self, token: str) -> Share:
        return self.setdefault(token, Share(token, self._rate, self._counts))


class Transfers:
    """The threads that read and write files, how many transfers may be under way, and how long one may stall."""

    def __init__(self, most: int, stall_seconds: float, counts: Counts) -> None:
        self._most, self.stall_seconds, self._counts = most, stall_seconds, counts
        self.pool = Pool("files", 16)
        self.parsers = Pool("parsers", 16)
        """For JSON, so that a blob store which is slow or silent holds up no request that does without it."""

    @contextmanager
    def slot(self, token: str, size: int | None) -> Iterator[None]:
        """A place for one upload or download, which holds a buffer and a file. A small one needs none."""
        if size is not None and size <= SMALL_TRANSFER_BYTES:
            yield
            return
        everyones, its_own = "transfers", f"transfers {token}"
        if (count := self._counts[everyones]) >= self._most:
            raise Unavailable(f"the coordinator is busy with {count} transfers; try again shortly")
        if self._counts[its_own] >= TRANSFERS_A_TOKEN:
            raise RateLimited(f"token {token!r} has {TRANSFERS_A_TOKEN} transfers under way already")
        for key in (everyones, its_own):
            self._counts.add(key, 1)
        try:
            yield
        finally:
            for key in (everyones, its_own):
                self._counts.add(key, -1)

"""What one coordinator process holds between requests. None of it matters if the process dies."""

import asyncio
import hmac
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

from fedmill.coordinator.batches import Batches
from fedmill.coordinator.lane import Lane
from fedmill.federation import sites, tokens
from fedmill.federation.tokens import Caller, Role
from fedmill.settings import Settings
from fedmill.storage.signals import EVERYTHING
from fedmill.storage.store import Store
from fedmill.storage.tables import now
from fedmill_client.errors import RateLimited, Unavailable

BURST_SECONDS = 2
TRANSFERS_A_TOKEN = 16
SMALL_TRANSFER_BYTES = 1 << 17


class Hub:
    def __init__(self, store: Store, settings: Settings, admin_token: str) -> None:
        self.store, self.settings = store, settings
        self._site_lane = Lane("sites", 8)
        self.batches = Batches(store, self._site_lane)
        self.operator_lane = Lane("operators", 4)
        self.file_lane = Lane("files", 16)
        self.draining = False
        self._admin_digest = tokens.digest(admin_token)
        self._watchers: defaultdict[str, set[asyncio.Event]] = defaultdict(set)
        self._allowances: dict[str, tuple[float, float]] = {}
        self._seen: dict[str, datetime] = {}
        self._transfers: list[str] = []

    def attach(self, loop: asyncio.AbstractEventLoop) -> None:
        def relay(topic: str) -> None:
            if not self.draining:
                loop.call_soon_threadsafe(self._wake, topic)

        self.store.signals.subscribe(relay)

    def drain(self) -> None:
        """Sends waiting sites away with "nothing yet", so that shutdown need not wait for them."""
        self.draining = True
        self._wake(EVERYTHING)

    def close(self) -> None:
        for lane in (self._site_lane, self.operator_lane, self.file_lane):
            lane.close()

    async def authenticate(self, secret: str) -> Caller:
        if hmac.compare_digest(tokens.digest(secret), self._admin_digest):
            return tokens.ROOT

        def look_up() -> Caller:
            with self.store.read() as tx:
                return tokens.caller_of(*tokens.find(tx, [secret]))

        if secret.startswith((tokens.prefix(Role.ADMIN), tokens.prefix(Role.VIEWER))):
            return await self.operator_lane.run(look_up)
        if self.batches.backlog >= self.settings.max_backlog:
            raise Unavailable("the coordinator is overloaded; try again shortly")
        caller: Caller = await self.batches.tokens.submit(secret)
        if caller.site:
            self._seen[caller.site] = now()
        return caller

    def spend_request(self, caller: Caller) -> None:
        """A token bucket for each token."""
        rate, time_now = self.settings.requests_per_second, time.monotonic()
        burst = max(rate * BURST_SECONDS, 1)
        allowance, then = self._allowances.get(caller.name, (burst, time_now))
        allowance = min(burst, allowance + (time_now - then) * rate)
        if allowance < 1:
            raise RateLimited(f"token {caller.name!r} has passed the limit of {rate:g} requests a second")
        self._allowances[caller.name] = (allowance - 1, time_now)

    @contextmanager
    def transfer(self, caller: Caller, size: int | None) -> Iterator[None]:
        """A place for one upload or download, which holds a buffer and a file. A small one needs none."""
        if size is not None and size <= SMALL_TRANSFER_BYTES:
            yield
            return
        if (count := len(self._transfers)) >= self.settings.max_transfers:
            raise Unavailable(f"the coordinator is busy with {count} transfers; try again shortly")
        if self._transfers.count(caller.name) >= TRANSFERS_A_TOKEN:
            raise RateLimited(f"token {caller.name!r} has {TRANSFERS_A_TOKEN} transfers under way already")
        self._transfers.append(caller.name)
        try:
            yield
        finally:
            self._transfers.remove(caller.name)

    @contextmanager
    def watch(self, *topics: str) -> Iterator[asyncio.Event]:
        """An event that any of the topics sets. Enter it before looking, so that no signal falls between."""
        event = asyncio.Event()
        for topic in topics:
            self._watchers[topic].add(event)
        try:
            yield event
        finally:
            for topic in topics:
                self._watchers[topic].discard(event)
                if not self._watchers[topic]:
                    del self._watchers[topic]

    def save_last_seen(self) -> None:
        """Writes in one transaction what would otherwise be a write for each request."""
        if seen := {site: self._seen.pop(site) for site in list(self._seen)}:
            with self.store.write() as tx:
                sites.note_seen(tx, seen)

    def _wake(self, topic: str) -> None:
        for events in self._watchers.values() if topic == EVERYTHING else [self._watchers.get(topic, set())]:
            for event in events:
                event.set()

"""Wakes the requests that wait for a signal, and sends them away at shutdown."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from fedmill.storage.signals import EVERYTHING, Signals

LOOKS_AT_ONCE = 256


class Wakeups:
    """``hears_workers`` is false where a worker's signals cannot reach this process, so waiters must poll."""

    def __init__(self, signals: Signals, hears_workers: bool) -> None:
        self._signals, self.hears_workers = signals, hears_workers
        self._watchers: defaultdict[str, set[asyncio.Event]] = defaultdict(set)
        self.draining = False
        self.turns = asyncio.Semaphore(LOOKS_AT_ONCE)
        """Those that one signal wakes queue here for their look, so that they do not fill the database's backlog."""

    def attach(self, loop: asyncio.AbstractEventLoop) -> None:
        def relay(topic: str) -> None:
            if not self.draining:
                loop.call_soon_threadsafe(self._wake, topic)

        self._signals.subscribe(relay)

    def drain(self) -> None:
        self.draining = True
        self._wake(EVERYTHING)

    @contextmanager
    def watch(self, *topics: str, event: asyncio.Event | None = None) -> Iterator[asyncio.Event]:
        """An event that any of the topics sets. Enter it before looking, so that no signal falls between."""
        event = event or asyncio.Event()
        for topic in topics:
            self._watchers[topic].add(event)
        try:
            yield event
        finally:
            for topic in topics:
                self._watchers[topic].discard(event)
                if not self._watchers[topic]:
                    del self._watchers[topic]

    def _wake(self, topic: str) -> None:
        for events in self._watchers.values() if topic == EVERYTHING else [self._watchers.get(topic, set())]:
            for event in events:
                event.set()

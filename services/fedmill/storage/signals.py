"""Wake-up calls between transactions and those who wait for them.

A signal says only "look again": the database has the facts, so a lost or spurious one does no harm.
"""

import threading
from collections.abc import Callable, Iterable

CHANNEL = "fedmill"
EVERYTHING = "*"
"""Sent when signals may have been missed."""


class Signals:
    """Passes topics to this process's subscribers, which must not block."""

    def __init__(self) -> None:
        self._subscribers: list[Callable[[str], None]] = []

    def subscribe(self, subscriber: Callable[[str], None]) -> None:
        self._subscribers.append(subscriber)

    def deliver(self, topics: Iterable[str]) -> None:
        for topic in topics:
            for subscriber in self._subscribers:
                subscriber(topic)

    def alarm(self, topic: str) -> threading.Event:
        """An event that this topic sets."""
        event = threading.Event()
        self.subscribe(lambda heard: event.set() if heard in (topic, EVERYTHING) else None)
        return event

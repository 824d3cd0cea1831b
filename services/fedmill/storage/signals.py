"""Wake-up calls between transactions and those who wait for them.

A signal says only "look again": the database has the facts, so a lost or spurious one does no harm.
"""

import threading
from collections.abc import Callable, Iterable

from sqlalchemy import URL

from fedmill.logs import log
from fedmill.storage.database import POSTGRES_CONNECTION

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

    def relay_from_postgres(self, url: URL, stop: threading.Event) -> None:
        """Delivers every process's signals until ``stop`` is set, across restarts of the database."""
        import psycopg

        address = url.set(drivername="postgresql").render_as_string(hide_password=False)
        while not stop.is_set():
            try:
                with psycopg.connect(address, autocommit=True, **POSTGRES_CONNECTION) as connection:
                    connection.execute(f"LISTEN {CHANNEL}")
                    self.deliver([EVERYTHING])
                    while not stop.is_set():
                        self.deliver(notice.payload for notice in connection.notifies(timeout=0.5))
            except psycopg.Error as error:
                log.warning("cannot listen to the database", error=str(error))
                stop.wait(1)

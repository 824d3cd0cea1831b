"""Work that a server process repeats in the background."""

import threading
from collections.abc import Callable
from typing import Self

from fedmill.logs import log
from fedmill.storage.outages import cause_of
from fedmill_client.errors import Transient

AFTER_ERROR_SECONDS = 1.0


class Background:
    """Threads that run for the length of a ``with`` block. Each finishes what it is doing at the end."""

    def __init__(self) -> None:
        self.stop = threading.Event()
        self._threads: list[threading.Thread] = []
        self._alarms: list[threading.Event] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop.set()
        for alarm in self._alarms:
            alarm.set()
        for thread in self._threads:
            thread.join()

    def repeat(
        self,
        name: str,
        work: Callable[[], object],
        every: float,
        alarm: threading.Event | None = None,
        *,
        at_once: bool = True,
    ) -> None:
        """Does the work every so many seconds, and as soon as the alarm is set."""
        alarm = alarm or threading.Event()
        self._alarms.append(alarm)
        arguments = (name, work, every, alarm, 0 if at_once else every)
        thread = threading.Thread(target=self._loop, args=arguments, name=name, daemon=True)
        self._threads.append(thread)
        thread.start()

    def _loop(
        self, name: str, work: Callable[[], object], every: float, alarm: threading.Event, pause: float
    ) -> None:
        while True:
            alarm.wait(pause)
            alarm.clear()
            if self.stop.is_set():
                return
            pause = AFTER_ERROR_SECONDS
            try:
                work()
            except Transient as error:
                log.warning("background work must wait", name=name, error=error.detail, cause=cause_of(error))
            except Exception:
                log.exception("background work failed", name=name)
                pause = max(min(every, 60), pause)
            else:
                pause = every

"""The three reasons to stop an app at work: its time is up, its answer is no longer wanted, the agent is stopping."""

import math
import threading
import time
from collections.abc import Callable
from concurrent import futures
from contextlib import suppress
from typing import TypeVar

from fedmill_client.agent.processes import TICK_SECONDS, AppFault
from fedmill_client.errors import FedmillError
from fedmill_client.site.receipt import PendingReceipt, Receipt

T = TypeVar("T")

SENDING_SECONDS = 10.0
"""How long an answer that is on its way holds up an agent that is stopping."""
FIRST_LOOK_SECONDS, RAREST_LOOK_SECONDS = 1.0, 10.0


class Stopping(Exception):
    """The agent is stopping. The task stays open, and is done after the next start."""


class Late(Exception):
    """The run has gone on without this task's answer."""


class Watch:
    """The thread that owns an app's process calls ``check`` between ticks, and never waits on the network itself."""

    def __init__(self, stopping: threading.Event, free_slot: Callable[[], None] = lambda: None) -> None:
        self.outcome: str | None = None
        """Set once the coordinator has had the site's word on the task: answered, late, failed or declined."""
        self.free_slot = free_slot
        """Lets another task start, while this one only waits for other sites."""
        self._stopping = stopping
        self._timeout = self._due = math.inf
        self._late_since: float | None = None
        self._over = threading.Event()

    def allow(self, timeout: float) -> None:
        """Starts the clock anew."""
        self._timeout, self._due = timeout, time.monotonic() + timeout

    def note(self, receipt: Receipt) -> None:
        """A secure round's receipt is not waited for."""
        self.outcome = "late" if is_settled(receipt) and not receipt.accepted else "answered"

    @property
    def is_late(self) -> bool:
        return self._late_since is not None and self.outcome is None

    def note_late(self) -> None:
        self._late_since = self._late_since or time.monotonic()

    def follow(self, is_wanted: Callable[[], bool]) -> None:
        """Asks now and then until ``close``, ever less often. No answer is no reason to stop."""

        def look() -> None:
            pause = FIRST_LOOK_SECONDS
            while not self._over.wait(pause) and self.outcome is None:
                pause = min(1.25 * pause, RAREST_LOOK_SECONDS)
                with suppress(FedmillError):
                    if not is_wanted():
                        self.note_late()
                        return

        threading.Thread(target=look, daemon=True).start()

    def close(self) -> None:
        self._over.set()

    def check(self, grace: float = 0) -> None:
        """``grace`` is how long work that is too late may go on, to find that out by itself."""
        now = time.monotonic()
        if self._stopping.is_set():
            raise Stopping
        if self.is_late and now >= (self._late_since or now) + grace:
            raise Late
        if now >= self._due:
            raise AppFault(f"the app was stopped at its timeout of {self._timeout:g} s")

    def call(self, function: Callable[[], T], *, patience: float = SENDING_SECONDS) -> T:
        """Waits for a transfer, whose time is not the app's. Once the agent is stopping, it waits ``patience`` more."""
        future, began = in_background(function), time.monotonic()
        while not future.done() and not self._stopping.is_set():
            futures.wait([future], TICK_SECONDS)
        if not futures.wait([future], patience).done:
            raise Stopping
        self._due += time.monotonic() - began
        return future.result()


def is_settled(receipt: Receipt) -> bool:
    return not isinstance(receipt, PendingReceipt) or receipt.is_settled


def in_background(function: Callable[[], T]) -> futures.Future[T]:
    """Unlike an executor's, the thread does not keep the process alive while it retries through an outage."""
    future: futures.Future[T] = futures.Future()

    def run() -> None:
        try:
            future.set_result(function())
        except Exception as error:  # noqa: BLE001 (the future raises it again)
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future

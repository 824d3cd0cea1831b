"""``fedmill serve --processes``: forks coordinators that share one port, and replaces any that dies."""

import multiprocessing
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess

from fedmill.coordinator.siblings import Siblings
from fedmill.logs import log
from fedmill.server import Server
from fedmill.settings import Settings
from fedmill.storage.database import parse_url
from fedmill_client.errors import FedmillError, Invalid, Unavailable

RESTART_SECONDS = 1
LOOK_SECONDS = 0.2
_STOPS = (signal.SIGTERM, signal.SIGINT)


def check(settings: Settings) -> None:
    if not hasattr(signal, "SIGCHLD"):
        raise Invalid("--processes needs a system that can fork; start several coordinators instead")
    url = settings.database_url
    if url is None or parse_url(url.get_secret_value()).get_backend_name() != "postgresql":
        raise Invalid(
            "--processes needs Postgres, since SQLite has one writer at a time; set FEDMILL_DATABASE_URL"
        )


class Supervisor:
    """It opens no database and starts no thread, so that it is always safe to fork.

    ``make`` and then ``run`` are called in each new process.
    """

    def __init__(
        self,
        count: int,
        listener: socket.socket,
        make: Callable[[Siblings], Server],
        run: Callable[[Server], None],
    ) -> None:
        self._siblings, self._listener, self._make, self._run = Siblings(count), listener, make, run
        self._children: dict[int, BaseProcess] = {}
        self._is_stopping = False

    def run(self) -> None:
        """Until SIGTERM or Ctrl-C. Raises what keeps the first process from starting."""
        for stop in _STOPS:
            signal.signal(stop, self._stop)
        try:
            self._start_first()
            due = dict.fromkeys(range(1, self._siblings.count), 0.0)
            while not self._is_stopping:
                for number in [number for number, at in due.items() if at <= time.monotonic()]:
                    del due[number]
                    self._start(number, None)
                wait([child.sentinel for child in self._children.values()], LOOK_SECONDS)
                due |= dict.fromkeys(self._bury(), time.monotonic() + RESTART_SECONDS)
        finally:
            self._listener.close()
            for child in self._children.values():
                child.terminate()
            for child in self._children.values():
                child.join()

    def _stop(self, *_: object) -> None:
        self._is_stopping = True

    def _start_first(self) -> None:
        """Alone, so that a wrong setting is reported once."""
        ours, theirs = multiprocessing.Pipe(duplex=False)
        with ours:
            with theirs:
                self._start(0, theirs)
            while not ours.poll(LOOK_SECONDS):
                if self._is_stopping:
                    return
            try:
                refusal = ours.recv()
            except EOFError:
                refusal = (
                    None if self._is_stopping else (Unavailable, "the first process ended as it started")
                )
        if refusal:
            raise refusal[0](refusal[1])

    def _start(self, number: int, report: Connection | None) -> None:
        # Until it has put ours aside, a signal to it would be lost.
        signal.pthread_sigmask(signal.SIG_BLOCK, _STOPS)
        self._children[number] = multiprocessing.get_context("fork").Process(
            target=self._live, args=(number, report)
        )
        self._children[number].start()
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOPS)

    def _bury(self) -> list[int]:
        ended = [number for number, child in self._children.items() if not child.is_alive()]
        for number in ended:
            code = self._children.pop(number).exitcode
            self._siblings.forget(number)
            if not self._is_stopping:
                log.warning("coordinator.process_ended", process=number, code=code)
        return ended

    def _live(self, number: int, report: Connection | None) -> None:
        for stop in _STOPS:
            signal.signal(stop, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOPS)
        self._siblings.become(number)
        try:
            server = self._make(self._siblings)
        except FedmillError as error:
            if report:
                report.send((type(error), error.detail))
            else:
                log.error("coordinator.cannot_start", process=number, error=error.detail)
            sys.exit(1)
        if report:
            with report, suppress(OSError):
                report.send(None)
        threading.Thread(target=_stop_with_parent, args=(server,), name="parent", daemon=True).start()
        self._run(server)


def _stop_with_parent(server: Server) -> None:
    """Otherwise a supervisor that was killed would leave the port taken."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    server.stop()

"""An app's process group: started with no token, heard through pipes, and stopped as a whole."""

import json
import logging
import os
import select
import signal
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

from fedmill_client.records import Json

TICK_SECONDS = 0.05
"""How long an owner waits before it looks at its process and its clock again."""
EXIT_SECONDS = 5.0
"""What a process gets between SIGTERM and SIGKILL."""
LONGEST_LINE = 1 << 16

log = logging.getLogger("fedmill_client.agent")


class AppFault(Exception):
    """An app did not do its task. ``summary`` may leave the site; ``details`` are for its own log."""

    def __init__(self, summary: str, details: str = "") -> None:
        super().__init__(f"{summary}: {details}" if details else summary)
        self.summary = summary


def environment_without(token: str | None) -> dict[str, str]:
    """The agent's environment, less its own settings and any variable that holds the token."""
    return {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("FEDMILL_")
        and name != "CREDENTIALS_DIRECTORY"
        and not (token and token in value)
    }


class Process:
    """A process in a session of its own. One thread owns it at a time, and only that thread calls its methods.

    It is reaped by ``stop`` alone, after the last signal, so its id cannot by then be another's. What it prints
    goes to the log. If it ``talks``, its standard input and output carry lines of JSON instead.
    """

    def __init__(
        self, name: str, argv: Sequence[str], env: Mapping[str, str], cwd: Path, *, talks: bool = False
    ) -> None:
        try:
            self._popen = subprocess.Popen(
                argv,
                stdin=subprocess.PIPE if talks else subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE if talks else subprocess.STDOUT,
                env=env,
                cwd=cwd,
                close_fds=True,
                start_new_session=True,
            )
        except OSError as error:
            raise AppFault("the app could not be started", f"{error.filename}: {error.strerror}") from None
        self._name = name
        self._unread = b""
        self._messages = self._popen.stdout if talks else None
        if talks:
            os.set_blocking(_descriptor(self._popen.stdin), False)
        output = self._popen.stderr if talks else self._popen.stdout
        self._relay = threading.Thread(target=_relay, args=(name, output), daemon=True)
        self._relay.start()
        # Its input closes however the agent ends, also by SIGKILL, and the app does not work on for nobody.
        self._guard = subprocess.Popen(
            ["/bin/sh", "-c", f"read _; kill -s KILL -- -{self._popen.pid}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env={},
            start_new_session=True,
        )

    def exit_code(self) -> int | None:
        """None while it runs, and negative for a signal."""
        found = os.waitid(os.P_PID, self._popen.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        return found and (found.si_status if found.si_code == os.CLD_EXITED else -found.si_status)

    def send(self, message: Json) -> None:
        """Never waits. That the process has ended is for ``receive`` to tell."""
        line = json.dumps(message).encode() + b"\n"
        with suppress(BrokenPipeError):
            with suppress(BlockingIOError):
                if os.write(_descriptor(self._popen.stdin), line) == len(line):
                    return
            raise AppFault("the app does not listen to the agent")

    def receive(self) -> Json | None:
        """The next message, or None after a tick with none. Raises once the process has ended and all is read."""
        while b"\n" not in self._unread:
            # In this order: what it wrote before it ended is then sure to be in the pipe.
            code = self.exit_code()
            ready = select.poll()
            ready.register(_descriptor(self._messages), select.POLLIN)
            has_news = ready.poll(1000 * TICK_SECONDS if code is None else 0)
            chunk = os.read(_descriptor(self._messages), LONGEST_LINE) if has_news else b""
            if not chunk and code is not None:
                raise crash(code)
            if not chunk:
                time.sleep(TICK_SECONDS if has_news else 0)  # A closed pipe is always ready.
                return None
            self._unread += chunk
            if len(self._unread) > 2 * LONGEST_LINE:
                raise _garbled(self._unread)
        line, _, self._unread = self._unread.partition(b"\n")
        with suppress(ValueError, RecursionError):
            if isinstance(message := json.loads(line), dict):
                return message
        raise _garbled(line)

    def stop(self, *, patience: float = 0) -> None:
        """Ends it and all that it has started in its group. It first has ``patience`` seconds to end by itself."""
        if self._popen.stdin:
            self._popen.stdin.close()
        self._await_exit(patience)
        self._signal(signal.SIGTERM)
        self._await_exit(EXIT_SECONDS)
        self._signal(signal.SIGKILL)
        self._guard.communicate()
        try:
            self._popen.wait(EXIT_SECONDS)
        except subprocess.TimeoutExpired:
            log.error("%s: process %d cannot be stopped", self._name, self._popen.pid)
        self._relay.join(1)
        if self._messages:
            self._messages.close()

    def _await_exit(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        while self.exit_code() is None and time.monotonic() < until:
            time.sleep(TICK_SECONDS / 5)

    def _signal(self, number: int) -> None:
        # Another user's processes may be out of the agent's reach, which `stop` then reports.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._popen.pid, number)


def crash(code: int) -> AppFault:
    if code < 0:
        return AppFault(f"the app was ended by signal {-code} ({signal.strsignal(-code)})")
    return AppFault(f"the app exited with code {code}")


def _descriptor(pipe: IO[bytes] | None) -> int:
    assert pipe is not None, "the process does not talk"
    return pipe.fileno()


def _garbled(text: bytes) -> AppFault:
    return AppFault("the app wrote to the agent what is no message", repr(text[:200]))


def _relay(name: str, output: IO[bytes]) -> None:
    with output:
        while line := output.readline(LONGEST_LINE):
            log.info("%s | %s", name, line.decode(errors="replace").rstrip())

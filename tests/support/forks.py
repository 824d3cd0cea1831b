"""``python -m fedmill`` without the seconds that its imports take: a fork of a process that has done them.

A fork is a real process, with its own id, session, environment and exit code. It shares with its siblings only what
was imported, and the seed of their hashes. Celery still spawns the process that does the jobs from nothing.
"""

import gc
import importlib
import json
import math
import os
import runpy
import select
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, suppress

import numpy as np

FEDMILL = [sys.executable, "-m", "fedmill"]
IMPORTS = [
    "fedmill.cli.commands",
    "fedmill.server",
    "celery.apps.worker",
    "psycopg",
    "redis",
    "uvloop",
    "fedmill.worker.runner",
    "fedmill.aggregation.engine.aggregation",
]
READ_LATE = ("FEDMILL_", "AWS_", "PYTEST_")
"""Variables that no import reads, in which the forks of one template may therefore differ."""


class Forks(ExitStack):
    """A template for each environment, started on first use. Each ends with this object or its process."""

    def __init__(self):
        super().__init__()
        self._templates = {}
        self._lock = threading.Lock()

    def start(self, argv, env, cwd, stdout, stderr):
        ours, theirs = socket.socketpair()
        with theirs, self._lock:
            socket.send_fds(self._template(env), [b"!"], [theirs.fileno(), stdout.fileno(), stderr.fileno()])
        return Fork(ours, {"argv": argv, "env": env, "cwd": os.path.realpath(cwd or ".")})

    def _template(self, env):
        early = {name: value for name, value in env.items() if not name.startswith(READ_LATE)}
        if (key := frozenset(early.items())) not in self._templates:
            ours, theirs = socket.socketpair()
            with theirs:
                argv = [sys.executable, "-P", __file__]
                self.enter_context(subprocess.Popen(argv, env=early, stdin=theirs, start_new_session=True))
            self._templates[key] = self.enter_context(ours)
        return self._templates[key]


class Fork:
    """As much of ``subprocess.Popen`` as ``Process`` uses. Its channel says the id, and later the exit code."""

    def __init__(self, channel, request):
        self.args, self.returncode = request["argv"], None
        with channel:
            channel.sendall(json.dumps(request).encode() + b"\n")
            self._channel = channel.makefile("rb", buffering=0)
        self._lock, self._news = threading.Lock(), select.poll()
        self._news.register(self._channel, select.POLLIN)
        self.pid = int(self._channel.readline())

    def poll(self):
        with suppress(subprocess.TimeoutExpired):
            return self.wait(0)

    def wait(self, timeout=None):
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        while self.returncode is None:
            # The lock is held only briefly, so that one thread can poll while another waits.
            with self._lock:
                if self.returncode is None and self._news.poll(
                    max(min(deadline - time.monotonic(), 0.02), 0) * 1000
                ):
                    with self._channel:
                        self.returncode = int(self._channel.readline())
            if self.returncode is None and time.monotonic() >= deadline:
                raise subprocess.TimeoutExpired(self.args, timeout)
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)


def _await_fork():
    """Returns in each fork, with its channel and its two outputs. The template itself never returns."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    requests = socket.socket(fileno=os.dup(0))
    while descriptors := socket.recv_fds(requests, 1, 3)[1]:
        if not os.fork():
            requests.close()
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            # Only a parent learns an exit code, so each fork has one that does nothing else.
            if pid := os.fork():
                with suppress(OSError):
                    os.write(descriptors[0], b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
                os._exit(0)
            return descriptors
        for descriptor in descriptors:
            os.close(descriptor)
    os._exit(0)


def _become_the_command(channel, stdout, stderr):
    os.setsid()
    for number, descriptor in enumerate([os.open(os.devnull, os.O_RDONLY), stdout, stderr]):
        os.dup2(descriptor, number)
        os.close(descriptor)
    with socket.socket(fileno=channel) as connection, connection.makefile("rb") as lines:
        request = json.loads(lines.readline())
        connection.sendall(b"%d\n" % os.getpid())
    os.environ.update(request["env"])
    os.chdir(request["cwd"])
    sys.argv[1:] = request["argv"][len(FEDMILL) :]
    runpy.run_module("fedmill", run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    gc.disable()
    # An earlier release has its modules elsewhere, and its forks import them for themselves.
    with suppress(ModuleNotFoundError):
        for name in IMPORTS:
            importlib.import_module(name)
        # numba sets itself up on its first call.
        widening = sys.modules["fedmill.aggregation.files.widening"]
        widening.widen(np.zeros(1, np.float16), np.zeros(1, np.float32))
    gc.freeze()
    gc.enable()
    _become_the_command(*_await_fork())

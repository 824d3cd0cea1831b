"""Child processes that can be stopped, killed, frozen and restarted, and that never outlive their owner."""

import os
import pwd
import random
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
from filelock import FileLock

from tests.support.forks import FEDMILL
from tests.support.programs import ROOT

# Below the range from which kernels pick the ports of outgoing connections, so that no client takes a
# server's port while the server is down.
PORTS = range(10_000, 32_000)


def free_port():
    """A loopback port that nobody listens on, and that no other test run on this machine is given.

    All runs of one user share a counter, so a port comes round again only after all the others.
    """
    counter = Path(tempfile.gettempdir(), f"fedmill-test-ports-{os.getuid()}")
    with FileLock(counter.with_suffix(".lock")):
        last = counter.read_text() if counter.exists() else ""
        index = int(last) if last else random.SystemRandom().randrange(len(PORTS))
        for step in range(1, len(PORTS) + 1):
            port = PORTS[(index + step) % len(PORTS)]
            with socket.socket() as probe, suppress(OSError):
                probe.bind(("127.0.0.1", port))
                break
        else:
            raise OSError(f"no port is free in {PORTS}")
        counter.write_text(str(PORTS.index(port)))
    return port


def wait_until(predicate, timeout=30, what=""):
    """Return the first true value of ``predicate()``, or raise ``TimeoutError`` naming ``what``."""
    deadline = time.monotonic() + timeout
    pause = 0.005
    while not (value := predicate()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {what or predicate}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.1)
    return value


def at_start(directory, function, *arguments):
    """The environment in which every Python process first calls a function of the tests."""
    (folder := Path(directory, "at-start")).mkdir()
    call = f"import {function.__module__} as module; module.{function.__name__}(*{arguments!r})"
    (folder / "sitecustomize.py").write_text(call)
    return {
        "PYTHONPATH": os.pathsep.join([str(folder), str(ROOT), *filter(None, [os.environ.get("PYTHONPATH")])])
    }


class Process:
    """A command whose output is appended to ``log``. Leaving its ``with`` block kills it.

    ``env`` is laid over this process's environment, less the ``FEDMILL_*`` settings. ``user`` names the
    account to run as, which only root may choose. With ``error_log``, standard error goes there.
    """

    stop_signal = signal.SIGTERM
    forks = None
    """The ``Forks`` that start ``python -m fedmill``. Tests have them; benchmarks start it as its users do."""

    def __init__(self, argv, env=None, *, log, error_log=None, user=None, cwd=None):
        self.argv = [str(word) for word in argv]
        self.env = {name: str(value) for name, value in (env or {}).items()}
        self.log = Path(log)
        self.error_log = Path(error_log or log)
        self.user = user
        self.cwd = cwd
        self._child = None
        self._guard = None

    def __enter__(self):
        return self if self.alive else self.start()

    def __exit__(self, *exception):
        self.kill()

    @property
    def pid(self):
        return self._child.pid

    @property
    def alive(self):
        return self._child is not None and self._child.poll() is None

    def output(self):
        """All that it has printed, over all its starts."""
        return self.log.read_text(errors="replace")

    def ready(self):
        """Whether it can be used. ``start`` waits for this, and servers override it."""
        return True

    def start(self, *, fork=True):
        """Start it and wait until it is ready. Without ``fork`` it is a new interpreter in any case."""
        if self.alive:
            raise RuntimeError(f"{self.argv[0]} is running already")
        self.kill()
        self.log.parent.mkdir(parents=True, exist_ok=True)
        with self.log.open("ab") as stdout, self.error_log.open("ab") as stderr:
            self._child = self._launch(fork, stdout=stdout, stderr=stderr)
        # The guard's input closes however this process ends, SIGKILL included, and it takes the child along.
        self._guard = subprocess.Popen(
            ["/bin/sh", "-c", f"read _; kill -s KILL -- -{self.pid}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        try:
            self.wait_until(self.ready, timeout=90, what=f"{self.argv[0]} to start")
        except BaseException:
            self.kill()
            raise
        return self

    def wait_until(self, predicate, timeout=30, what=""):
        """Like the module's ``wait_until``, but fails at once, with the output, if the process has ended."""

        def check():
            if not (value := predicate()) and not self.alive:
                raise RuntimeError(f"{self.argv[0]} exited with {self._child.returncode}:\n{self.output()}")
            return value

        try:
            return wait_until(check, timeout, what)
        except TimeoutError as error:
            error.add_note(self.output()[-4000:])
            raise

    def wait(self, timeout=60):
        """Wait for it to end by itself, and return its exit code."""
        return self._child.wait(timeout)

    def stop(self, timeout=35):
        """Ask it to end, kill whatever is left after ``timeout`` seconds, and return its exit code."""
        if self._child is None:
            return None
        descendants = self._family()[1:]
        self.thaw()
        self._child.send_signal(self.stop_signal)
        with suppress(subprocess.TimeoutExpired):
            self._child.wait(timeout)
        _send(descendants, signal.SIGKILL)
        self.kill()
        return self._child.returncode

    def kill(self):
        """SIGKILL it and all its descendants, as a power cut would, and wait until they are gone."""
        if self._guard is None:
            return
        self.freeze()
        family = self._family()
        _send(family, signal.SIGKILL)
        self._guard.communicate()
        self._guard = None
        self._child.wait()
        wait_until(lambda: not any(map(_running, family)), what=f"{self.argv[0]} to die")

    def freeze(self):
        """Suspend it and all its descendants."""
        frozen = set()
        while awake := [member for member in self._family() if member not in frozen]:
            _send(awake, signal.SIGSTOP)
            frozen.update(awake)

    def thaw(self):
        _send(self._family(), signal.SIGCONT)

    def _launch(self, fork, **outputs):
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("FEDMILL_")}
        options = {"env": inherited | self.env, "cwd": self.cwd, **outputs}
        if self.user is not None:
            options |= {"user": self.user, "group": pwd.getpwnam(self.user).pw_gid, "extra_groups": []}
        elif fork and self.forks and self.argv[: len(FEDMILL)] == FEDMILL:
            return self.forks.start(self.argv, **options)
        return subprocess.Popen(self.argv, stdin=subprocess.DEVNULL, start_new_session=True, **options)

    def _family(self):
        """The process, then its descendants. Postgres's leave its process group, so the group will not do."""
        if not self.alive:
            return []
        with suppress(psutil.NoSuchProcess):
            head = psutil.Process(self.pid)
            return [head, *head.children(recursive=True)]
        return []


def _send(processes, number):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)


def _running(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False

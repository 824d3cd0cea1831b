"""The fixtures of the releases' programs. They run under every SDK, so they use only what 0.1.0 offered."""

import itertools
import os
import socket
import threading
from contextlib import ExitStack, suppress
from urllib.parse import urlsplit

import numpy as np
import pytest

from fedmill_client import Client

_numbers = itertools.count(1)


@pytest.fixture(scope="session")
def admin():
    with Client(patience=10) as client:
        yield client


@pytest.fixture(scope="session")
def tokens(admin):
    return {site.name: site.token for site in admin.sites.create_many(["a", "b"])}


@pytest.fixture
def connect():
    """Makes a client from a token and any of ``Client``'s options."""
    with ExitStack() as stack:
        yield lambda token, **options: stack.enter_context(Client(token=token, **{"patience": 10} | options))


@pytest.fixture
def site(connect, tokens):
    return lambda name, **options: connect(tokens[name], **options)


@pytest.fixture
def start(admin):
    """Starts a run: by default one round, site a alone, and a model of two zeros."""

    def start(model=None, **spec):
        spec = {"name": f"run-{next(_numbers)}", "rounds": 1, "sites": ["a"]} | spec
        return admin.runs.create(spec, {"w": np.zeros(2, np.float32)} if model is None else model).start()

    return start


@pytest.fixture
def take(site):
    """A site's next task, which must come."""

    def take(run, name="a", kinds=("train",), **options):
        task = site(name, **options).next_task(run.name, wait=60, kinds=kinds)
        assert task is not None, run.refresh().waiting_for
        return task

    return take


@pytest.fixture
def link():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield Link(listener, urlsplit(os.environ["FEDMILL_URL"]))
        with suppress(OSError):
            listener.shutdown(socket.SHUT_RDWR)


class Link:
    """A way to the coordinator that keeps what it has ``carried``, ``up`` and ``down``, and can break."""

    def __init__(self, listener, coordinator):
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        self.carried = {"up": bytearray(), "down": bytearray()}
        self._limits = {}
        _in_background(self._accept, listener, (coordinator.hostname, coordinator.port))

    def break_once(self, direction, *, after):
        self._limits[direction] = len(self.carried[direction]) + after

    def _accept(self, listener, address):
        with suppress(OSError):
            while True:
                near, far = listener.accept()[0], socket.create_connection(address)
                _in_background(self._carry, "up", near, far)
                _in_background(self._carry, "down", far, near)

    def _carry(self, direction, source, target):
        with suppress(OSError):
            while chunk := source.recv(1 << 16):
                if len(self.carried[direction]) > self._limits.get(direction, float("inf")):
                    del self._limits[direction]
                    break
                self.carried[direction] += chunk
                target.sendall(chunk)
        for end in (source, target):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
        source.close()


def _in_background(function, *arguments):
    threading.Thread(target=function, args=arguments, daemon=True).start()

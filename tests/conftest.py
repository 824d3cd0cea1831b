"""The servers that tests share. Each starts on first use and lasts for the session."""

import gc
import signal
import sys

import pytest

from tests.support.forks import Forks
from tests.support.postgres import Postgres
from tests.support.processes import Process
from tests.support.programs import require
from tests.support.redis import Redis
from tests.support.stacks import Stack


def pytest_configure():
    """A shell's background job ignores Ctrl-C, and so would the processes that tests send it to."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What the imports make lives for good, and the collector would walk through it again and again."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.set_threshold(10_000)
        gc.enable()


def pytest_collection_modifyitems(items):
    """Files that mostly wait for servers go first, so that the others fill the cores meanwhile and at the end."""
    first = (
        "test_harness",
        "test_blob_stores",
        "test_jobs",
        "test_compose",
        "test_upgrades",
        "test_conformance",
    )
    items.sort(key=lambda item: (item.path.stem not in first, item.path.parent.name != "browser"))


@pytest.fixture(scope="session", autouse=True)
def _forks():
    with Forks() as forks:
        # Elsewhere the system's own libraries do not survive a fork.
        Process.forks = forks if sys.platform == "linux" else None
        yield


@pytest.fixture(scope="session")
def postgres(tmp_path_factory):
    require("postgres")
    with Postgres(tmp_path_factory.mktemp("postgres")) as server:
        yield server


@pytest.fixture(scope="session")
def redis(tmp_path_factory):
    require("redis-server")
    with Redis(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture(scope="session")
def embedded(tmp_path_factory):
    with Stack(tmp_path_factory.mktemp("embedded")) as stack:
        yield stack


@pytest.fixture(scope="session")
def distributed(tmp_path_factory, postgres, redis):
    with Stack(tmp_path_factory.mktemp("distributed"), postgres, redis) as stack:
        yield stack


@pytest.fixture(params=["embedded", "distributed"])
def stack(request):
    """Each of the two shared stacks in turn. A test that kills or reconfigures one makes its own."""
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["embedded", "distributed"])
def services(request):
    """The arguments that make a ``Stack`` of each kind in turn."""
    if request.param == "embedded":
        return ()
    return request.getfixturevalue("postgres"), request.getfixturevalue("redis")


@pytest.fixture(autouse=True)
def _own_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("FEDMILL_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "cache"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.getbasetemp() / "state"))

"""A blob store or a database that is slow or silent holds up only what needs it."""

import threading
import time
from contextlib import ExitStack

import httpx
import pytest

from fedmill.server import Server
from fedmill.settings import Settings
from fedmill.storage.local import LocalStore
from fedmill.storage.store import Store
from fedmill_client import Client
from tests.support.files import w
from tests.support.processes import wait_until
from tests.support.stacks import ADMIN_TOKEN

FILE_THREADS = 16


@pytest.fixture
def server(tmp_path):
    settings = Settings(data_dir=tmp_path, admin_token=ADMIN_TOKEN)
    with Server(settings, device="cpu").in_background() as server:
        yield server


@pytest.mark.parametrize("store", ["slow", "silent"])
def test_joins_leave_threads_for_other_requests(server, monkeypatch, store):
    free, began, stream = threading.Event(), [], LocalStore.stream

    def held_up(self, key, start, end):
        if end == len(b"part"):
            began.append(key)
            while not free.is_set():
                time.sleep(0.01)
                yield from [b""] if store == "slow" else []
        yield from stream(self, key, start, end)

    monkeypatch.setattr(LocalStore, "stream", held_up)
    with ExitStack() as stack:
        stack.callback(free.set)
        admin = stack.enter_context(Client(server.url, ADMIN_TOKEN))
        http = stack.enter_context(httpx.Client(base_url=f"{server.url}/v1", trust_env=False))
        other = {"Authorization": f"Bearer {admin.tokens.create('other', 'admin').token}"}
        http.headers["Authorization"] = f"Bearer {ADMIN_TOKEN}"
        admin.runs.create({"name": "whole", "rounds": 1, "sites": ["a"]}, w(1, 2))
        admin.runs.create({"name": "parts", "rounds": 1, "sites": ["a"]})
        for number in range(FILE_THREADS):
            route = f"/runs/parts/files/{number}.txt/parts"
            assert http.put(f"{route}/1", content=b"part").is_success
            assert http.post(route, params={"count": 1, "wait": 0}).status_code == 202
        wait_until(lambda: len(began) == FILE_THREADS)

        assert http.patch("/runs/whole", json={"rounds": 2}, headers=other).status_code == 200
        if store == "slow":
            assert http.get("/runs/whole/models/latest/weights", headers=other).status_code == 200
        free.set()
        wait_until(
            lambda: all(http.get(f"/runs/parts/files/{n}.txt").text == "part" for n in range(FILE_THREADS))
        )


def test_a_silent_database_makes_the_coordinator_not_ready(server, monkeypatch):
    free, read = threading.Event(), Store.read
    monkeypatch.setattr("fedmill.coordinator.routes.public.PING_SECONDS", 0.1)
    monkeypatch.setattr(Store, "read", lambda self: free.wait() and read(self))
    try:
        response = httpx.get(f"{server.url}/readyz", trust_env=False)
    finally:
        free.set()
    assert (response.status_code, "the database has not answered" in response.text) == (503, True)
    wait_until(lambda: httpx.get(f"{server.url}/readyz", trust_env=False).is_success)

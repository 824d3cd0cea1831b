"""Each limit is refused quickly, with its cause, and before the body is read."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from tests.support.files import file_of, problem, put_update, w
from tests.support.processes import wait_until
from tests.support.sockets import answer, begun
from tests.support.stacks import ADMIN_TOKEN, Stack

FIRST_BATCH = (3 << 19).to_bytes(8, "little").ljust(1 << 20)
"""Enough of an upload for its scratch file to be made."""


@pytest.fixture(scope="module")
def strict(tmp_path_factory):
    limits = {
        "stall_seconds": 1.5,
        "max_transfers": 1,
        "max_backlog": 1,
        "max_model_bytes": 1000,
        "requests_per_second": 15,
    }
    with Stack(tmp_path_factory.mktemp("strict"), **limits) as stack:
        yield stack


def test_the_token_the_role_and_the_size_are_judged_before_the_body_arrives(embedded):
    task = embedded.task(embedded.new_run(), "a")
    update = f"PUT /v1/tasks/{task.id}/update?examples=1"
    for line, token, length, status in [
        ("POST /v1/runs", "wrong", 100, 401),
        (update, "wrong", 100, 401),
        ("POST /v1/runs", embedded.token("a"), 100, 403),
        ("POST /v1/runs", ADMIN_TOKEN, 5 << 20, 413),
        (update, embedded.token("a"), 17 << 20, 413),
    ]:
        with begun(embedded, line, token, length) as connection:
            assert answer(connection)[0] == status


def test_a_body_of_unstated_length_has_the_same_limit(embedded):
    response = embedded.http.post("/v1/runs", content=iter([b" " * (1 << 20)] * 5))
    assert str(4 << 20) in problem(response, 413, "too_large")


def test_headers_are_limited_but_a_large_body_behind_them_is_not(embedded):
    assert embedded.http.get("/v1/runs", headers={"X-Padding": "x" * 30_000}).is_success
    assert "32768" in problem(
        embedded.raw(None).get("/healthz", headers={"X-Padding": "x" * 40_000}), 431, "too_large"
    )
    body = json.dumps({"name": "padded"}).ljust(200_000).encode()
    with begun(embedded, "POST /v1/runs", ADMIN_TOKEN, len(body), body) as connection:
        assert answer(connection) == (422, "rounds: is required; sites: is required")


def test_depth_names_and_tensor_count_are_limited(embedded):
    assert "128 levels" in problem(
        embedded.http.post("/v1/runs", content="[" * 200 + "]" * 200), 422, "invalid"
    )
    assert "128 levels" in problem(embedded.http.post("/v1/runs", content="[" * 200_000), 422, "invalid")
    assert "64 characters" in problem(
        embedded.http.post("/v1/sites", json={"name": "x" * 65}), 422, "invalid"
    )
    header = json.dumps(dict.fromkeys(map(str, range(100_001)), 0)).encode()
    response = put_update(
        embedded, embedded.task(embedded.new_run(), "a"), len(header).to_bytes(8, "little") + header
    )
    assert "100000" in problem(response, 413, "too_large")


@pytest.mark.parametrize(
    "name", ["a%00b", "%2e%2e%2f%2e%2e", "a%0d%0aSet-Cookie:%20x", "%ff", "'%20or%201=1--"]
)
def test_any_text_in_a_path_is_only_an_unknown_name(stack, name):
    for response in (
        stack.http.get(f"/v1/runs/{name}"),
        stack.http.delete(f"/v1/tokens/{name}"),
        stack.raw(stack.token("a")).get(f"/v1/tasks/{name}"),
    ):
        problem(response, 404, "unknown_route" if "%2f" in name else "not_found")
        assert "set-cookie" not in response.headers


def test_a_model_beyond_the_limit_is_refused(strict):
    run = strict.admin.runs.create({"name": "large", "rounds": 1, "sites": ["a"]})
    response = strict.http.put(f"/v1/runs/{run.name}/models/initial", content=file_of(w=range(1000)))
    assert "1000 bytes" in problem(response, 413, "too_large")


def test_a_stalled_upload_is_dropped_and_meanwhile_others_back_off(strict):
    run = strict.new_run()
    stalled, other = strict.task(run, "a"), strict.task(run, "b")
    with begun(
        strict, f"PUT /v1/tasks/{stalled.id}/update?examples=1", strict.token("a"), 2 << 20, FIRST_BATCH
    ) as connection:
        wait_until(lambda: any(path.parent.name == "scratch" for path in strict.blobs()))
        busy = put_update(strict, other, file_of(note="x" * 200_000))
        assert ("busy" in problem(busy, 503, "unavailable"), busy.headers["retry-after"]) == (True, "1")
        assert other.submit(w(1, 2), examples=1, extras={"note": "x" * 200_000}).accepted
        assert answer(connection) == (408, "the body stalled: nothing arrived for 1.5 seconds")
    assert run.round(1).rejections == {"interrupted": 1}


def test_a_connection_that_never_finishes_its_headers_is_closed(strict):
    with socket.create_connection(("127.0.0.1", strict.coordinator.port), timeout=30) as connection:
        connection.sendall(b"GET /healthz HTTP/1.1\r\n")
        assert connection.recv(1) == b""


def test_an_overloaded_coordinator_turns_sites_away_but_not_the_admin(strict):
    clients = [
        strict.raw(site.token) for site in strict.admin.sites.create_many(f"crowd-{n}" for n in range(24))
    ]
    with ThreadPoolExecutor(24) as pool:
        crowd = [pool.submit(client.get, "/v1/runs") for client in clients * 8]
        assert strict.admin.whoami().role == "admin"
    refused = [request.result() for request in crowd if not request.result().is_success]
    assert {problem(response, 503, "unavailable") for response in refused} == {
        "the coordinator is overloaded; try again shortly"
    }


def test_a_token_that_passes_its_rate_waits_and_others_do_not(strict):
    token = strict.admin.tokens.create("eager", "viewer").token
    eager = strict.raw(token)
    refused = next(response for _ in range(2000) if not (response := eager.get("/v1/whoami")).is_success)
    assert (
        "15 requests a second" in problem(refused, 429, "rate_limited"),
        refused.headers["retry-after"],
    ) == (True, "1")
    assert strict.raw(strict.token("c")).get("/v1/whoami").is_success
    assert strict.client(token).whoami().name == "eager"


def test_one_token_has_sixteen_transfers_at_most(embedded):
    run = embedded.new_run()
    task, other = embedded.task(run, "a"), embedded.task(run, "b")
    line, large = f"PUT /v1/tasks/{task.id}/update?examples=1", file_of(note="x" * 200_000)
    with ExitStack() as connections:
        for _ in range(16):
            connections.enter_context(begun(embedded, line, embedded.token("a"), 2 << 20, FIRST_BATCH))
        wait_until(lambda: sum(path.parent.name == "scratch" for path in embedded.blobs()) >= 16)
        assert "16 transfers under way" in problem(put_update(embedded, task, large), 429, "rate_limited")
        assert put_update(embedded, other, large).status_code == 201
    wait_until(lambda: put_update(embedded, task, large).status_code == 201)

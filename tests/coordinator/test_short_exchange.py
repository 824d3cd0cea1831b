"""Models that come with their tasks, requests that share a transaction, and the routes that skip FastAPI."""

import base64
import hashlib
import os
import shutil
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPResponse
from pathlib import Path

import numpy as np
import pytest

from fedmill.coordinator.limits import SMALL_TRANSFER_BYTES
from tests.faults.proxy import Proxy
from tests.support.files import file_of, problem, values_of, w


def ask(stack, run, site="a", **params):
    return stack.raw(stack.token(site)).post(f"/v1/runs/{run.name}/tasks", params=params)


def test_a_small_model_comes_once_with_its_task_and_counts_as_downloaded(stack):
    run = stack.new_run(w(1, 2))
    task = ask(stack, run, inline=True).json()
    assert hashlib.sha256(base64.b64decode(task.pop("model_file"))).hexdigest() == task["model_sha256"]
    assert ask(stack, run, inline=True).json() == task
    assert "model_file" not in ask(stack, run, "b", inline=True, has=f"other,{task['model_sha256']}").json()
    assert run.round(1).bytes_downloaded == task["model_size"]


def test_a_model_that_is_large_or_not_asked_for_does_not_come(stack):
    large = stack.new_run({"w": np.zeros(SMALL_TRANSFER_BYTES // 4, np.float32)})
    assert "model_file" not in ask(stack, large, inline=True).json()
    assert "model_file" not in ask(stack, stack.new_run()).json()


@pytest.mark.parametrize("in_its_place", [lambda blob: None, Path.mkdir], ids=["nothing", "a folder"])
def test_a_model_that_cannot_be_read_is_left_out_and_not_counted(stack, in_its_place):
    run = stack.new_run(w(3, 4))
    ((key,),) = stack.sql("SELECT blob FROM models WHERE run_id = :run", run=run.id)
    (blob := stack.data_dir / "blobs" / key).rename(aside := stack.directory / "aside")
    in_its_place(blob)
    assert ask(stack, run, inline=True).json().keys() & {"id", "model_file"} == {"id"}
    assert run.round(1).bytes_downloaded == 0
    shutil.rmtree(blob, ignore_errors=True)
    aside.rename(blob)
    assert "model_file" in ask(stack, run, "b", inline=True).json()


def test_the_sdk_needs_two_requests_a_round_and_is_not_sent_a_model_twice(stack, tmp_path):
    run = stack.new_run(w(0), rounds=3, sites=["a"], evaluate={"every": 1})
    with Proxy(stack.coordinator.port) as proxy:
        for task in stack.site("a", url=proxy.url, cache_dir=tmp_path).tasks(run.name, ("train", "evaluate")):
            assert "model_file" not in task
            if task.kind == "train":
                task.submit({"w": task.weights()["w"] + 1}, examples=1)
            else:
                task.report(examples=1)
        assert not proxy.seen("^GET")
    assert values_of(run.wait(60)) == [3]
    # Each later model had come already, to be scored.
    assert [round.bytes_downloaded > 0 for round in run.rounds()] == [True, False, False]


def test_sites_that_ask_and_answer_at_once_are_each_served_as_if_alone(stack):
    sites = [f"crowd-{number}" for number in range(12)]
    run = stack.new_run(w(0), rounds=2, sites=sites, start=False)
    https, route = (
        {site: stack.raw(stack.token(site)) for site in sites},
        f"/v1/runs/{run.name}/tasks?wait=60",
    )

    def send(site, value):
        url = f"/v1/tasks/{tasks[site]['id']}/update?examples=1"
        return https[site].put(url, content=file_of(w=[value])).status_code

    with ThreadPoolExecutor(2 * len(sites)) as pool:
        answers = pool.map(lambda site: https[site].post(route).json(), sites * 2)
        run.start()
        answers = list(answers)
        tasks = dict(zip(sites, answers, strict=False))
        assert [task["id"] for task in answers] == [tasks[site]["id"] for site in sites * 2]
        assert ([task["site"] for task in tasks.values()], run.round(1).joined) == (sites, 12)

        values = [np.nan if number % 3 == 0 else 6 for number in range(12)]
        assert list(pool.map(send, sites, values)) == [422, 201, 201] * 4
        assert set(pool.map(send, sites[::3], [0] * 4)) == {201}
        later = list(pool.map(lambda site: https[site].post(route).json(), sites))
    assert [task["last_counted"] for task in later] == [tasks[site]["id"] for site in sites]
    assert values_of(run.refresh()) == [4]


def test_sites_that_come_back_at_once_are_each_on_record_as_themselves(stack):
    run = stack.new_run(sites=(sites := [f"back-{number}" for number in range(8)]))
    https, route = [stack.raw(stack.token(site)) for site in sites], f"/v1/runs/{run.name}"
    with ThreadPoolExecutor(len(sites)) as pool:
        list(pool.map(lambda http: http.post(f"{route}/decline", json={"reason": "no"}), https))
        list(pool.map(lambda http: http.post(f"{route}/tasks").raise_for_status(), https))
    actors = {event.detail["site"]: event.actor for event in run.events() if event.kind == "site.rejoined"}
    assert actors == {site: f"site:{site}" for site in sites}


def test_asking_a_run_that_is_over_changes_nothing(stack):
    run = stack.new_run()
    stack.task(run, "a").decline("not now")
    run.cancel()
    problem(ask(stack, run, kinds="train,evaluate"), 410, "run_over")
    assert stack.sql("SELECT declines, evaluators FROM runs WHERE id = :run", run=run.id) == [(1, 0)]


@pytest.mark.parametrize("change", ["revoke", "rotate"])
def test_a_token_that_was_good_a_moment_ago_learns_nothing_more(stack, change):
    run = stack.new_run(sites=[site := f"until-{change}", "a"])
    task, file = stack.task(run, site).id, file_of()
    secrets = [stack.admin.tokens.create(f"{site}-{n}", "site", site=site).token for n in range(7)]
    requests = [
        ("POST", f"/v1/runs/{run.name}/tasks"),
        ("POST", "/v1/runs/unknown/tasks"),
        ("POST", f"/v1/runs/{run.name}/tasks?wait=never"),
        ("POST", "/v1/tasks"),
        ("GET", f"/v1/runs/{run.name}/models/v0/weights"),
        ("PUT", f"/v1/tasks/{task}/update?examples=1"),
        ("PUT", "/v1/tasks/unknown/update?examples=1"),
    ]
    for number, (secret, (method, route)) in enumerate(zip(secrets, requests, strict=True)):
        (http := stack.raw(secret)).get("/v1/whoami").raise_for_status()
        getattr(stack.admin.tokens, change)(f"{site}-{number}")
        problem(
            http.request(method, route, content=file if method == "PUT" else None), 401, "unauthenticated"
        )
    assert (run.round(1).accepted, run.round(1).rejected) == (0, 0)


@pytest.mark.parametrize(
    ("query", "status"),
    [
        ("wait=0&wait=x", 422),
        ("wait=x&wait=0", 200),
        ("wait=", 422),
        ("run=other&inline=yes", 200),
        ("wait=nan", 422),
    ],
)
def test_parameters_are_read_as_on_any_other_route(embedded, query, status):
    route = f"/v1/runs/{embedded.new_run().name}/tasks?{query}"
    response = embedded.raw(embedded.token("a")).post(route)
    assert (response.status_code, len(response.headers["x-request-id"])) == (status, 16)


def test_a_slow_reader_gets_a_large_file_whole_and_can_go_on_asking(embedded):
    values = np.frombuffer(os.urandom(24 << 20), np.uint8)
    run = embedded.new_run({"w": values}, sites=["a"])
    task = embedded.task(run, "a")
    head = f"GET /v1/runs/{run.name}/models/v0/weights HTTP/1.1\r\nHost: x\r\n"
    head += f"Authorization: Bearer {embedded.token('a')}\r\n"
    with socket.create_connection(("127.0.0.1", embedded.coordinator.port), timeout=30) as connection:

        def download(more=""):
            connection.sendall(f"{head}{more}\r\n".encode())
            (response := HTTPResponse(connection)).begin()
            time.sleep(0.2)  # The socket fills up.
            return response.read()

        whole = download()
        assert hashlib.sha256(whole).hexdigest() == task.model_sha256
        assert download("Range: bytes=12345-9999999\r\n") == whole[12345:10_000_000]
    assert run.round(1).bytes_downloaded == len(whole) + 10_000_000 - 12345

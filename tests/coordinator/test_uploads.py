"""A bad upload gets a 4xx that names the cause, and changes nothing but the count of rejections."""

import hashlib
import json
import socket
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.support.files import file_of, problem, put_update, values_of, w
from tests.support.processes import wait_until


def with_header(header, data=b""):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data


ENTRY = {"dtype": "F32", "shape": [2], "data_offsets": [0, 8]}
BAD_UPLOADS = [
    (b"", {}, "malformed_file", "empty"),
    (b"\x80\x04 a pickle, perhaps", {}, "malformed_file", "not a safetensors file"),
    (with_header({}), {}, "malformed_file", "no tensors"),
    (with_header(b"{not json"), {}, "malformed_file", "not JSON"),
    (with_header(b"[" * 50_000), {}, "malformed_file", "not JSON"),
    (with_header({"w\0": ENTRY}, bytes(8)), {}, "malformed_file", "printable"),
    (file_of()[:20], {}, "malformed_file", "cut off"),
    (file_of()[:-1], {}, "malformed_file", "cut off"),
    (file_of() + b"x", {}, "malformed_file", "goes on past"),
    (file_of(w=[1]), {}, "tensor_mismatch", "'w'"),
    (file_of(w=[[1, 2]]), {}, "tensor_mismatch", "'w'"),
    (file_of({"v": np.zeros(2, np.float32)}), {}, "tensor_mismatch", "'v'"),
    (file_of(w(1, 2) | {"more": np.zeros(1)}), {}, "tensor_mismatch", "'more'"),
    (file_of({"w": np.zeros(2, np.int64)}), {}, "tensor_mismatch", "'w'"),
    (file_of(w=[np.nan, 4]), {}, "not_finite", "'w' holds NaN"),
    (file_of(w=[1, -np.inf]), {}, "not_finite", "'w' holds infinity"),
    (file_of({"w": np.array([1e39, 0])}), {}, "not_finite", "beyond the range"),
    (file_of(metrics="{"), {}, "invalid", "metrics"),
    (file_of(metrics='{"loss": NaN}'), {}, "invalid", "metrics"),
    (file_of(metrics='{"loss": 1e999}'), {}, "invalid", "metrics"),
    (file_of(metrics={"loss": "low"}), {}, "invalid", "loss"),
    (file_of(metrics=[1]), {}, "invalid", "metrics"),
    (file_of(extras=[1]), {}, "invalid", "extras"),
    (file_of(extras='{"a": "\\ud800"}'), {}, "invalid", "surrogate"),
    *[(file_of(), {"examples": count}, "invalid", "examples") for count in (0, -1, 1.5, "NaN", "", 10**30)],
]


def test_bad_uploads_leave_the_task_open_and_no_trace(stack):
    run = stack.new_run()
    assert put_update(stack, stack.task(run, "a"), file_of(w=[1, 2])).status_code == 201
    task, blobs = stack.task(run, "b"), stack.blobs()
    for body, params, code, cause in BAD_UPLOADS:
        assert cause in problem(put_update(stack, task, body, **params), 422, code)
    assert stack.blobs() <= blobs

    round = run.round(1)
    assert (round.accepted, round.rejected, round.rejections["not_finite"]) == (1, len(BAD_UPLOADS), 3)
    assert stack.task(run, "b").id == task.id
    assert put_update(stack, task, file_of(w=[3, 4])).status_code == 201
    assert values_of(run.wait()) == [2, 3]


def test_a_connection_cut_midway_leaves_no_trace_in_the_result(stack):
    run = stack.new_run(min_updates=1, grace=600)
    cut = stack.task(run, "b")
    body = file_of(w=[100, 100])
    with socket.create_connection(("127.0.0.1", stack.coordinator.port)) as connection:
        head = (
            f"PUT /v1/tasks/{cut.id}/update?examples=1 HTTP/1.1\r\nHost: x\r\nContent-Length: {len(body)}\r\n"
        )
        connection.sendall(f"{head}Authorization: Bearer {stack.token('b')}\r\n\r\n".encode() + body[:-4])
    wait_until(lambda: run.round(1).rejections == {"interrupted": 1})
    stack.task(run, "a").submit(w(2, 4), examples=1)
    stack.pass_time(run, 600)
    assert values_of(run.wait()) == [2, 4]


def test_the_same_upload_again_is_counted_once_even_after_the_round(stack):
    run = stack.new_run()
    task = stack.task(run, "a")
    with ThreadPoolExecutor(6) as pool:
        statuses = list(pool.map(lambda _: put_update(stack, task, file_of(w=[2, 2])).status_code, range(6)))
    assert sorted(statuses) == [200] * 5 + [201]
    stack.task(run, "b").submit(w(4, 4), examples=1)
    assert values_of(run.wait()) == [3, 3]
    again = put_update(stack, task, file_of(w=[2, 2]))
    assert (again.status_code, again.json()["sha256"]) == (200, hashlib.sha256(file_of(w=[2, 2])).hexdigest())
    assert (run.round(1).accepted, run.round(1).rejected) == (2, 0)


@pytest.mark.parametrize(
    ("values", "params"), [([9, 9], {}), ([2, 2], {"examples": 2}), ([2, 2], {"delta": True})]
)
def test_a_different_second_upload_is_a_conflict(embedded, values, params):
    run = embedded.new_run()
    task = embedded.task(run, "a")
    put_update(embedded, task, file_of(w=[2, 2]))
    problem(put_update(embedded, task, file_of(w=values), **params), 409, "already_answered")
    embedded.task(run, "b").submit(w(4, 4), examples=1)
    assert (values_of(run.wait()), run.round(1).rejections) == ([3, 3], {"already_answered": 1})


def test_a_round_takes_no_more_than_it_wants_however_they_race(stack):
    sites = list("abcdefgh")
    run = stack.new_run(sites=sites, updates_per_round=3)
    tasks = [stack.task(run, site) for site in sites]
    with ThreadPoolExecutor(8) as pool:
        receipts = list(pool.map(lambda task: task.submit(w(1, 1), examples=1), tasks))
    assert sum(receipt.accepted for receipt in receipts) == 3
    assert (len(run.wait().model().contributors), run.round(1).rejections) == (3, {"too_late": 5})


def test_another_sites_task_is_as_unknown_as_none(stack):
    run = stack.new_run()
    task, other = stack.task(run, "a"), stack.raw(stack.token("b"))
    problem(other.get(f"/v1/tasks/{task.id}"), 404, "not_found")
    problem(other.put(f"/v1/tasks/{task.id}/update?examples=1", content=file_of()), 404, "not_found")
    problem(other.put(f"/v1/tasks/{task.id}/update?examples=0", content=file_of()), 422, "invalid")
    assert (run.round(1).accepted, run.round(1).rejected) == (0, 0)


def test_an_upload_that_differs_from_its_digest_is_refused(embedded):
    task = embedded.task(embedded.new_run(), "a")
    problem(put_update(embedded, task, file_of(), sha256="0" * 64), 400, "digest_mismatch")
    assert put_update(
        embedded, task, file_of(), sha256=hashlib.sha256(file_of()).hexdigest().upper()
    ).is_success


def test_a_form_is_told_how_to_send_the_file(embedded):
    task = embedded.task(embedded.new_run(), "a")
    response = embedded.raw(embedded.token("a")).put(
        f"/v1/tasks/{task.id}/update?examples=1", files={"f": file_of()}
    )
    assert "--data-binary" in problem(response, 422, "invalid")


@pytest.mark.parametrize(
    ("body", "code", "cause"),
    [
        (b"", "malformed_file", "empty"),
        (with_header({}), "malformed_file", "no tensors"),
        (file_of(w=[np.nan]), "not_finite", "NaN"),
        (file_of({"head": np.ones(1)}), "tensor_mismatch", "local"),
        (file_of({"mask": np.ones(1)}), "tensor_mismatch", "nothing to train"),
    ],
)
def test_a_bad_initial_model_is_refused(embedded, body, code, cause):
    run = embedded.admin.runs.create(
        {
            "name": f"initial-{len(body)}-{code}-{len(cause)}",
            "rounds": 1,
            "sites": ["a"],
            "local": ["head"],
            "frozen": ["mask"],
        }
    )
    assert cause in problem(embedded.http.put(f"/v1/runs/{run.name}/models/initial", content=body), 422, code)
    assert "no model" in problem(embedded.http.post(f"/v1/runs/{run.name}/start"), 409, "conflict")


def test_the_initial_model_never_changes(stack):
    run = stack.admin.runs.create({"name": "set-once", "rounds": 1, "sites": ["a"]})
    url = f"/v1/runs/{run.name}/models/initial"
    assert [stack.http.put(url, content=file_of()).status_code for _ in range(2)] == [201, 200]
    problem(stack.http.put(url, content=file_of(w=[5, 5])), 409, "already_exists")
    assert stack.http.get(f"{url}/weights").content == file_of()

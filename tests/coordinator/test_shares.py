"""One token gets a bounded share of memory, descriptors, connections, rows, log lines and parsing."""

import json
import resource
import socket
from contextlib import ExitStack, suppress

import psutil
import pytest

from tests.support.files import file_of, problem, put_update, values_of, w
from tests.support.processes import wait_until
from tests.support.sockets import answer, answers_so_far, begun
from tests.support.stacks import Stack

MIB = 1 << 20


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    """With the 1,024 descriptors that many services are given, while this process may open more."""
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 8192), hard))
    with Stack(tmp_path_factory.mktemp("shares"), descriptors=1024) as stack:
        yield stack


@pytest.fixture
def greedy(stack, request):
    """The task of a site of the test's own, with its token."""
    site = f"greedy-{len(stack.admin.sites.list())}"
    run = stack.new_run(sites=[site])
    return run, stack.task(run, site), stack.token(site)


def assert_others_are_served(stack):
    run = stack.new_run()
    for site in "ab":
        assert put_update(stack, stack.task(run, site), file_of()).status_code == 201
    assert values_of(run.wait(60)) == [1, 2]


def memory(stack):
    return psutil.Process(stack.coordinator.pid).memory_info().rss


def with_header(text):
    return len(text).to_bytes(8, "little") + text


def test_unfinished_json_bodies_are_refused_beyond_sixteen(stack, greedy):
    _, task, token = greedy
    before, start = memory(stack), b" " * (4 * MIB - 10)
    with ExitStack() as held:
        line = f"PUT /v1/tasks/{task.id}/failure"
        connections = [held.enter_context(begun(stack, line, token, 4 * MIB, start)) for _ in range(100)]
        wait_until(lambda: len(answers_so_far(connections)) == 84)
        assert {answer(connection)[0] for connection in answers_so_far(connections)} == {429}
        assert memory(stack) - before < 150 * MIB
        assert_others_are_served(stack)


@pytest.mark.parametrize(
    ("route", "body", "status"),
    [
        ("progress", b"{}".ljust(4 * MIB), 200),
        ("progress", b'{"unknown": "%s"}' % (b"x" * 3 * MIB), 422),
        ("update?examples=1", with_header(b"{".ljust(4 * MIB)), 422),
    ],
    ids=range(3),
)
@pytest.mark.long
def test_a_body_is_freed_once_it_is_answered(stack, greedy, route, body, status):
    _, task, token = greedy
    site, before = stack.raw(token), memory(stack)
    for _ in range(50):
        assert site.put(f"/v1/tasks/{task.id}/{route}", content=body).status_code == status
        assert memory(stack) - before < 120 * MIB


def test_small_unfinished_uploads_leave_descriptors_for_others(stack, greedy):
    _, task, token = greedy
    with ExitStack() as held:
        line = f"PUT /v1/tasks/{task.id}/update?examples=1"
        connections = [held.enter_context(begun(stack, line, token, 100_000, b"x")) for _ in range(510)]
        wait_until(lambda: len(answers_so_far(connections)) == 510 - 128)
        assert answer(answers_so_far(connections)[0]) == (
            429,
            "this token has 128 requests under way already",
        )
        assert_others_are_served(stack)
    wait_until(lambda: put_update(stack, task, file_of()).status_code == 201)


def test_silent_connections_make_room_and_a_waiting_site_keeps_its_own(stack):
    run = stack.new_run(start=False)
    with ExitStack() as held:
        waiting = held.enter_context(
            begun(stack, f"POST /v1/runs/{run.name}/tasks?wait=60", stack.token("a"), 0)
        )
        for _ in range(1500):
            held.enter_context(socket.create_connection(("127.0.0.1", stack.coordinator.port)))
        assert_others_are_served(stack)
        run.start()
        assert answer(waiting)[0] == 200
    assert stack.coordinator.output().count("connections.full") == 1


@pytest.mark.parametrize(
    ("start", "filling"),
    [
        (b"", b"GET /healthz HTTP/1.1\r\n\r\n"),
        (b"GET /healthz HTTP/1.1\r\n", b"a:\r\n"),
        (b"POST /healthz HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\nTrailer: ", b"x"),
    ],
    ids=["pipelined requests", "headers", "a trailer"],
)
def test_a_connection_that_sends_without_end_is_closed(stack, start, filling):
    with socket.create_connection(("127.0.0.1", stack.coordinator.port), timeout=20) as connection:
        connection.sendall(start)
        with pytest.raises(ConnectionError):
            connection.sendall(filling * (64 * MIB // len(filling)))


def test_a_body_behind_a_waiting_request_is_not_read_until_its_turn(stack):
    """Resuming the run wakes the waiting request, which then looks whether its caller has gone."""
    run, token = stack.new_run(), stack.token("a")
    stack.task(run, "a").submit(w(1, 2), examples=1)
    with begun(stack, f"POST /v1/runs/{run.name}/tasks?wait=60", token, 0) as connection:
        connection.sendall(b"PUT /v1/none HTTP/1.1\r\nHost: x\r\nContent-Length: 1000000000\r\n\r\n")
        connection.setblocking(False)
        sent = []
        for _ in range(30):
            run.pause().resume()
            sent.append(0)
            with suppress(BlockingIOError):
                while True:
                    sent[-1] += connection.send(bytes(MIB))
        assert not answers_so_far([connection])
        assert sum(sent[10:]) < MIB
        run.cancel()
        connection.settimeout(30)
        connection.sendall(bytes(8 * MIB))


def test_an_answer_that_is_never_read_is_dropped(tmp_path):
    with Stack(tmp_path, stall_seconds=0.5, max_requests_per_token=1) as stack:
        run = stack.new_run({"w": w(0)["w"].repeat(8 * MIB)})
        site = stack.raw(stack.token("a"))
        with begun(stack, f"GET /v1/runs/{run.name}/models/v0/weights", stack.token("a"), 0) as unread:
            assert unread.recv(12) == b"HTTP/1.1 200"
            wait_until(lambda: site.get("/v1/whoami").is_success)
            ours = unread.getsockname()
            theirs = psutil.Process(stack.coordinator.pid).net_connections
            wait_until(lambda: ours not in [connection.raddr for connection in theirs()])


def test_an_updates_header_is_bounded_by_its_models(stack, greedy):
    _, task, _ = greedy
    many = b"{" + b",".join(b'"%d":{}' % number for number in range(1_300_000)) + b"}"
    assert "the limit for this request" in problem(
        put_update(stack, task, with_header(many)), 413, "too_large"
    )
    unstated = put_update(stack, task, iter([with_header(many)[: 2 * MIB]]))
    assert "for this model the limit is" in problem(unstated, 413, "too_large")
    for header in (many[:MIB], b'{"w":[' + b"[]," * 200_000 + b"[]]}"):
        assert "10002 tensors" in problem(put_update(stack, task, with_header(header)), 413, "too_large")


@pytest.mark.parametrize("value", ["é" * 500_000, '"\\' * 260_000, [0] * 500_000], ids=range(3))
def test_the_largest_extras_still_fit(stack, greedy, value):
    run, task, _ = greedy
    assert task.submit(w(1, 2), examples=1, extras={"large": value}).accepted
    assert run.tasks(1)[0].extras == {"large": value}


def test_parsing_is_paid_for_and_small_requests_go_on(stack, greedy):
    _, task, token = greedy
    site, route = stack.raw(token), f"/v1/tasks/{task.id}/progress"
    assert "1200000 JSON values" in problem(
        site.put(route, content="[" + "[]," * 700_000 + "0]"), 413, "too_large"
    )
    costly = json.dumps(dict.fromkeys(map(str, range(300_000)), 0), separators=(",", ":"))
    refusal = next(one for _ in range(20) if (one := site.put(route, content=costly)).status_code != 422)
    assert "JSON values a second" in problem(refusal, 429, "rate_limited")
    assert site.put(route, json={"fraction": 0.5}).json() == {"wanted": True}


def test_repeated_failures_and_refusals_are_counted_and_not_stored(stack, greedy):
    run, task, token = greedy
    site = stack.raw(token)
    for number in range(150):
        task.fail(f"reason {number}")
        site.put(f"/v1/tasks/{task.id}/update?examples=1", content=file_of({f"t{number}": w(1)["w"]}))
    (record,) = run.tasks(1)
    assert (record.failures, record.rejections, record.failure["reason"]) == (150, 150, "reason 149")
    assert run.round(1).rejections == {"tensor_mismatch": 150}
    kinds = [event.kind for event in run.events()]
    assert (kinds.count("task.failed"), kinds.count("update.rejected")) == (10, 10)

    last = list(run.cancel().events())[-1].id
    assert site.put(f"/v1/tasks/{task.id}/failure", json={"reason": "more"}).status_code == 204
    assert (list(run.events(after=last)), run.tasks(1)[0].failures) == ([], 150)


def test_a_tokens_refusals_fill_no_log_and_silence_no_others(stack, greedy):
    site, before = stack.raw(greedy[2]), len(stack.coordinator.output())
    for _ in range(400):
        site.get("/v1/tasks/unknown")
        with socket.create_connection(("127.0.0.1", stack.coordinator.port)) as connection:
            connection.sendall(b"nonsense\r\n")
    stack.raw(stack.token("b")).get("/v1/tasks/of-another")
    written = stack.coordinator.output()[before:]
    assert 100 <= written.count("request.refused") < 200
    assert written.count("Invalid HTTP request") < 40
    assert "of-another" in written

"""`fedmill serve --processes`."""

import signal
import socket
from contextlib import ExitStack, contextmanager

import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.files import problem, values_of
from tests.support.processes import free_port, wait_until
from tests.support.sockets import answers_so_far, begun
from tests.support.stacks import Stack, run_fedmill

AT_ONCE = 3


@pytest.fixture(scope="module")
def stack(tmp_path_factory, postgres):
    directory = tmp_path_factory.mktemp("processes")
    with Stack(directory, postgres, flags=("--processes", 2), max_requests_per_token=AT_ONCE) as stack:
        yield stack


def processes(stack):
    """Both, oldest first, once each of them answers."""

    def both():
        children = psutil.Process(stack.coordinator.pid).children()
        live = [child for child in children if child.status() != psutil.STATUS_ZOMBIE]
        return len(live) == 2 and sorted(live, key=lambda child: child.pid)

    pair = wait_until(both, what="two processes")
    for process in pair:
        with alone(pair, process):
            stack.raw(None).get("/healthz").raise_for_status()
    return pair


@contextmanager
def alone(pair, process):
    """New connections go to this one, since the other stands still."""
    (other,) = set(pair) - {process}
    other.suspend()
    try:
        wait_until(lambda: other.status() == psutil.STATUS_STOPPED)
        yield
    finally:
        other.resume()


def connected_to(stack, pair, process, token):
    with alone(pair, process):
        (http := stack.raw(token)).get("/healthz").raise_for_status()
    return http


def test_a_site_that_waits_at_one_process_is_woken_by_what_another_does(stack):
    pair, run = processes(stack), stack.new_run(rounds=2, sites=["a"])
    for number, process in enumerate(pair, 1):
        http = connected_to(stack, pair, process, stack.token("a"))
        assert http.post(f"/v1/runs/{run.name}/tasks", params={"wait": 60}).json()["round"] == number
        stack.task(run, "a").submit(
            {"w": stack.admin.runs.get(run.name).model().weights()["w"] + 1}, examples=1
        )
    assert values_of(run.wait(60)) == [2, 2]
    assert len(stack.admin.workers()) == 1


def test_a_tokens_requests_count_together_and_those_of_a_dead_process_no_longer(stack):
    pair, run, token = processes(stack), stack.new_run(start=False, sites=["busy"]), stack.token("busy")
    http = connected_to(stack, pair, pair[0], token)
    with ExitStack() as waits:
        with alone(pair, pair[1]):
            line = f"POST /v1/runs/{run.name}/tasks?wait=200"
            held = [waits.enter_context(begun(stack, line, token, 0)) for _ in range(AT_ONCE + 1)]
            wait_until(lambda: answers_so_far(held), what="one request too many")
        assert "requests under way" in problem(http.get("/v1/whoami"), 429, "rate_limited")
        pair[1].kill()
        wait_until(lambda: http.get("/v1/whoami").is_success)
    assert pair[1] not in processes(stack)


def test_prometheus_gets_the_same_series_from_each(stack):
    pair, seen = processes(stack), []
    for process in pair:
        text = connected_to(stack, pair, process, stack.env["FEDMILL_ADMIN_TOKEN"]).get("/metrics").text
        families = {family.name: family.samples for family in text_string_to_metric_families(text)}
        seen.append(
            {sample.labels["process"]: sample.value for sample in families["process_start_time_seconds"]}
        )
        assert len(families["fedmill_coordinator_backlog"]) == 4
    assert seen[0] == seen[1]
    assert set(seen[0]) == {"0", "1"}


@pytest.mark.parametrize(("stop", "code"), [(signal.SIGTERM, 0), (signal.SIGKILL, -signal.SIGKILL)])
def test_all_end_with_the_command(tmp_path, postgres, stop, code):
    with Stack(tmp_path, postgres, flags=("--processes", 2)) as stack:
        pair = processes(stack)
        psutil.Process(stack.coordinator.pid).send_signal(stop)
        assert stack.coordinator.wait() == code
        wait_until(lambda: all(map(has_ended, pair)), what="the processes to end")
        socket.create_server(("127.0.0.1", stack.coordinator.port)).close()


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(
    ("database", "flags", "env", "cause"),
    [
        ("sqlite", (), {}, "--processes needs Postgres"),
        ("empty", (), {}, "fedmill migrate"),
        ("ready", ("--device", "abacus"), {}, "unknown device"),
        ("ready", (), {"FEDMILL_BROKER_URL": "nonsense://"}, "FEDMILL_BROKER_URL must be"),
    ],
)
def test_what_keeps_them_from_starting_is_said_once(stack, postgres, database, flags, env, cause):
    url = {"sqlite": "", "empty": postgres.create_database(), "ready": stack.database_url}[database]
    command = ("serve", "--processes", 3, "--port", free_port(), *flags)
    ended = run_fedmill(*command, env={"FEDMILL_DATABASE_URL": url, **env})
    assert ended.returncode != 0
    assert (ended.stderr.count(cause), "Traceback" in ended.stderr) == (1, False)

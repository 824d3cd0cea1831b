"""A request's token and its run are judged when its change commits, however long ago it began."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import psycopg
import pytest

from fedmill_client.errors import Conflict, NotFound
from tests.support.files import file_of, problem, w
from tests.support.processes import wait_until
from tests.support.sockets import answer, begun
from tests.support.stacks import ADMIN_TOKEN

PRIVACY = {"noise_multiplier": 2, "clip_norm": 1, "max_epsilon": 5}


@contextmanager
def slow(stack, line, token, body):
    """Yields, once the coordinator has admitted the request, a function that sends the body and gets the answer."""
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    with begun(stack, line, token, f"{len(body)}\r\nExpect: 100-continue") as connection:
        assert connection.recv(100).startswith(b"HTTP/1.1 100")
        yield lambda: connection.sendall(body) or answer(connection)


def revoke(stack, name):
    stack.admin.tokens.revoke(name)


def rotate(stack, name):
    stack.admin.tokens.rotate(name)


def revoke_and_revive(stack, name):
    revoke(stack, name)
    rotate(stack, name)


def expire(stack, name):
    stack.sql("UPDATE tokens SET expires_at = issued_at WHERE name = :name", name=name)


@pytest.mark.parametrize("end", [revoke, rotate, revoke_and_revive, expire])
def test_a_token_that_has_ended_makes_no_token(stack, end):
    name = f"ending-{end.__name__}"
    token = stack.admin.tokens.create(name, "admin").token
    with slow(stack, "POST /v1/tokens", token, {"name": f"{name}-heir", "role": "admin"}) as finish:
        end(stack, name)
        assert finish()[0] == 401
    assert f"{name}-heir" not in [token.name for token in stack.admin.tokens.list()]


@pytest.mark.parametrize(
    ("end", "status"), [(revoke, 401), (revoke_and_revive, 401), (rotate, 201), (expire, 201)]
)
@pytest.mark.parametrize("route", ["update?examples=1", "update/parts/1"])
def test_an_upload_outlasts_rotation_and_expiry_but_not_revocation(stack, end, status, route):
    run = stack.new_run()
    task, name = stack.task(run, "a"), f"{run.name}-second"
    token = stack.admin.tokens.create(name, "site", site="a").token
    with slow(stack, f"PUT /v1/tasks/{task.id}/{route}", token, file_of()) as finish:
        end(stack, name)
        assert finish()[0] == status
    parts = stack.sql("SELECT 1 FROM parts WHERE target = :task", task=task.id)
    assert run.round(1).accepted + len(parts) == (status == 201)


def test_a_revocation_waits_for_a_change_that_is_committing(distributed):
    stack, run = distributed, distributed.new_run()
    client = stack.client(stack.admin.tokens.create("overtaken", "admin").token)

    def waiting():
        return len(
            stack.sql(
                "SELECT 1 FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND datname = current_database()"
            )
        )

    with ThreadPoolExecutor() as pool, psycopg.connect(stack.database_url) as blocker:
        blocker.execute("LOCK events IN EXCLUSIVE MODE")
        pool.submit(client.runs.get(run.name).pause)
        wait_until(lambda: waiting() == 1)
        pool.submit(revoke, stack, "overtaken")
        wait_until(lambda: waiting() == 2)
        assert stack.sql(
            "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'transactionid' AND query LIKE '%FROM tokens%'"
        )
    assert [event.kind for event in stack.admin.events(tail=2)] == ["run.paused", "token.revoked"]


def replaced(stack, run, **spec):
    run.cancel().delete()
    return stack.new_run(name=run.name, **spec)


@pytest.mark.parametrize(
    ("request_line", "body"),
    [
        ("PATCH {}", {"rounds": 50}),
        ("POST {}/evaluations", {"models": ["v0"]}),
        ("PUT {}/aliases/production", {"model": "v0"}),
        ("PUT {}/files/config.json", b"{}"),
    ],
)
def test_a_slow_request_does_not_land_on_a_new_run_of_the_same_name(stack, request_line, body):
    old = stack.new_run()
    with slow(stack, request_line.format(f"/v1/runs/{old.name}"), ADMIN_TOKEN, body) as finish:
        new = replaced(stack, old, rounds=50, privacy=PRIVACY)
        before = dict(new.refresh()), list(new.events())
        assert finish() == (409, f"run {old.name!r} was deleted and replaced by another of that name")
    assert (dict(new.refresh()), list(new.events())) == before


def test_the_sdk_keeps_to_the_run_that_it_had(stack):
    old = stack.new_run(rounds=2)
    tasks = stack.site("a").tasks(old.name)
    next(tasks)
    new = replaced(stack, old)
    assert list(tasks) == []
    with pytest.raises(Conflict, match="replaced"):
        old.cancel()
    with pytest.raises(NotFound, match="replaced"):
        old.refresh()
    assert (new.refresh().state, new.tasks(1)) == ("running", [])
    assert "a number" in problem(
        stack.http.get(f"/v1/runs/{new.name}", headers={"Fedmill-Run-Id": "x"}), 422, "invalid"
    )


def test_the_budget_is_checked_at_every_round(embedded):
    run = embedded.new_run(rounds=50, privacy=PRIVACY, sites=["a"])
    affordable = run.total_rounds
    embedded.sql("UPDATE runs SET round_limit = 50 WHERE name = :name", name=run.name)
    for task in embedded.site("a").tasks(run.name):
        task.submit(w(1, 1), examples=1)
    assert (run.wait(60).completed_rounds, run.total_rounds) == (affordable, affordable)
    assert run.epsilon <= 5
    assert "max_epsilon" in run.reason

"""Sites and tokens: expiry, rotation and revocation."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from fedmill_client.errors import AlreadyExists, Invalid, NotFound, Unauthenticated
from tests.support.files import problem
from tests.support.processes import wait_until
from tests.support.stacks import ADMIN_TOKEN


@pytest.mark.parametrize(
    ("action", "cause"), [("revoke", "revoked"), ("rotate", "rotated"), ("expire", "expired")]
)
def test_a_token_stops_at_once_also_for_a_waiting_poll(stack, action, cause):
    name = f"{action}d"
    secret = stack.admin.sites.create(name, expires_in=2 if action == "expire" else None).token
    run = stack.new_run(sites=[name], start=False)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(stack.raw(secret).post, f"/v1/runs/{run.name}/tasks?wait=50")
        time.sleep(0.3)
        if action != "expire":
            getattr(stack.admin.tokens, action)(f"site:{name}")
        assert cause in problem(waiting.result(), 401, "unauthenticated")
    assert waiting.result().headers["www-authenticate"] == "Bearer"

    fresh = stack.admin.tokens.rotate(f"site:{name}", expires_in=600).token
    assert stack.client(fresh).whoami() == {
        "name": f"site:{name}",
        "role": "site",
        "site": name,
        "project": None,
    }
    with pytest.raises(Unauthenticated):
        stack.client(secret).whoami()


def test_a_site_can_have_a_second_token_for_the_same_tasks(stack):
    run = stack.new_run()
    task = stack.task(run, "a")
    second = stack.admin.tokens.create("a-next", "site", site="a").token
    assert stack.client(second).next_task(run.name).id == task.id


def test_a_token_that_makes_no_sense_is_refused(stack):
    tokens = stack.admin.tokens
    tokens.create("taken", "viewer")
    for error, call in [
        (AlreadyExists, lambda: tokens.create("taken", "admin")),
        (AlreadyExists, lambda: tokens.create("admin", "admin")),
        (Invalid, lambda: tokens.create("x", "site")),
        (Invalid, lambda: tokens.create("x", "viewer", site="a")),
        (Invalid, lambda: tokens.create("x", "owner")),
        (NotFound, lambda: tokens.create("x", "site", site="nowhere")),
        (NotFound, lambda: tokens.revoke("admin")),
    ]:
        with pytest.raises(error):
            call()


def test_sites_are_enrolled_in_bulk_all_or_none(stack):
    sites = stack.admin.sites
    enrolled = sites.create_many(f"device-{number}" for number in range(1200))
    assert stack.client(enrolled[-1].token).whoami().site == "device-1199"
    for error, names in [
        (AlreadyExists, ["fresh", "device-7"]),
        (Invalid, ["fresh", "fresh"]),
        (Invalid, ["fresh", "=1+1"]),
    ]:
        with pytest.raises(error):
            sites.create_many(names)
    seen = wait_until(
        lambda: (listed := {site.name: site.last_seen_at for site in sites.list()})["device-1199"] and listed
    )
    assert ("fresh" in seen, seen["device-0"]) == (False, None)


def test_admins_are_named_in_the_log_and_no_secret_is_kept_or_logged(stack):
    deputy = stack.admin.tokens.create("deputy", "admin")
    client = stack.client(deputy.token)
    secrets = [
        ADMIN_TOKEN,
        deputy.token,
        client.sites.create("audited").token,
        client.tokens.rotate("site:audited").token,
    ]
    client.tokens.revoke("site:audited")
    stack.raw(secrets[-1]).get("/v1/runs")
    events = list(stack.admin.events(tail=4))
    assert [(event.actor, event.kind) for event in events] == [
        ("admin", "token.created"),
        ("deputy", "sites.enrolled"),
        ("deputy", "token.rotated"),
        ("deputy", "token.revoked"),
    ]
    kept = repr([deputy, events, stack.admin.tokens.list(), stack.sql("select * from tokens")])
    assert "site:audited" in stack.coordinator.output()
    assert [secret for secret in secrets if secret in kept + stack.coordinator.output()] == []

"""Where each site stands in a round, now and afterwards."""

import io

import numpy as np
import pytest

from fedmill_client.errors import NotFinite
from tests.support.files import problem, w


def absences(run, number):
    found = run.absences(number)
    assert found["count"] == len(found["sites"])
    return [tuple(item.values()) for item in found["sites"]]


def test_a_task_stands_as_its_site_last_left_it_and_keeps_the_reason_once_it_is_closed(stack):
    run = stack.new_run(updates_per_round=1)
    task = stack.task(run, "a")

    def stands():
        record = run.tasks(1)[0]
        return record.standing, record.state

    assert stands() == ("working", "open")
    task.fail("out of memory")
    assert stands() == ("failed", "failed")
    stack.pass_time(run, 31)
    task = stack.task(run, "a")
    assert stands() == ("working", "open")
    assert "a is training again after a failure" in run.refresh().waiting_for
    with pytest.raises(NotFinite):
        task.submit(w(np.nan, 0), examples=1)
    assert stands() == ("rejected", "open")
    task.progress(0.4)
    assert stands() == ("working", "open")
    stack.pass_time(run, 301)
    assert stands() == ("silent", "open")
    assert "a has been silent for 5 min" in run.refresh().waiting_for

    stack.play(run, {"b": [1, 1]})
    assert stands() == ("failed", "failed")
    assert run.tasks(1)[0].failure["reason"] == "out of memory"


def test_a_round_remembers_whom_it_went_without(stack):
    sites = ["a", "b", "no-thanks", "struck-off", "unheard-of"]
    run = stack.new_run(sites=sites, rounds=2, updates_per_round=1)
    stack.token("b")
    stack.task(run, "no-thanks").decline("no approval")
    stack.task(run, "struck-off")
    stack.admin.tokens.revoke("site:struck-off")
    stack.play(run, {"a": [1, 1]})
    stack.admin.tokens.rotate("site:struck-off")
    stack.task(run, "b")

    declined, unknown = ("no-thanks", "declined", "no approval"), ("unheard-of", "not_enrolled", None)
    assert absences(run, 1) == [
        declined,
        ("struck-off", "revoked", None),
        unknown,
        ("b", "not_joined", None),
    ]
    assert absences(run, 2) == [
        declined,
        unknown,
        ("a", "not_joined", None),
        ("struck-off", "not_joined", None),
    ]
    run.cancel()


def test_a_sampled_round_remembers_only_those_that_it_invited(embedded):
    run = embedded.new_run(sites=list("abcd"), sample=2, updates_per_round=1)
    for site in "abcd":
        embedded.token(site)
    first, second = run.round(1).invited
    embedded.play(run, {first: [1, 1]})
    assert absences(run, 1) == [(second, "not_joined", None)]


def test_an_async_update_is_listed_in_the_round_that_counts_it(stack):
    run = stack.new_run(mode="async", rounds=3, updates_per_round=1)
    slow = stack.task(run, "b")
    stack.play(run, {"a": [1, 1]})

    def counted(number):
        return [(task.site, task.standing) for task in run.tasks(number, counted=True)]

    assert (counted(1), counted(2)) == ([("a", "answered")], [("b", "working")])
    slow.submit(w(2, 2), examples=1)
    assert (counted(1), counted(2)) == ([("a", "answered")], [("b", "answered")])
    assert [task.site for task in run.tasks(1)] == ["b", "a"]
    run.cancel()


def test_a_sites_access_is_that_of_its_best_token(stack):
    def access():
        return next(site.access for site in stack.admin.sites.list() if site.name == "two-keys")

    stack.token("two-keys")
    stack.admin.tokens.create("spare-key", "site", site="two-keys")
    stack.admin.tokens.revoke("site:two-keys")
    assert access() == "granted"
    stack.admin.tokens.rotate("spare-key", expires_in=1e-6)
    assert access() == "expired"
    stack.admin.tokens.revoke("spare-key")
    assert access() == "revoked"


def test_events_page_backwards(embedded):
    run = embedded.new_run().pause().resume().cancel()
    ids = [event.id for event in run.events()]
    assert [event.id for event in run.events(before=ids[-2], tail=3)] == ids[-5:-2]


@pytest.mark.parametrize("save", [np.savez, np.save])
def test_an_upload_in_another_format_names_the_remedy(embedded, save):
    save(file := io.BytesIO(), np.zeros(2))
    embedded.admin.runs.create({"name": (name := f"from-{save.__name__}"), "rounds": 1, "sites": ["a"]})
    answer = embedded.http.put(f"/v1/runs/{name}/models/initial", content=file.getvalue())
    assert "fedmill models import RUN FILE" in problem(answer, 422, "malformed_file")


def test_every_path_parameter_has_an_example(embedded):
    paths = embedded.http.get("/openapi.json").json()["paths"]
    parameters = [
        (path, one)
        for path in paths
        for operation in paths[path].values()
        for one in operation.get("parameters", ())
    ]
    assert [path for path, one in parameters if one["in"] == "path" and not one["example"]] == []

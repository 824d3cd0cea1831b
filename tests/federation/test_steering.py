"""Stopping early, going on, and changing a run's sites and quorum."""

import csv
import json

import numpy as np
import pytest

from fedmill_client.errors import Conflict, Forbidden, InvalidSpec
from tests.support.files import values_of, w


def train(stack, run, rounds):
    """Whichever sites are invited send a delta that depends on the site, the model and the schedule."""
    for _ in range(rounds):
        number = run.refresh().current_round
        for site in run.round(number).invited:
            task = stack.task(run, site)
            delta = np.sin(task.weights()["w"] + ord(site)) * np.float32(task.config["lr"])
            task.submit({"w": delta}, examples=1, delta=True)
        stack.ended(run, number)


def score(stack, run, site, accuracy):
    stack.task(run, site, ["evaluate"]).report(examples=1, metrics={"accuracy": accuracy})


@pytest.mark.parametrize("ends", ["as planned", "early"])
def test_an_extended_run_gives_the_bytes_of_one_that_was_planned_so(stack, ends):
    curve = {"type": "cosine", "from": 1.0, "to": 0.1}
    spec = {
        "sites": list("abcde"),
        "sample": 2,
        "seed": 5,
        "optimizer": {"type": "adam", "lr": 0.1},
        "config": {"lr": 1},
    }
    over = 2 if ends == "as planned" else 3
    planned = stack.new_run(
        rounds=4, schedule={key: curve | {"over": over} for key in ("config.lr", "optimizer.lr")}, **spec
    )
    train(stack, planned, 4)

    run = stack.new_run(rounds=over, schedule=dict.fromkeys(("config.lr", "optimizer.lr"), curve), **spec)
    train(stack, run, 2)
    assert run.finish().state == "finished"
    with pytest.raises(Conflict, match="2 are completed"):
        run.extend(2)
    assert (run.extend(4).extend(4).state, run.ended_at, run.reason) == ("running", None, None)
    train(stack, run, 2)
    assert (run.wait(30).reason, run.model().sha256) == (None, planned.model().sha256)


def test_extending_keeps_the_privacy_account(embedded):
    privacy = {"noise_multiplier": 4, "clip_norm": 1, "delta": 1e-5, "max_epsilon": 1.5}
    run = embedded.new_run(sites=["a"], privacy=privacy)
    embedded.play(run, {"a": [1, 1]})
    first = run.wait(30).epsilon
    assert run.extend(9).total_rounds == 2
    embedded.play(run, {"a": [1, 1]})
    assert first < run.wait(30).epsilon < 1.5
    with pytest.raises(Conflict, match="spent its privacy budget"):
        run.extend(20)
    assert run.refresh().spec["rounds"] == 9


def test_finish_abandons_the_open_round_and_waits_for_the_final_evaluation(embedded):
    run = embedded.new_run(rounds=9, evaluate={"every": 5})
    embedded.site("a").next_task(run.name, kinds=["evaluate"])
    embedded.play(run, {"a": [1, 1], "b": [3, 3]})
    late = embedded.task(run, "b")
    assert "for a to report on v1" in run.pause().finish().finish().waiting_for
    assert not late.submit(w(9, 9), examples=1).accepted
    score(embedded, run, "a", 0.5)
    assert (run.refresh().state, run.reason, values_of(run)) == (
        "finished",
        "admin finished it early",
        [2, 2],
    )

    line, row = (
        json.loads(run.metrics().splitlines()[0]),
        next(csv.DictReader(run.metrics("csv").splitlines())),
    )
    assert (line["scores"], list(row.items())[-1]) == ({"accuracy": 0.5}, ("scores.accuracy", "0.5"))
    with pytest.raises(Conflict, match="it is created"):
        embedded.new_run(start=False).finish()


def test_patience_counts_scored_models_in_a_row_and_one_test_site_can_choose_best(embedded):
    best = {"metric": "accuracy", "patience": 2, "min_reports": 1}
    run = embedded.new_run(
        sites=["a", "b", "c"], updates_per_round=2, rounds=20, evaluate={"every": 1}, best=best
    )

    def go(*accuracies):
        for accuracy in accuracies:
            assert run.refresh().state == "running"
            embedded.play(run, {"a": [1, 1], "b": [1, 1]})
            score(embedded, run, "c", accuracy)

    go(0.5, 0.4, 0.6, 0.6, 0.3)
    assert (run.refresh().state, run.best, run.completed_rounds) == ("finished", "v3", 5)
    assert run.reason.startswith("best.patience")
    run.extend(20)
    go(0.1, 0.1)
    assert (run.refresh().state, run.completed_rounds) == ("finished", 7)


@pytest.mark.parametrize(
    "changes", [{"sites": ["a", "b"]}, {"updates_per_round": 1}, {"min_updates": 2, "grace": 0}], ids=str
)
def test_a_lowered_quorum_holds_for_the_open_round_only_with_now(embedded, changes):
    run = embedded.new_run(sites=["a", "b", "c"], rounds=2)
    for site in "ab":
        embedded.task(run, site).submit(w(2, 2), examples=1)
    assert run.change(**changes).round(1).state == "open"
    run.change(now=True)
    assert (embedded.ended(run, 1).accepted, values_of(run)) == (2, [2, 2])


def test_all_sites_of_a_round_are_told_the_same_spec_whatever_changes(embedded):
    run = embedded.new_run(sites=["a", "b", "c"])
    first = embedded.task(run, "a").spec
    run.change(min_updates=2, deadline=600, now=True)
    assert (embedded.task(run, "b").spec, run.round(1).settings["min_updates"]) == (first, 2)


def test_sites_join_and_leave_a_run_that_is_going(embedded):
    embedded.admin.projects.create("steered", ["a", "b", "c"])
    data = {"uris": {"a": "file:a.csv", "b": "file:b.csv"}, "type": {"x": "float32"}}
    run, bound = (embedded.new_run(project="steered", data=given) for given in (None, data))
    embedded.task(run, "b")
    run.change(sites=["a", "c"])
    with pytest.raises(Forbidden):
        embedded.site("b").next_task(run.name)
    assert embedded.play(run, {"a": [1, 1], "c": [3, 3]}).accepted == 2

    with pytest.raises(InvalidSpec, match="project 'steered' does not have d"):
        bound.change(sites=["a", "d"])
    with pytest.raises(InvalidSpec, match="c would have no URI"):
        bound.change(sites=["a", "b", "c"])
    bound.change(sites=["a"]).change(sites=["a", "b"])
    assert embedded.task(bound, "b")["data"]["uri"] == "file:b.csv"


def test_a_revoked_site_is_awaited_nowhere(stack):
    run = stack.new_run(sites=["a", "struck"], rounds=2, min_updates=1, deadline="1h", evaluate={"every": 9})
    stack.task(run, "struck", ["train", "evaluate"])
    stack.admin.tokens.create("struck-spare", "site", site="struck")
    stack.task(run, "a", ["train", "evaluate"]).submit(w(1, 1), examples=1)
    stack.admin.tokens.revoke("site:struck")
    assert "struck is training" in run.refresh().waiting_for
    stack.admin.tokens.revoke("struck-spare")
    stack.ended(run, 1)
    assert "struck has been revoked" in run.refresh().waiting_for
    stack.play(run, {"a": [2, 2]})
    score(stack, run, "a", 1)
    assert (run.refresh().state, run.reason) == ("finished", None)


def test_update_config_keeps_the_other_keys_as_they_are_now(embedded):
    run = embedded.new_run(config={"lr": 1, "shape": (2, 3), "old": 0}, start=False)
    embedded.admin.runs.get(run.name).update_config({"by_another": b"x"})
    run.update_config({"lr": 2}, remove=["old"]).start()
    assert embedded.task(run, "a").config == {"lr": 2, "shape": (2, 3), "by_another": b"x"}


def test_a_site_revoked_after_the_run_has_finished_is_awaited_nowhere(embedded):
    run = embedded.new_run(sites=["a", "late"], updates_per_round=1, evaluate={"every": 9})
    embedded.site("late").next_task(run.name, kinds=["evaluate"])
    embedded.play(run, {"a": [1, 1]})
    score(embedded, run, "late", 1)
    embedded.http.post(f"/v1/runs/{run.name}/evaluations", json={"models": ["v0"]}).raise_for_status()
    score(embedded, run, "a", 1)
    embedded.admin.tokens.revoke("site:late")
    still_open = "SELECT model FROM evaluations WHERE run_id = :run AND closed_at IS NULL"
    assert embedded.sql(still_open, run=run.id) == []

    embedded.play(run.extend(2), {"a": [1, 1]})
    score(embedded, run, "a", 1)
    assert (run.refresh().state, run.reason) == ("finished", None)


def test_a_run_whose_sites_have_spent_their_budgets_is_not_extended(embedded):
    run = embedded.new_run(rounds=3, privacy={"unit": "record", "max_epsilon": 1})
    spent = {"reason": "nothing is left", "budget_spent": True}
    embedded.raw(embedded.token("a")).post(f"/v1/runs/{run.name}/decline", json=spent).raise_for_status()
    with pytest.raises(Conflict, match="is spent at a"):
        run.extend(5)
    assert (run.refresh().state, run.spec["rounds"]) == ("finished", 3)


@pytest.mark.parametrize(
    "spec", [{"sites": "*"}, {"sample": 3}, {"best": {"metric": "accuracy", "min_reports": 3}}], ids=str
)
def test_keys_that_meant_all_sites_follow_when_some_are_dropped(embedded, spec):
    project = embedded.admin.projects.create(f"all-{next(iter(spec))}", list("abc")).name
    keys = {"sites": list("abc"), "evaluate": {"every": 1}, "best": {"metric": "accuracy"}} | spec
    run = embedded.new_run(project=project, rounds=2, **keys)
    embedded.task(run, "a").submit(w(2, 2), examples=1)
    run.change(sites=["a"], now=True)
    score(embedded, run, "a", 1)
    assert (run.refresh().best, run.round(2).settings["updates_per_round"]) == ("v1", 1)

"""Buffered asynchronous aggregation."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.support.files import values_of, w


def test_a_stale_delta_is_taken_against_its_own_model_and_scaled(stack):
    def model(value, variance):
        return w(value) | {"running_var": np.array([variance], np.float32)}

    run = stack.new_run(model(0, 1), rounds=4, mode="async", updates_per_round=1, keep_models=1)
    stack.play(run, {"a": model(10, 0.5)})
    slow = stack.task(run, "b")
    for value in (20, 30):
        stack.play(run, {"a": model(value, 0.1)})
    assert (slow.model, slow.weights()["w"]) == ("v1", 10)
    assert slow.submit(model(16, 0.2), examples=5).round == 4
    assert values_of(run.wait()) == pytest.approx([30 + 6 / np.sqrt(3)])
    assert values_of(run, name="running_var") == pytest.approx([0.2])
    assert [(one.base, one.staleness) for one in run.model().contributors] == [("v1", 2)]


def test_a_site_gets_a_task_at_once_but_gives_one_update_a_round(stack):
    run = stack.new_run(rounds=3, mode="async")
    first = stack.task(run, "a")
    assert first.submit(w(2, 2), examples=1).round == 1
    second = stack.site("a").next_task(run.name)
    assert (second.model, second.last_counted, second.last_accepted) == ("v0", None, first.id)
    assert second.submit(w(2, 2), examples=1).round == 2
    assert stack.site("a").next_task(run.name) is None

    stack.play(run, {"b": [0, 0]})
    assert stack.task(run, "b").submit(w(1, 1), examples=1).round == 2
    stack.ended(run, 2)
    assert values_of(run) == pytest.approx([1 + 2 / np.sqrt(2) / 2] * 2)


def test_an_update_beyond_max_staleness_is_refused_and_the_site_goes_on(stack):
    run = stack.new_run(rounds=5, mode="async", updates_per_round=1, max_staleness=1)
    slow = stack.task(run, "b")
    for _ in range(2):
        stack.play(run, {"a": [1, 1]})
    assert run.tasks(1)[0].state == "closed"
    receipt = slow.submit(w(9, 9), examples=1)
    assert (receipt.accepted, receipt.reason) == (
        False,
        "the update started 2 versions ago, and max_staleness is 1",
    )
    assert stack.task(run, "b").model == "v2"


def test_a_failed_round_does_not_make_waiting_updates_stale(embedded):
    run = embedded.new_run(w(3e38), rounds=2, mode="async")
    for value in (3e38, -3e38):
        embedded.task(run, "a").submit(w(value), examples=1, delta=True)
    assert embedded.play(run, {"b": [3e38]}, delta=True).state == "failed"
    embedded.task(run.resume(), "b").submit(w(-3e38), examples=1, delta=True)
    assert embedded.ended(run, 2).state == "completed"
    assert ([one.staleness for one in run.model().contributors], values_of(run)) == ([0, 0], [0])


def test_every_accepted_update_counts_once_when_sites_run_freely(stack):
    run = stack.new_run(rounds=12, sites=list("abcde"), mode="async", updates_per_round=3)

    def loop(client):
        receipts = [
            (task.site, task.submit(w(1, 1), examples=1, delta=True)) for task in client.tasks(run.name)
        ]
        return [(receipt.round, site) for site, receipt in receipts if receipt.accepted]

    with ThreadPoolExecutor(5) as pool:
        accepted = sorted(
            pair for pairs in pool.map(loop, [stack.site(site) for site in "abcde"]) for pair in pairs
        )
    counted = [(model.round, one) for model in run.wait().models() for one in model.contributors]
    assert (accepted, len(accepted)) == ([(number, one.site) for number, one in counted], 36)
    assert values_of(run)[0] == pytest.approx(
        sum((1 + one.staleness) ** -0.5 / 3 for _, one in counted), rel=1e-5
    )


def test_sites_wait_when_rounds_pile_up_for_lack_of_a_worker(embedded):
    run = embedded.new_run(rounds=100, sites=["a"], mode="async", device="cuda")
    if embedded.admin.workers()[0].device != "cpu":
        pytest.skip("this machine's worker serves the run")
    site = embedded.site("a")
    tasks = itertools.islice(iter(lambda: site.next_task(run.name), None), 20)
    assert [task.submit(w(1, 1), examples=1).round for task in tasks] == list(range(1, 10))
    run.cancel()

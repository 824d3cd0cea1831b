"""The life of a round: quorum, deadline, grace and sampling."""

import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from fedmill_client.errors import Conflict, Forbidden
from tests.support.files import problem, values_of, w
from tests.support.processes import wait_until


def test_a_round_closes_at_its_deadline_with_no_further_request(stack):
    run = stack.new_run(min_updates=1, deadline=600)
    dead = stack.task(run, "b")
    stack.task(run, "a").submit(w(2, 4), examples=1)
    stack.pass_time(run, 600)
    wait_until(
        lambda: stack.sql("select 1 from runs where name = :name and state = 'finished'", name=run.name)
    )
    round = run.round(1)
    assert (round.joined, round.accepted, round.overdue, values_of(run)) == (2, 1, False, [2, 4])
    assert round.ended_at >= round.deadline_at == dead.deadline - timedelta(seconds=600)

    late = dead.submit(w(9, 9), examples=1)
    assert (late.accepted, "round 1" in late.reason, run.round(1).rejections) == (
        False,
        True,
        {"too_late": 1},
    )


def test_the_deadline_counts_from_the_first_request_for_a_task(embedded):
    run = embedded.new_run(min_updates=1, deadline=60)
    embedded.pass_time(run, 600)
    assert (run.round(1).deadline_at, run.round(1).overdue) == (None, False)
    assert embedded.task(run, "a").deadline is not None


def test_a_round_short_of_its_quorum_stays_open_and_is_overdue(stack):
    run = stack.new_run(sites=["a", "b", "c"], min_updates=2, deadline=0.2)
    slow = stack.task(run, "b")
    stack.task(run, "a").submit(w(1, 1), examples=1)
    wait_until(lambda: run.round(1).overdue)
    assert run.round(1).state == "open"
    assert "overdue with 1 of 3 updates; b is training" in run.refresh().waiting_for
    assert slow.submit(w(3, 3), examples=1).accepted
    assert values_of(run.wait()) == [2, 2]


def test_the_grace_counts_from_reaching_the_quorum(stack):
    run = stack.new_run(sites=["a", "b", "c"], min_updates=1, grace=600)
    first, second = stack.task(run, "a"), stack.task(run, "b")
    first.submit(w(1, 1), examples=1)
    assert second.submit(w(3, 3), examples=1).accepted
    stack.pass_time(run, 600)
    assert (values_of(run.wait()), run.round(1).accepted) == ([2, 2], 2)
    assert run.round(1).waiting_seconds >= 600


def test_a_pause_stops_the_clock_and_new_tasks_but_not_answers(stack):
    run = stack.new_run(min_updates=1, deadline=600)
    task = stack.task(run, "a")
    run.pause()
    assert stack.site("b").next_task(run.name) is None
    assert stack.task(run, "a").id == task.id
    assert task.submit(w(1, 1), examples=1).accepted
    stack.pass_time(run, 900)
    before = run.round(1).deadline_at
    run.resume()
    assert (run.round(1).deadline_at - before).total_seconds() >= 900
    stack.pass_time(run, 600)
    assert run.wait().completed_rounds == 1


def test_a_site_holds_one_task_and_gives_one_update_a_round(stack):
    run = stack.new_run(rounds=2)
    task = stack.task(run, "a")
    assert stack.task(run, "a").id == stack.site("a").task(task.id).id == task.id
    task.submit(w(1, 1), examples=1)
    assert stack.site("a").next_task(run.name, wait=0.1) is None
    assert run.round(1).joined == 1


def test_a_waiting_site_is_woken_and_the_model_that_it_is_named_downloads(stack):
    run = stack.new_run(rounds=15)

    def loop(client):
        return [
            (task.model, task.weights()["w"][0], task.submit(w(task.round, 0), examples=1).accepted)
            for task in client.tasks(run.name)
        ]

    with ThreadPoolExecutor() as pool:
        seen = list(pool.map(loop, [stack.site("a"), stack.site("b")]))
    assert seen[0] == seen[1] == [(f"v{n}", n, True) for n in range(15)]


def test_last_counted_names_the_sites_latest_task_in_the_lineage(stack):
    run = stack.new_run(rounds=4, updates_per_round=1)
    first, late = stack.task(run, "a"), stack.task(run, "b")
    assert first.last_counted is None
    first.submit(w(1, 1), examples=1)
    assert not late.submit(w(1, 1), examples=1).accepted
    assert stack.task(run, "b").last_counted is None
    second = stack.task(run, "a")
    second.submit(w(2, 2), examples=1)
    assert (second.last_counted, stack.task(run, "a").last_counted) == (first.id, second.id)
    run.pause().rollback("v1").resume()
    assert stack.task(run, "a").last_counted == first.id


def test_a_sample_follows_from_the_seed_and_the_rounds_number(stack):
    sites = list("abcdefgh")

    def samples(seed):
        run, drawn = stack.new_run(rounds=3, sites=sites, sample=2, seed=seed), []
        for number in (1, 2, 3):
            drawn.append(run.round(number).invited)
            assert stack.site(min(set(sites) - set(drawn[-1]))).next_task(run.name) is None
            stack.play(run, {site: [1, 1] for site in drawn[-1]})
        return drawn

    assert samples(7) == [["b", "c"], ["a", "f"], ["e", "g"]] != samples(8)


def test_each_deadline_that_passes_invites_a_fresh_sample(stack):
    sites = list("abc")
    run = stack.new_run(sites=sites, sample=1, deadline=0.3)
    (first,) = run.round(1).invited
    stack.task(run, first)
    last = wait_until(lambda: set(run.round(1).invited) == set(sites)) and max(set(sites) - {first})
    assert stack.task(run, last).submit(w(1, 1), examples=1).accepted
    assert run.wait().round(1).overdue


def test_a_star_admits_sites_that_are_enrolled_later(stack):
    run = stack.new_run(sites="*", sample=100_000, min_updates=1, grace=0)
    assert stack.play(run, {"newcomer": [1, 1]}).state == "completed"


def test_a_site_that_is_not_listed_is_refused_and_does_not_see_the_run(stack):
    run, outsider = stack.new_run(), stack.site("c")
    with pytest.raises(Forbidden, match="'c' does not take part"):
        outsider.next_task(run.name)
    assert run.name not in [seen.name for seen in outsider.runs.list()]
    assert {"name": run.name, "state": "running"} in stack.site("a").runs.list()


def test_the_end_of_a_run_reaches_a_waiting_site(stack):
    run, site = stack.new_run(start=False), stack.raw(stack.token("a"))
    assert site.post(f"/v1/runs/{run.name}/tasks").status_code == 204
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(site.post, f"/v1/runs/{run.name}/tasks?wait=50")
        time.sleep(0.2)
        run.cancel()
        assert "cancelled" in problem(waiting.result(), 410, "run_over")


def test_a_site_may_start_before_its_run_exists(embedded, caplog):
    with ThreadPoolExecutor() as pool:
        first = pool.submit(next, embedded.site("a").tasks("not-yet"))
        wait_until(lambda: "no run named 'not-yet'; waiting" in caplog.text)
        embedded.new_run(name="not-yet")
        assert first.result().round == 1


def test_progress_reaches_the_operator_and_tells_the_site_when_to_stop(stack):
    run = stack.new_run(updates_per_round=1)
    slow = stack.task(run, "a")
    assert slow.progress(0.25, "epoch 1")
    assert [run.tasks(1)[0].progress[key] for key in ("fraction", "message")] == [0.25, "epoch 1"]
    stack.play(run, {"b": [1, 1]})
    assert not stack.site("a").task(slow.id).progress(0.5)


def test_a_site_that_fails_is_shown_and_rests_but_can_still_answer(stack):
    run = stack.new_run(sites=["a", "never-enrolled"])
    task = stack.task(run, "a")
    task.fail("no column \0 'age'", field="age")
    (record,) = run.tasks(1)
    assert (record.state, record.failure) == ("failed", {"reason": "no column \0 'age'", "field": "age"})
    assert run.refresh().waiting_for.endswith("a has failed; never-enrolled has not been enrolled.")
    assert stack.site("a").next_task(run.name) is None
    stack.sql("update tasks set failed_at = '2001-01-01 00:00:00.000000' where uid = :id", id=task.id)
    assert stack.task(run, "a").id == task.id
    assert task.submit(w(1, 1), examples=1).accepted
    assert run.tasks(1)[0].state == "answered"


def test_an_admin_closes_a_round_whose_site_is_gone_and_loses_no_update(stack):
    run = stack.new_run(rounds=2)
    with pytest.raises(Conflict, match="has 0 updates"):
        run.close_round(1)
    stack.task(run, "a").submit(w(2, 4), examples=1)
    run.change(updates_per_round=1)
    assert [run.close_round(1).accepted for _ in range(2)] == [1, 1]
    assert (stack.ended(run, 1).state, values_of(run)) == ("completed", [2, 4])
    assert stack.play(run, {"a": [1, 1]}).run_state == "finished"

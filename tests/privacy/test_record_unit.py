"""Privacy for each record: what sites declare, what is charged, and what happens when a budget is spent."""

import json

import numpy as np
import pytest

from fedmill_client import PolicyError
from fedmill_client.errors import BudgetSpent, ContractViolation, Invalid, InvalidSpec, NotFinite
from fedmill_client.site.spending import with_budgets
from tests.privacy.reference import STEPS, assert_agrees, by_record, new_sites, times
from tests.support.files import file_of, problem, put_update, values_of, w


def charged(run):
    return {one["site"]: sum(kind["steps"] for kind in one["mechanisms"]) for one in run.privacy().sites}


@pytest.mark.long
def test_a_rounds_epsilon_is_the_worst_sites_and_the_server_adds_no_noise(stack):
    run, light = stack.new_run(rounds=2, privacy=by_record()), STEPS | {"noise_multiplier": 3}
    for number in (1, 2):
        stack.task(run, "a").submit(w(1, 1), examples=1, dp_steps=[STEPS, light])
        stack.task(run, "b").submit(w(5, 5), examples=3, dp_steps=light)
        measured = stack.ended(run, number).measurements
        assert_agrees(measured["site_epsilon"]["a"], [times(number), times(number, light)])
        assert_agrees(measured["site_epsilon"]["b"], [times(number, light)])
        assert measured["epsilon"] == measured["site_epsilon"]["a"] == run.refresh().epsilon
    assert values_of(run) == [4, 4]
    statement = run.privacy()
    assert (statement.unit, statement.secure, statement.epsilon_total) == ("record", False, run.epsilon)
    for account in (statement, *statement.sites):
        assert_agrees(account["epsilon"], account["mechanisms"], statement.delta)


def test_an_update_with_no_steps_does_not_leave_and_an_old_client_gets_no_task(embedded):
    run = embedded.new_run(privacy=by_record())
    old = embedded.raw(embedded.token("a")).post(f"/v1/runs/{run.name}/tasks")
    assert "dp_steps" in problem(old, 409, "conflict")
    task = embedded.task(run, "a")
    with pytest.raises(Invalid, match="needs dp_steps"):
        task.submit(w(1, 1), examples=1)
    assert run.round(1).rejected == 0
    assert "dp_steps" in problem(put_update(embedded, task, file_of()), 422, "invalid")
    wrong = put_update(embedded, task, file_of(dp_steps=STEPS | {"steps": 0}))
    assert "dp_steps.steps" in problem(wrong, 422, "invalid")
    assert [(one["epsilon"], one["undeclared"]) for one in run.privacy().sites] == [(0, 2)]


def test_float_buffers_of_every_library_are_refused(embedded):
    with pytest.raises(InvalidSpec, match="frozen or local"):
        embedded.new_run(w(0) | {"bn/moving_mean": np.ones(1)}, privacy=by_record())


def test_over_http_each_file_is_charged_once_whether_refused_repeated_or_late(stack):
    run = stack.new_run(rounds=2, updates_per_round=1, privacy=by_record())
    first, late = stack.task(run, "a"), stack.task(run, "b")
    problem(put_update(stack, first, file_of(w=(np.nan, 1), dp_steps=STEPS)), 422, "not_finite")
    assert charged(run) == {"a": 100}
    good = file_of(dp_steps=STEPS)
    assert [put_update(stack, first, good).status_code for _ in range(2)] == [201, 200]
    assert charged(run) == {"a": 200}
    problem(put_update(stack, first, file_of(w=(7, 7), dp_steps=STEPS)), 409, "already_answered")
    for _ in range(2):
        problem(put_update(stack, late, good), 409, "too_late")
    assert charged(run) == {"a": 300, "b": 100}


def test_the_sdk_is_charged_for_what_is_refused_late_or_rolled_back_and_not_for_mended_metrics(
    embedded, tmp_path
):
    contract = {"update": {"metrics": {"loss": "number"}}}
    run = embedded.new_run(rounds=2, updates_per_round=1, privacy=by_record(), contract=contract)
    first = embedded.site("a", state_dir=tmp_path).next_task(run.name)
    late, answer = embedded.task(run, "b"), {"examples": 1, "dp_steps": STEPS, "metrics": {"loss": 1}}
    with pytest.raises(NotFinite):
        first.submit(w(np.nan, 1), **answer)
    with pytest.raises(ContractViolation):
        first.submit(w(1, 1), **answer | {"metrics": {}})
    assert first.submit(w(1, 1), **answer).accepted
    embedded.ended(run, 1)
    assert not late.submit(w(1, 1), **answer).accepted
    run.pause().rollback("v0")
    assert charged(run) == {"a": 200, "b": 100}
    (account,) = (tmp_path / "privacy").iterdir()
    assert [one["steps"] for one in json.loads(account.read_text())["runs"].values()] == [[times(2)]]


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_spent_sites_decline_before_anything_leaves_and_the_run_finishes_with_its_quorum_gone(embedded, mode):
    run = embedded.new_run(
        rounds=9, sites=list("abc"), mode=mode, min_updates=2, grace=600, privacy=by_record(1.7)
    )
    for number, sites, spent in ((1, "abc", ""), (2, "abc", "a"), (3, "bc", "c")):
        tasks = [embedded.task(run, site) for site in sites]
        for task in tasks:
            steps = times({"a": 200, "b": 10, "c": 100}[task.site], STEPS | {"steps": 1})
            receipt = task.submit(w(1, 1), examples=1, dp_steps=steps)
            assert receipt.accepted == (task.site not in spent), receipt
        embedded.ended(run, number)
    assert (run.wait(60).state, run.completed_rounds, run.round(3).state) == ("finished", 2, "failed")
    assert "spent at a and c" in run.reason
    assert charged(run) == {"a": 200, "b": 30, "c": 200}
    assert run.epsilon <= 1.7
    assert sum(round.rejected for round in run.rounds()) == 0


def test_a_decline_for_another_reason_leaves_the_run_waiting(embedded):
    run = embedded.new_run(privacy=by_record())
    embedded.task(run, "a").decline("we are moving house")
    assert (run.refresh().state, run.round(1).state) == ("running", "open")


def test_an_upload_past_the_budget_is_charged_refused_and_the_sites_last(embedded):
    run = embedded.new_run(rounds=2, min_updates=1, grace=600, privacy=by_record(1))
    problem(put_update(embedded, embedded.task(run, "a"), file_of(dp_steps=STEPS)), 409, "budget_spent")
    assert run.refresh().epsilon > 1
    assert run.round(1).accepted == 0
    with pytest.raises(BudgetSpent):
        embedded.site("a").next_task(run.name)


def test_a_site_that_lost_its_state_is_held_to_the_coordinators_account(embedded, tmp_path):
    run = embedded.new_run(rounds=2, sites=["a"], privacy=by_record(1.3))
    for folder, accepted in (("lost", True), ("new", False)):
        task = embedded.site("a", state_dir=tmp_path / folder).next_task(run.name, wait=60)
        assert task.submit(w(1, 1), examples=1, dp_steps=STEPS).accepted == accepted
    assert task["budgets"] == [{"max_epsilon": 1.3, "delta": 1e-5, "spent": [STEPS]}]


@pytest.mark.parametrize(
    ("privacy", "message"),
    [
        (None, "this run has none"),
        ({"noise_multiplier": 9, "clip_norm": 1}, "this run's unit is the site"),
        (by_record(3), "may spend ε = 3, and the site allows 2"),
        (by_record(1) | {"delta": 1e-3}, "delta is 0.001"),
    ],
)
def test_the_policy_declines_a_run_without_its_guarantee(embedded, tmp_path, privacy, message):
    run = embedded.new_run(privacy=privacy)
    with pytest.raises(PolicyError, match=message) as refusal:
        embedded.site("a", policy={"privacy": by_record(2)}, state_dir=tmp_path).next_task(run.name)
    assert (refusal.value.key, run.refresh().state) == ("privacy", "running")


@pytest.mark.parametrize(
    "value",
    [
        8,
        {"delta": 1e-5},
        {"max_epsilon": 0},
        by_record() | {"units": "site"},
        {"max_epsilon": 1, "unit": "x"},
    ],
)
def test_a_wrong_policy_is_refused(embedded, value):
    with pytest.raises(Invalid, match="privacy: "):
        embedded.site("a", policy={"privacy": value})


@pytest.mark.parametrize(
    ("privacy", "limit"), [(by_record(1.3), 1.7), ({"noise_multiplier": 1, "clip_norm": 1}, 7)]
)
def test_the_policy_holds_one_budget_over_runs_deletions_and_restarts(embedded, tmp_path, privacy, limit):
    (site,) = new_sites(1)
    policy = {"privacy": {"max_epsilon": limit, "unit": privacy.get("unit", "site")}}

    def serve(run):
        for task in embedded.site(site, policy=policy, state_dir=tmp_path).tasks(run.name):
            task.submit(w(1, 1), examples=1, dp_steps=STEPS)

    for _ in range(2):
        serve(run := embedded.new_run(sites=[site], privacy=privacy))
        assert run.wait(60).completed_rounds == 1
        run.delete()
    with pytest.raises(PolicyError, match=r"key privacy .* budget over all its runs is spent"):
        serve(run := embedded.new_run(sites=[site], privacy=privacy))
    assert (run.wait(60).state, run.completed_rounds) == ("finished", 0)
    assert len(embedded.admin.sites.privacy(site).runs) == 2


def test_a_damaged_account_is_never_taken_for_an_empty_one(embedded, tmp_path):
    run, client = (
        embedded.new_run(rounds=2, sites=["a"], privacy=by_record()),
        embedded.site("a", state_dir=tmp_path),
    )
    client.next_task(run.name).submit(w(1, 1), examples=1, dp_steps=STEPS)
    next((tmp_path / "privacy").iterdir()).write_text("")
    with pytest.raises(Invalid, match="damaged"):
        client.next_task(run.name, wait=60)


@pytest.mark.long
def test_under_secure_the_steps_come_ahead_of_the_offer(embedded, tmp_path):
    run = embedded.new_run(sites=(sites := new_sites(3)), secure=True, privacy=by_record())
    tasks = [embedded.site(site, state_dir=tmp_path / site).next_task(run.name) for site in sites]
    receipts = [task.submit(w(n, n), examples=1, dp_steps=times(n)) for n, task in enumerate(tasks, 1)]
    assert all(receipt.accepted for receipt in receipts)
    assert values_of(run) == pytest.approx([2, 2], abs=1e-5)
    assert (charged(run), run.privacy().secure) == (dict(zip(sites, (100, 200, 300), strict=True)), True)
    assert_agrees(run.round(1).measurements["epsilon"], [times(3)])


@pytest.mark.long
def test_a_simulation_ends_when_the_budgets_do():
    import fedmill

    spec = {"name": "short", "rounds": 9, "sites": ["a", "b"], "privacy": by_record(1.7)}
    result = fedmill.simulate(spec, w(0), lambda task: task.submit(w(1), examples=1, dp_steps=STEPS))
    assert [round.state for round in result.rounds] == ["completed", "completed", "failed"]


def test_a_declaration_ahead_pays_for_one_file(embedded):
    run = embedded.new_run(privacy=by_record(), updates_per_round=1)
    task, raw = embedded.task(run, "a"), embedded.raw(embedded.token("a"))
    assert raw.post(f"/v1/tasks/{task.id}/dp_steps", json={"id": "x", "dp_steps": STEPS}).status_code == 204
    for value, steps in ((1, 100), (1, 100), (2, 200)):
        problem(put_update(embedded, task, file_of(w=(np.nan, value), dp_steps=STEPS)), 422, "not_finite")
        assert charged(run) == {"a": steps}
    run.cancel()
    assert put_update(embedded, task, file_of(dp_steps=STEPS)).status_code == 409
    assert charged(run) == {"a": 300}


def test_a_new_name_for_the_site_does_not_renew_the_policys_budget(embedded, tmp_path):
    def serve(site):
        run = embedded.new_run(sites=[site], privacy=by_record(1.3))
        client = embedded.site(site, policy={"privacy": by_record(1.3)}, state_dir=tmp_path)
        return client.next_task(run.name).submit(w(1, 1), examples=1, dp_steps=STEPS)

    assert serve("a").accepted
    with pytest.raises(BudgetSpent, match="budget over all its runs is spent"):
        serve("b")


def test_no_account_from_the_coordinator_takes_from_the_sites_own(embedded, tmp_path):
    run = embedded.new_run(rounds=2, sites=["a"], privacy=by_record())
    client = embedded.site("a", state_dir=tmp_path)
    (task := client.next_task(run.name)).submit(w(1, 1), examples=1, dp_steps=STEPS)
    wrong = [STEPS | {"noise_multiplier": -1000.0 - index, "steps": 1} for index in range(32)]
    gate = task._backend.gate
    assert with_budgets(gate, {**task, "dp_steps_spent": wrong})["budgets"][0]["spent"] == [STEPS]

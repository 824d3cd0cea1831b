"""Sites that are out of a run, because they declined it or left its project, and sites that serve all their runs."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest

from fedmill.federation.rounds.sampling import lot
from fedmill_client.errors import Forbidden
from tests.support.files import problem, values_of, w

_numbers = itertools.count()
BOTH = pytest.mark.parametrize("how", ["declines", "is removed"])


def decline(stack, run, site, reason="not approved"):
    response = stack.raw(stack.token(site)).post(f"/v1/runs/{run.name}/decline", json={"reason": reason})
    assert response.status_code == 204, response.text


def in_project(stack, members, **spec):
    project = stack.admin.projects.create(f"absence-{next(_numbers)}", list(members)).name
    return stack.new_run(**{"project": project, "sites": list(members)} | spec)


def take_out(stack, run, site, how):
    if how == "declines":
        decline(stack, run, site)
    else:
        sites = stack.admin.projects.get(run.project).sites
        stack.admin.projects.change(run.project, sites=[other for other in sites if other != site])


@BOTH
def test_no_round_waits_for_a_site_that_is_out_once_the_quorum_is_met(stack, how):
    run = in_project(stack, "abc", rounds=2, min_updates=1, deadline="1h")
    held = stack.task(run, "c")
    for site in "ab":
        stack.task(run, site).submit(w(2, 2), examples=1)
    take_out(stack, run, "c", how)
    assert stack.ended(run, 1).accepted == 2
    problem(stack.raw(stack.token("c")).get(f"/v1/runs/{run.name}/models/v0/weights"), 403, "forbidden")
    assert stack.raw(stack.token("c")).put(f"/v1/tasks/{held.id}/update?examples=1").status_code in (403, 409)

    stack.task(run, "a").submit(w(4, 4), examples=1)
    assert "b has not asked for a task; c has " in run.refresh().waiting_for
    stack.task(run, "b").submit(w(6, 6), examples=1)
    assert values_of(run.wait(30)) == [5, 5]


@BOTH
def test_a_run_says_when_its_quorum_is_out_of_reach(embedded, how):
    run = in_project(embedded, "ab")
    take_out(embedded, run, "b", how)
    run.refresh()
    assert f"b has {'declined' if how == 'declines' else 'left the project'}" in run.waiting_for
    assert "quorum of 2 is out of reach" in run.waiting_for
    assert "min_updates: 2 is out of reach" in run.warnings[0]


@BOTH
def test_the_last_evaluation_does_not_wait_for_a_site_that_is_out(embedded, how):
    run = in_project(embedded, "abc", updates_per_round=1, evaluate={"every": 1})
    for site in "abc":
        embedded.site(site).next_task(run.name, kinds=["evaluate"])
    embedded.play(run, {"a": [1, 1]})
    embedded.task(run, "c", ["evaluate"]).report(examples=1)
    embedded.task(run, "a", ["evaluate"]).report(examples=1)
    take_out(embedded, run, "c", how)
    assert "for b to report" in run.refresh().waiting_for, "c's report must not stand in for b's"
    take_out(embedded, run, "b", how)
    assert (run.refresh().state, run.reason) == ("finished", None)


@BOTH
def test_a_sampled_place_goes_to_the_next_in_the_queue(embedded, how):
    first, second, third, _ = sorted("abcd", key=lambda site: lot(7, 1, site))
    run = in_project(embedded, "abcd", sample=2, seed=7)
    take_out(embedded, run, first, how)
    assert run.round(1).invited == sorted([second, third])


def test_an_operator_sees_a_decline_until_the_site_asks_by_name(embedded):
    run = embedded.new_run()
    embedded.task(run, "a")
    for _ in range(2):
        decline(embedded, run, "a")
    assert [(one["site"], one["reason"]) for one in run.refresh().declined] == [("a", "not approved")]
    assert [(task.state, task.failure["reason"]) for task in run.tasks(1)] == [("declined", "not approved")]

    embedded.play(run, {"a": [1, 1], "b": [3, 3]})
    assert (run.refresh().declined, run.round(1).joined, values_of(run)) == ([], 2, [2, 2])
    assert [event.kind for event in run.events() if event.kind.startswith("site.")] == [
        "site.declined",
        "site.rejoined",
    ]


def test_a_site_that_joins_the_project_joins_its_open_runs(stack):
    run = in_project(stack, "a", sites="*")
    with pytest.raises(Forbidden):
        stack.site("b").next_task(run.name)
    stack.admin.projects.change(run.project, sites="*")
    assert stack.task(run, "b").project == run.project


def test_a_task_carries_its_rounds_spec_and_no_other_site(embedded):
    data = {"uris": {"a": "file:mine.csv", "hidden": "file:hidden.csv"}, "type": {"x": "float32"}}
    run = embedded.new_run(sites=["a", "hidden"], data=data, config={"lr": 1}, app="lstm", rounds=2)
    run.change(config={"lr": 2}, rounds=5, updates_per_round=1)
    task = embedded.task(run, "a")
    assert [task.spec[key] for key in ("config", "rounds", "updates_per_round", "app")] == [
        {"lr": 1},
        2,
        2,
        "lstm",
    ]
    assert "hidden" not in str(dict(task))
    offers = embedded.raw(embedded.token("a")).get(f"/v1/runs?specs=true&cursor={run.id - 1}&limit=1")
    assert ("mine.csv" in offers.text, "hidden" in offers.text) == (True, False)


def test_one_waiting_request_serves_all_of_a_sites_runs_in_turn(stack):
    http = stack.raw(stack.token("roamer"))
    for earlier in http.get("/v1/runs?limit=1000").json()["items"]:  # Those for "*".
        http.post(f"/v1/runs/{earlier['name']}/decline", json={"reason": "another test's"})

    def next_run(**params):
        response = http.post("/v1/tasks", params=params)
        return response.json()["run"] if response.status_code == 200 else None

    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(next_run, wait=50)
        plain = stack.new_run(name="turn-1", sites=["roamer"])
        assert waiting.result() == plain.name
    with_app = stack.new_run(name="turn-2", sites=["roamer"], app="lstm")
    assert [next_run(after=run.name) for run in (plain, with_app)] == [with_app.name, plain.name]
    assert next_run(skip=plain.name) == next_run(apps_only=True) == with_app.name
    decline(stack, with_app, "roamer")
    plain.cancel()
    assert next_run() is None


def test_a_site_gets_best_only_once_the_run_has_finished(embedded):
    run = embedded.new_run(updates_per_round=1, rounds=2, evaluate={"every": 1}, best={"metric": "accuracy"})
    http, route, tasks = embedded.raw(embedded.token("a")), f"/v1/runs/{run.name}/site-models/best", []
    embedded.site("a").next_task(run.name, kinds=["evaluate"])
    for accuracy in (0.9, 0.1):
        tasks.append(embedded.task(run, "a"))
        tasks[-1].submit(w(1, 1), examples=1)
        problem(http.get(route), 403, "forbidden")
        embedded.task(run, "a", ["evaluate"]).report(examples=1, metrics={"accuracy": accuracy})
    assert [http.get(route).json()[key] for key in ("model", "last_counted")] == ["v1", tasks[0].id]
    assert embedded.raw(embedded.token("b")).get(f"/v1/runs/{run.name}/models/v1/weights").status_code == 200


@pytest.mark.parametrize(("local", "marked"), [(["head.*"], ["b"]), ([], [])])
def test_the_matrix_marks_a_shared_model_under_another_sites_local_layers(embedded, local, marked):
    run = embedded.new_run(updates_per_round=1, local=local, evaluate={"cross_site": True})
    embedded.site("b").next_task(run.name, kinds=["evaluate"])
    embedded.task(run, "a", ["train", "evaluate"]).submit(w(1, 1), examples=1, share=True)
    for site in "abab":
        embedded.task(run, site, ["evaluate"]).report(examples=1, metrics={"accuracy": 1})
    rows = run.matrix().rows
    assert [site for row in rows for site, cell in row["cells"].items() if cell["mixed"]] == marked
    assert ("mixed" in run.matrix_csv()) == bool(marked)

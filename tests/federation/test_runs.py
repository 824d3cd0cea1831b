"""What an operator does to a run."""

import itertools
import json

import pytest

from fedmill_client.errors import AlreadyExists, Conflict, InvalidSpec, NotFound
from tests.support.files import problem, values_of, w
from tests.support.processes import wait_until

WAYS_IN = {
    "created": [],
    "running": ["start"],
    "paused": ["start", "pause"],
    "cancelled": ["cancel"],
    "finished": ["start"],
}
ALLOWED = {
    ("created", "start"): "running",
    ("created", "cancel"): "cancelled",
    ("running", "start"): "running",
    ("running", "resume"): "running",
    ("running", "pause"): "paused",
    ("running", "cancel"): "cancelled",
    ("paused", "pause"): "paused",
    ("paused", "resume"): "running",
    ("paused", "cancel"): "cancelled",
    ("cancelled", "cancel"): "cancelled",
}


@pytest.mark.parametrize(
    ("state", "command"), list(itertools.product(WAYS_IN, ["start", "pause", "resume", "cancel"]))
)
def test_each_command_in_each_state(embedded, state, command):
    run = embedded.new_run(sites=["a"], start=False)
    for step in WAYS_IN[state]:
        getattr(run, step)()
    if state == "finished":
        embedded.play(run, {"a": [1, 1]})
    if (state, command) in ALLOWED:
        getattr(run, command)()
    else:
        with pytest.raises(Conflict, match=f"cannot {command} .* it is {state}"):
            getattr(run, command)()
    assert run.refresh().state == ALLOWED.get((state, command), state)


def test_a_cancel_fails_the_round_and_keeps_the_model(stack):
    blobs = stack.blobs()
    run = stack.new_run()
    stack.task(run, "a").submit(w(1, 1), examples=1)
    task = stack.task(run, "b")
    run.cancel()
    assert not task.submit(w(1, 1), examples=1).accepted
    assert (run.round(1).state, run.round(1).reason, run.latest) == ("failed", "the run was cancelled", "v0")
    assert list(stack.site("a").tasks(run.name)) == []
    assert len(stack.blobs() - blobs) == 1


def test_a_change_holds_from_the_next_round_and_each_round_records_its_settings(stack):
    run = stack.new_run(rounds=2, config={"lr": 0.1})
    run.change(rounds=3, config={"lr": 0.01}, updates_per_round=1, deadline=60)
    assert stack.task(run, "a").config == {"lr": 0.1}
    stack.play(run, {"a": [1, 1], "b": [1, 1]})
    assert (stack.task(run, "a").config, stack.task(run, "a").rounds) == ({"lr": 0.01}, 3)
    run.change(deadline=None)
    stack.play(run, {"a": [1, 1]})
    stack.play(run, {"a": [1, 1]})
    assert [(round.rounds, *round.settings.values()) for round in run.wait().rounds()] == [
        (2, 2, 2, None, None, {"lr": 0.1}),
        (3, 1, 1, 60, None, {"lr": 0.01}),
        (3, 1, 1, None, None, {"lr": 0.01}),
    ]


def test_an_impossible_change_is_refused_and_changes_nothing(embedded):
    run = embedded.new_run(rounds=3)
    embedded.play(run, {"a": [1, 1], "b": [1, 1]})
    spec = run.refresh().spec
    for changes, error, cause in [
        ({"min_updates": 1}, InvalidSpec, "deadline or grace"),
        ({"optimizer": {"type": "adam"}}, InvalidSpec, "optimizer: unknown key"),
        ({"rounds": None}, InvalidSpec, "rounds: is required"),
        ({"rounds": 1}, Conflict, "2 are completed or under way"),
    ]:
        with pytest.raises(error, match=cause):
            run.change(**changes)
    assert run.refresh().spec == spec


def test_a_rollback_restores_the_optimizer_and_the_filter_so_the_same_updates_give_the_same_bytes(stack):
    method = {"optimizer": {"type": "adam", "lr": 0.1}, "filters": [{"type": "clip", "norm": "adaptive"}]}
    run = stack.new_run(rounds=6, **method)
    updates = [{"a": [n, -2], "b": [3, n * n]} for n in (1, 2, 3)]
    for each in updates:
        stack.play(run, each)
    with pytest.raises(Conflict, match="needs a paused run"):
        run.rollback("v1")
    held = stack.task(run, "a")
    assert (run.pause().rollback("v1").latest, run.completed_rounds) == ("v1", 3)
    assert not held.submit(w(9, 9), examples=1).accepted

    run.resume()
    for each in updates[1:]:
        stack.play(run, each)
    models = run.models()
    assert [(model.name, model.parent, model.round) for model in models[4:]] == [
        ("v4", "v1", 5),
        ("v5", "v4", 6),
    ]
    assert [model.sha256 for model in models[4:]] == [model.sha256 for model in models[2:4]]
    assert run.round(4).state == "failed"


def test_deleting_a_run_frees_its_name_and_files_and_keeps_its_events(stack):
    blobs = stack.blobs()
    run = stack.new_run(rounds=2, keep_updates=5, optimizer={"type": "adam", "lr": 0.1}, evaluate={})
    stack.play(run, {"a": [1, 1], "b": [1, 1]})
    stack.task(run, "a", ["evaluate"]).report(examples=1)
    run.set_alias("production", "v1")
    with pytest.raises(AlreadyExists):
        stack.new_run(name=run.name)
    with pytest.raises(Conflict, match="cancel it"):
        run.delete()
    run.cancel().delete()
    with pytest.raises(NotFound):
        run.refresh()
    assert stack.blobs() <= blobs
    assert ("run.deleted", run.name, "admin") in [
        (e.kind, e.run, e.actor) for e in stack.admin.events(tail=20)
    ]
    again = stack.new_run(w(7), name=run.name)
    assert (values_of(again), next(again.events()).kind) == ([7], "run.created")


def test_a_spec_over_http_needs_no_content_type_and_a_mistake_is_a_problem(stack):
    body = '{"name": "by-curl", "rounds": 1, "sites": ["a"]}'
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    created = stack.http.post("/v1/runs", content=body, headers=form).json()
    assert (created["state"], created["spec"]["min_updates"], created["completed_rounds"]) == (
        "created",
        1,
        0,
    )
    for content, code, cause in [
        (body.replace("rounds", "round"), "invalid_spec", "did you mean 'rounds'"),
        (body.replace("1", '1, "min_updates": 2'), "invalid_spec", "min_updates: is 2"),
        (body.replace("1", "NaN"), "invalid", "not valid JSON"),
        (body.replace("1", '1, "rounds": 2'), "invalid", "'rounds' is given twice"),
        ("rounds: 1", "invalid", "not valid JSON"),
        (b"\xff\xfe\xfd", "invalid", "not valid JSON"),
        ("[]", "invalid_spec", "a spec is an object"),
        ("", "invalid_spec", "body: is required"),
    ]:
        assert cause in problem(stack.http.post("/v1/runs", content=content), 422, code)


def test_lists_are_paged_oldest_first(stack):
    names = [stack.new_run(start=False).name for _ in range(3)]
    seen, params = [], {"limit": 2}
    while True:
        page = stack.http.get("/v1/runs", params=params).json()
        seen += [item["name"] for item in page["items"]]
        assert len(page["items"]) <= 2
        if page["next"] is None:
            break
        params["cursor"] = page["next"]
    assert (seen[-3:], len(seen)) == (names, len(set(seen)))


def test_a_run_whose_plugin_has_been_uninstalled_says_so_and_can_still_be_read_and_ended(stack):
    run = stack.new_run(sites=["a"])
    spec = json.dumps(run.spec | {"aggregator": {"type": "long_gone", "option": 1}})
    stack.sql(
        "update runs set spec = :spec, revision = 'other' || :name where name = :name",
        spec=spec,
        name=run.name,
    )
    assert stack.admin.runs.list()[-1].spec["aggregator"] == {"type": "long_gone", "option": 1}
    stack.task(run, "a").submit(w(1, 1), examples=1)
    wait_until(lambda: "needs the plugin 'long_gone'" in run.refresh().waiting_for)
    run.cancel().delete()


def test_a_worker_that_cannot_see_the_files_costs_the_round_nothing(distributed):
    run = distributed.new_run(sites=["a"])
    task, blobs = distributed.task(run, "a"), distributed.data_dir / "blobs"
    (folder,) = (path for path in blobs.iterdir() if path.name not in ("scratch", "probes"))
    distributed.workers[0].freeze()
    try:
        task.submit(w(1, 2), examples=1)
        unmounted = folder.rename(blobs / "elsewhere")
    finally:
        distributed.workers[0].thaw()
    try:
        wait_until(lambda: "FEDMILL_STORAGE_URL" in run.refresh().waiting_for)
    finally:
        unmounted.rename(folder)
    assert values_of(run.wait()) == [1, 2]

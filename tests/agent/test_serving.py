"""An agent serves its site's runs with the apps that they name, and all that those answer passes its policy."""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

from tests.agent.apps.notes import SECRET
from tests.agent.sites import APPS, IS_ROOT, Site, declines, final, has_ended
from tests.support.processes import wait_until
from tests.support.programs import require

long = pytest.mark.long
both_kinds = pytest.mark.parametrize("app", ["command", pytest.param("handler", marks=long)])


@both_kinds
def test_an_app_trains_and_scores_a_run_that_starts_later(site, app):
    with site.agent():
        wait_until(lambda: site.status()["connected"])
        run = site.new_run(app, rounds=3, evaluate={"every": 3})
        assert final(run) == [3, 3]
    assert run.model().metrics == {"score": 6}
    assert [entry["kind"] for entry in site.audit(run)] == ["update"] * 3 + ["report"]
    assert list((site.state / "tasks").iterdir()) == []


@long
def test_one_process_serves_a_handlers_tasks_until_the_agent_stops(site):
    runs = [site.new_run("handler", rounds=2) for _ in range(2)]
    with site.agent():
        assert [final(run) for run in runs] == [[2, 2]] * 2
        (pid,) = {round.metrics["pid"] for run in runs for round in run.rounds()}
        assert pid != os.getpid()
        assert not has_ended(int(pid))
    assert has_ended(int(pid))
    assert f"handler | working on {runs[0].name}" in site.log()


def test_a_run_with_no_app_is_ignored_and_one_with_an_unknown_app_declined(site):
    plain, unknown, served = (site.new_run(app) for app in (None, "other", "command"))
    with site.agent():
        assert final(served) == [1, 1]
        assert wait_until(lambda: declines(unknown)) == {site.name: "the site has no app 'other'"}
    assert (declines(plain), plain.tasks(1)) == ({}, [])
    assert site.audit(unknown)[0]["declined"]["key"] == "apps"
    assert site.stack.task(plain, site.name).submit({"w": np.ones(2, np.float32)}, examples=1).accepted


@both_kinds
def test_an_answer_passes_through_the_policy(site, app):
    site.change(policy={"metrics": ["loss"], "messages": False, "min_examples": 30})
    run = site.new_run(app, "say_much")
    with site.agent():
        assert final(run) == [1, 1]
    (task,) = run.tasks(1)
    assert (task.metrics, task.extras) == ({"loss": 0.5}, {})
    assert site.audit(run)[-1]["withheld"] == {
        "metrics": ["oldest"],
        "extras": ["who"],
        "share_models": ["share"],
    }
    assert SECRET not in json.dumps([dict(task), *site.audit(run)])


@both_kinds
def test_an_answer_that_the_policy_refuses_declines_the_run(site, app):
    site.change(policy={"min_examples": 31})
    run = site.new_run(app)
    with site.agent():
        assert site.ending(run)["outcome"] == "declined"
    assert "min_examples" in declines(run)[site.name]
    assert [entry["kind"] for entry in site.audit(run)] == ["decline"]


@long
@both_kinds
def test_site_state_and_local_tensors_outlast_the_agent(site, app):
    run = site.new_run(app, "keep_count", rounds=3, local=["own"], others=[other := f"{site.name}-peer"])
    for number in (1, 2, 3):
        with site.agent():
            wait_until(lambda number=number: run.round(number).accepted)
        task = site.stack.task(run, other)
        task.submit({"w": np.zeros(2, np.float32)}, examples=30 if app == "command" else 1, delta=True)
        site.stack.ended(run, number)
    assert final(run) == [(11 + 22 + 33) / 2] * 2


@both_kinds
def test_an_app_is_handed_no_token_and_none_of_the_agents_descriptors(site, app, monkeypatch):
    monkeypatch.setenv("FEDMILL_TOKEN", "another-token")
    monkeypatch.setenv("HEADER", f"Bearer {site.token}")
    monkeypatch.setenv("HARMLESS", "kept")
    site.change(apps={app: APPS[app] | {"env": {"OWN": "set"}}})
    run = site.new_run(app, "look_around")
    with (site.folder / "token").open() as leak, site.agent():
        os.set_inheritable(leak.fileno(), True)
        seen = site.note(run, "surroundings")
        assert final(run) == [1, 1]
    assert site.token not in json.dumps(seen)
    assert (seen["env"]["HARMLESS"], seen["env"]["OWN"], seen["stdin"]) == ("kept", "set", "")
    assert {name for name in seen["env"] if name.startswith("FEDMILL_")} <= {"FEDMILL_TASK_DIR"}
    assert {target.partition(":")[0] for target in seen["descriptors"].values()} <= {"pipe", "/dev/null"}


@long
@pytest.mark.parametrize(("uri", "found"), [("file:a.npz", True), ("file:../outside.npz", False)])
def test_a_command_is_given_its_data_file_only_inside_the_root(site, uri, found):
    (root := site.folder / "data").mkdir()
    (root / "a.npz").touch(), (site.folder / "outside.npz").touch()
    site.change(data_root="data")
    run = site.new_run("command", "look_around", data={"uri": uri, "type": {"x": "float64"}})
    with site.agent():
        assert site.note(run, "surroundings")["task"]["data_path"] == (str(root / "a.npz") if found else None)


@long
def test_a_handler_brings_its_own_transforms_and_types(site):
    np.savez(site.folder / "a.npz", x=np.arange(5.0))
    app = APPS["handler"] | {"data": "scripted:DATA", "types": "scripted:TYPES"}
    site.change(data_root=".", apps={"handler": app}, policy={"extras": ["half"]})
    data = {"uri": "file:a.npz", "type": {"x": "float64"}, "transform": "total"}
    run = site.new_run("handler", "use_own_parts", data=data)
    with site.agent():
        final(run)
    assert run.round(1).metrics == {"total": 10}
    assert site.audit(run)[0]["extras"] == ["half"]


@long
def test_a_handler_gets_the_coordinators_errors_and_receipts_and_may_decline(site):
    runs = [site.new_run("handler", do) for do in ("mend_a_mistake", "read_receipt", "decline")]
    with site.agent():
        assert site.note(runs[0], "error") == ["TensorMismatch", "w"]
        assert site.note(runs[1], "receipt") == [True, 1]
        assert [site.ending(run)["outcome"] for run in runs] == ["answered", "answered", "declined"]
    assert declines(runs[2]) == {site.name: "not this year"}


@long
@both_kinds
def test_one_task_runs_at_a_time_until_concurrency_says_more(site, app):
    first = site.new_run(app, "hold")
    with site.agent():
        site.note(first, "holding")
        second = site.new_run(app, rounds=3)
        # By the time that a change has been read, a free slot would have been used.
        site.change(timeout="1h")
        wait_until(lambda: "is in force" in site.log())
        assert second.tasks(1) == []
        site.change(concurrency=2)
        assert final(second) == [3, 3]
        assert [task["run"] for task in site.status()["working"]].count(first.name) == 1
        site.release(first)
        assert final(first) == [1, 1]


@long
@pytest.mark.skipif(not IS_ROOT, reason="only root can start another user's process")
def test_an_app_of_another_user_answers_and_cannot_read_the_token_or_the_state(embedded):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        site = Site(embedded, Path(folder))
        (site.folder / "token").chmod(0o600)
        (work := Path(folder, "work")).mkdir()
        shutil.chown(work, group=65534)
        work.chmod(0o2750)
        script = """cat token || echo no token; ls state || echo no state; cd "$FEDMILL_TASK_DIR"
            cp model.safetensors update.safetensors; echo '{"examples": '$(id -u)'}' > answer.json"""
        as_nobody = [str(require("setpriv")), "--reuid=65534", "--regid=65534", "--clear-groups"]
        site.change(work_dir=str(work), apps={"other": {"command": [*as_nobody, "/bin/sh", "-c", script]}})
        run = site.new_run("other")
        with site.agent():
            final(run)
        assert run.tasks(1)[0].examples == 65534
        assert "| no token" in site.log()
        assert "| no state" in site.log()
        assert list(work.iterdir()) == []


@long
def test_a_handler_works_behind_a_launcher_that_clears_its_environment(site):
    app = APPS["handler"] | {"python": ["env", "-i", sys.executable], "env": {"OWN": "set"}}
    site.change(apps={"handler": app})
    run = site.new_run("handler", "look_around")
    with site.agent():
        assert final(run) == [1, 1]
    assert site.note(run, "surroundings")["env"]["OWN"] == "set"

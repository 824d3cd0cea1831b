"""Whatever an app does wrong fails that task alone, and its details stay at the site."""

import json

import numpy as np
import pytest

from fedmill_client.errors import Invalid
from fedmill_client.site.outgoing import Outgoing
from tests.agent.apps.notes import SECRET
from tests.agent.sites import APPS, final, has_ended
from tests.support.processes import wait_until

long = pytest.mark.long


def assert_fails_alone(site, app, faults):
    """Each of ``faults`` is a run, what its operator is told, and what the site's log adds."""
    with site.agent():
        endings = [site.ending(run) for run, *_ in faults]
        assert final(site.new_run(app)) == [1, 1]
    for ending, (run, reason, details) in zip(endings, faults, strict=True):
        task = run.tasks(1)[0]
        assert (ending["outcome"], task.state) == ("failed", "failed")
        assert task.failure["reason"] == f"{reason}; the site's log has the details"
        assert details in site.log()
        assert SECRET not in json.dumps(dict(task))
        assert {entry["kind"] for entry in site.audit(run)} == {"failure"}


@long
def test_a_commands_bad_answers(site):
    bad = [
        ("say_nothing", {}, "it left no answer.json"),
        ("forget_update", {}, "it left no update.safetensors"),
        ("link", {}, "update.safetensors must be a plain file that the agent may read"),
        ("pipe", {}, "update.safetensors must be a plain file\n"),
        ("garbage", {}, "update.safetensors: "),
        ("smuggle", {}, "tensor 'records' is not in the run's model"),
        (None, {"text": "{examples: 3}"}, "answer.json is not valid JSON"),
        (None, {"text": "[]"}, "answer.json must hold an object"),
        (None, {"text": "{}"}, "answer.json lacks examples"),
        (None, {"answer": {"examples": [30]}}, "examples must be a positive integer, not [30]"),
        (None, {"answer": {"metric": {}}}, "has the key 'metric'; for this task it takes examples, metrics"),
        (None, {"answer": {"delta": "false"}}, "delta must be true or false"),
    ]
    reason = "the app's answer is not valid"
    faults = [(site.new_run("command", do, config=config), reason, log) for do, config, log in bad]
    assert_fails_alone(site, "command", faults)


def test_an_answer_may_be_saved_as_other_languages_save_it(site):
    text = '\ufeff{"examples": 30.0,\r\n"metrics": {"loss": NaN, "auc": 1}}\r\n'
    run = site.new_run("command", config={"text": text})
    with site.agent():
        final(run)
    assert (run.tasks(1)[0].examples, run.tasks(1)[0].metrics) == (30, {"loss": None, "auc": 1})


@long
def test_a_handlers_faults(site):
    site.change(apps=APPS | {"unloadable": {"handler": "scripted:absent"}, "gone": {"command": "./gone"}})
    faults = [
        ("handler", "throw", "the app raised KeyError", f"handler | KeyError: '{SECRET}'"),
        ("handler", "say_nothing", "the app returned without an answer", f"handler | {SECRET}"),
        ("handler", "smuggle", "the app raised TensorMismatch", "'records' is not in the run's model"),
        ("unloadable", None, "the app could not be loaded", "has no attribute 'absent'"),
        ("gone", None, "the app could not be started", "./gone: No such file or directory"),
    ]
    assert_fails_alone(site, "handler", [(site.new_run(app, do), *told) for app, do, *told in faults])


@pytest.mark.parametrize(
    ("app", "do", "reason"),
    [
        ("command", "crash", "the app exited with code 3"),
        pytest.param("handler", "crash", "the app was ended by signal 9 (Killed)", marks=long),
        pytest.param("command", "hang", "the app was stopped at its timeout of 4 s", marks=long),
        pytest.param("handler", "hang", "the app was stopped at its timeout of 4 s", marks=long),
    ],
)
def test_a_crash_or_a_hang_leaves_no_process_behind(site, app, do, reason):
    site.change(apps=APPS | {"faulty": APPS[app] | ({"timeout": 4} if do == "hang" else {})})
    run = site.new_run("faulty", do)
    assert_fails_alone(site, app, [(run, reason, SECRET)])
    wait_until(lambda: all(map(has_ended, site.note(run, "processes"))))


@long
def test_an_answer_counts_though_its_handler_exits_at_once(site):
    run = site.new_run("handler", "answer_and_exit", rounds=3)
    with site.agent():
        assert final(run) == [3, 3]
    assert [entry["kind"] for entry in site.audit(run)] == ["update"] * 3


def overtake(site, run):
    """Another site's update closes the round."""
    site.stack.task(run, f"{site.name}-peer").submit({"w": np.ones(2, np.float32)}, examples=1)


@long
@pytest.mark.parametrize("app", APPS)
def test_work_that_is_too_late_is_stopped_with_its_whole_group(site, app):
    run = site.new_run(app, "hang", others=[f"{site.name}-peer"], updates_per_round=1)
    with site.agent():
        processes = site.note(run, "processes")
        overtake(site, run)
        assert site.ending(run)["outcome"] == "late"
        wait_until(lambda: all(map(has_ended, processes)))
    assert site.audit(run) == []


@long
def test_a_handler_that_notices_that_it_is_late_keeps_its_process(site, monkeypatch):
    monkeypatch.setattr("fedmill_client.agent.handlers.LATE_SECONDS", 60)
    run = site.new_run("handler", "return_when_unwanted", others=[f"{site.name}-peer"], updates_per_round=1)
    with site.agent():
        pid = site.note(run, "holding")
        overtake(site, run)
        assert site.ending(run)["outcome"] == "late"
        assert site.new_run("handler").wait(90).round(1).metrics["pid"] == pid


def test_nothing_leaves_while_the_audit_cannot_be_written(site):
    (site.state / "audit.jsonl").mkdir(parents=True)
    run = site.new_run("command")
    with site.agent():
        ending = site.ending(run)
    assert ending["outcome"] == "failed"
    assert "audit.jsonl" in ending["details"]
    assert site.log().count("begun") == 1
    assert [(task.state, task.failures) for task in run.tasks(1)] == [("open", 0)]


@pytest.mark.parametrize("metadata", [{"note": "patient 17"}, {"dp_steps": "patient 17"}])
def test_a_handlers_metadata_cannot_carry_what_the_policy_does_not_screen(metadata):
    with pytest.raises(Invalid, match=next(iter(metadata))):
        Outgoing.checked({"kind": "update", "examples": 30, "metadata": metadata})

"""``fedmill agent check``, ``status`` and ``audit``."""

import numpy as np
import pytest
import yaml

from tests.agent.sites import APPS, declines, final
from tests.support.processes import wait_until

COMMAND = {"command": APPS["command"]}
DATA = {"uri": "file:{site}.npz", "type": {"x": "float64"}}


def verdicts(site, *options, code):
    return {found["subject"]: found for found in site.cli("check", *options, "--json", code=code)}


def test_check_says_what_would_leave_and_sends_none_of_it(site):
    site.change(apps=COMMAND, data_root=".", policy={"metrics": ["loss"], "min_examples": 20})
    np.savez(site.folder / f"{site.name}.npz", x=np.zeros(3))
    run, plain = site.new_run("command", rounds=4, data=DATA, evaluate={}), site.new_run(None)
    output = site.cli("check")
    for words in [
        f"knows the token as the site {site.name}",
        f"ignored   run {plain.name}: it names no app",
        f"ok        run {run.name}: of the project default, served by the app command; file:{site.name}.npz is there",
        "Only the metrics that match loss leave",
        "none leaves on fewer than 20",
        "An update leaves in each of 4 rounds, which the coordinator can read.",
        "also scores models",
    ]:
        assert words in output
    assert run.tasks(1) == []
    assert not site.state.exists()


def test_check_fails_for_whatever_would_fail_or_be_declined(site):
    apps = COMMAND | {"gone": {"command": ["./gone"]}}
    site.change(apps=apps, data_root="nowhere", policy={"never_send": ["embed.*"]})
    model = {"w": np.zeros(2, np.float32), "embed.w": np.zeros(1, np.float32)}
    runs = {
        "has no app 'other'": site.new_run("other"),
        "never_send": site.new_run("command", model=model),
        "its app gone does not work": site.new_run("gone"),
        "data root is not a directory": site.new_run("command", data=DATA),
    }
    found = verdicts(site, code=1)
    assert [found[subject]["verdict"] for subject in ("coordinator", "data_root", "app gone")] == [
        "ok",
        "failed",
        "failed",
    ]
    assert [found[f"run {run.name}"]["verdict"] for run in runs.values()] == ["declined"] * 2 + ["failed"] * 2
    for words, run in runs.items():
        assert words in found[f"run {run.name}"]["detail"]
        assert declines(run) == {}


def test_check_judges_a_spec_before_there_is_a_run_and_without_a_coordinator(site):
    site.change(apps=COMMAND, policy={"projects": ["sepsis"]})
    file = site.folder / "spec.yaml"

    def verdict(code, **keys):
        file.write_text(yaml.safe_dump({"name": "x", "rounds": 2, "sites": "*", "app": "command"} | keys))
        return verdicts(site, "--spec", str(file), code=code)["run x"]["verdict"]

    assert verdict(0, project="sepsis") == "ok"
    assert verdict(1) == "declined"
    assert verdict(0, sites=["another"]) == "ignored"
    assert verdict(1, project="sepsis", data=DATA) == "failed"
    file.write_text("app: command\ndata: here")
    assert "spec.yaml is not a spec" in site.cli("check", "--spec", str(file), code=1)
    (site.folder / "token").write_text("not-a-token")
    assert verdict(1, project="sepsis") == "ok"


@pytest.mark.long
def test_a_proposed_spec_is_judged_as_the_run_that_is_made_of_it(site):
    peers = [f"{site.name}-{number}" for number in range(3)]
    noise = {"clip_norm": 1, "max_epsilon": 2}
    cases = [
        ({"secure": True}, {"secure": True}, "ok"),
        ({"secure": {"min_sites": 4}}, {"secure": True}, "declined"),
        ({"secure": {"colluders": 1}}, {"secure": {"min_sites": 4}}, "declined"),
        ({"metrics": ["loss"]}, {"contract": {"update": {"metrics": {"loss": "number"}}}}, "ok"),
        ({"metrics": ["loss"]}, {"contract": {"report": {"metrics": {"age": "number"}}}}, "declined"),
        ({"privacy": {"max_epsilon": 2}}, {"privacy": {"unit": "record", "max_epsilon": 2}}, "ok"),
        ({"privacy": {"max_epsilon": 1, "unit": "site"}}, {"privacy": noise | {"noise_multiplier": 9}}, "ok"),
        (
            {"privacy": {"max_epsilon": 1, "unit": "site"}},
            {"privacy": noise | {"noise_multiplier": "auto"}},
            "declined",
        ),
    ]
    for number, (policy, keys, verdict) in enumerate(cases):
        site.change(apps=COMMAND, policy=policy)
        spec = {
            "name": f"{site.name}-{number}",
            "rounds": 2,
            "sites": [site.name, *peers],
            "app": "command",
        } | keys
        (file := site.folder / "spec.yaml").write_text(yaml.safe_dump(spec))
        code = int(verdict != "ok")
        proposed = verdicts(site, "--spec", str(file), code=code)[f"run {spec['name']}"]
        run = site.stack.new_run(**spec)
        made = verdicts(site, code=code)[f"run {run.name}"]
        run.cancel()
        assert (proposed["verdict"], proposed["detail"]) == (verdict, made["detail"])
        # Only a run has a model, whose tensors can be named.
        assert proposed["leaves"] == [
            line.replace("the tensors w", "the model's tensors") for line in made["leaves"]
        ]


@pytest.mark.long
def test_check_imports_handlers_and_reads_the_data_in_their_process(site):
    apps = {
        "handler": APPS["handler"] | {"data": "scripted:DATA"},
        "unloadable": {"handler": "absent:handle"},
    }
    site.change(apps=apps, data_root=".")
    np.savez(site.folder / f"{site.name}.npz", x=np.zeros(3))
    good = site.new_run("handler", data=DATA | {"transform": "total"})
    bad = site.new_run("handler", data=DATA | {"type": {"age": "float64"}})
    found = verdicts(site, code=1)
    assert "No module named 'absent'" in found["app unloadable"]["detail"]
    assert found[f"run {good.name}"]["detail"].endswith("has the declared fields")
    assert (found[f"run {bad.name}"]["verdict"], "'age'" in found[f"run {bad.name}"]["detail"]) == (
        "failed",
        True,
    )
    assert not site.state.exists()


def test_status_shows_the_present_and_audit_the_record(site):
    assert "stopped" in site.cli("status")
    assert "not running" in site.cli("status", "--check", code=7)
    assert site.cli("audit", "--json") == []
    assert not site.state.exists()

    site.change(policy={"metrics": ["loss"]})
    done, unknown = site.new_run("command", "say_much", rounds=2), site.new_run("other")
    with site.agent():
        final(done)
        wait_until(lambda: declines(unknown))
        held = site.new_run("command", "hold")
        site.note(held, "holding")
        status = site.cli("status", "--json", "--check")
        assert (status["running"], status["connected"], status["site"]) == (True, True, site.name)
        assert [(task["run"], task["round"]) for task in status["working"]] == [(held.name, 1)]
        assert {run["name"] for run in status["runs"] if run["declined"]} == {unknown.name}
        text = site.cli("status")
        assert all(words in text for words in ("At work", held.name, "answered", "has no app 'other'"))
    assert site.cli("status", "--json")["working"] == []

    site.change(apps="broken")
    assert site.cli("audit", "--run", done.name, "--json") == site.audit(done)
    assert site.cli("audit", "--run", done.name, "--tail", "1", "--json") == site.audit(done)[1:]
    lines = site.cli("audit")
    assert f"{done.name}  round 2  update: 30 examples; tensors [w]; metrics {{loss: 0.5}}; withheld" in lines
    assert "decline: \"the site has no app 'other'\"; under apps" in lines

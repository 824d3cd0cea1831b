"""Secure rounds, record-level privacy and analyses need nothing of an app that a plain round does not."""

from contextlib import ExitStack

import numpy as np
import psutil
import pytest

from tests.agent.sites import Site, declines, final, finished
from tests.support.processes import wait_until

pytestmark = pytest.mark.long
SECURE = {"min_sites": 2}
STEPS = {"noise_multiplier": 1.1, "sample_rate": 0.01, "steps": 100}


@pytest.fixture
def peer(embedded, tmp_path):
    return Site(embedded, tmp_path)


@pytest.mark.parametrize("app", ["command", "handler"])
def test_a_secure_run(site, peer, app):
    run = site.new_run(app, others=[peer.name], rounds=2, secure=SECURE, evaluate={"every": 2})
    with site.agent(), peer.agent():
        assert final(run) == pytest.approx([2, 2])
    assert run.model().reports == 2


def test_a_handler_that_waits_for_a_secure_round_lets_other_runs_go_on(site, peer):
    secure = site.new_run("handler", "read_receipt", others=[peer.name], secure=SECURE)
    with ExitStack() as agents:
        agents.enter_context(site.agent())
        site.note(secure, "submitted")
        assert final(site.new_run("handler")) == [1, 1]
        agents.enter_context(peer.agent())
        assert site.note(secure, "receipt") == [True, 1]


def test_a_secure_round_goes_on_after_the_agents_restart_without_the_app(site, peer):
    run = site.new_run("command", others=[peer.name], secure=SECURE)
    with site.process() as agent:
        assert site.ending(run)["outcome"] == "answered"
        assert agent.stop() == 0
    with site.agent(), peer.agent():
        assert final(run) == pytest.approx([1, 1])
    assert site.status()["recent"] == []


@pytest.mark.parametrize("app", ["command", "handler"])
def test_declared_steps_are_charged_until_the_policys_budget_declines(site, app):
    """The steps of one run spend 0.55, and those of two 0.72."""
    privacy = {"unit": "record", "max_epsilon": 0.65, "delta": 1e-5}
    site.change(policy={"privacy": privacy})
    with site.agent():
        first = site.new_run(app, "declare_steps", config={"steps": STEPS}, privacy=privacy)
        assert final(first) == [1, 1]
        second = site.new_run(app, "declare_steps", config={"steps": STEPS}, privacy=privacy)
        assert "privacy" in wait_until(lambda: declines(second), 90)[site.name]
    assert first.epsilon == pytest.approx(0.55, abs=0.01)
    assert "update" not in {entry["kind"] for entry in site.audit(second)}


@pytest.mark.parametrize("app", ["command", "handler"])
def test_steps_beyond_the_runs_own_budget_decline_it_and_fail_nothing(site, app):
    privacy = {"unit": "record", "max_epsilon": 0.4, "delta": 1e-5}
    run = site.new_run(app, "declare_steps", config={"steps": STEPS}, privacy=privacy)
    with site.agent():
        assert site.ending(run)["outcome"] == "declined"
    assert [entry["kind"] for entry in site.audit(run)] == ["decline"]
    assert "Traceback" not in site.log()


def test_torch_and_opacus_work_in_a_handler_and_stay_out_of_the_agent(site):
    site.change(apps={"network": {"handler": "private_network:handle"}})
    model = {"0.weight": np.ones((2, 2), np.float32), "0.bias": np.zeros(2, np.float32)}
    privacy = {"unit": "record", "max_epsilon": 3, "delta": 1e-5}
    run = site.new_run("network", model=model, rounds=2, local=["1.*"], privacy=privacy)
    with site.process() as agent:
        first, second = (round.metrics for round in finished(run).rounds())
        libraries = " ".join(mapped.path for mapped in psutil.Process(agent.pid).memory_maps())
    assert [name in libraries for name in ("numpy", "torch", "pydantic")] == [True, False, False]
    assert first["head_before"] != first["head_after"] == second["head_before"]
    assert (first["steps_before"], second["steps_before"]) == (0, 4)
    assert 2.5 < run.epsilon <= 3


@pytest.mark.parametrize("secure", [None, SECURE])
def test_an_analysis_is_answered_with_no_app_only_if_the_policy_lists_its_type(site, peer, secure):
    x = np.random.default_rng(0).normal(size=200)
    y = 3 + 2 * x + np.random.default_rng(1).normal(size=200)
    for one, rows in ((site, slice(0, 120)), (peer, slice(120, None))):
        np.savez(one.folder / "rows.npz", x=x[rows], y=y[rows])
        one.change(apps={}, data_root=".", policy={"analyses": ["glm"]})
    del site.settings["policy"]
    site.change()
    spec = {"name": site.name, "sites": [site.name, peer.name], "secure": secure}
    spec["data"] = {"uri": "file:rows.npz", "type": {"x": "float64", "y": "float64"}}
    spec["analysis"] = {"type": "glm", "family": "gaussian", "outcome": "y", "predictors": ["x"]}
    run = site.stack.admin.runs.create(spec).start()
    assert "served by the agent itself" in peer.cli("check")
    with site.agent():
        assert "analyses" in wait_until(lambda: declines(run))[site.name]
        site.change(policy={"analyses": ["glm"]})
        wait_until(lambda: not declines(run))
        with peer.agent():
            found = run.wait(90).result()["coefficients"]
    assert [found[name]["estimate"] for name in ("x", "intercept")] == pytest.approx(np.polyfit(x, y, 1))


def new_glm(site, rows=40):
    (site.folder / "rows.csv").write_text("x,y\n" + "".join(f"{x},{2 * x + x % 3}\n" for x in range(rows)))
    spec = {"name": site.name, "sites": [site.name]}
    spec["data"] = {"uri": "file:rows.csv", "type": {"x": "float64", "y": "float64"}}
    spec["analysis"] = {"type": "glm", "family": "gaussian", "outcome": "y", "predictors": ["x"]}
    return site.stack.admin.runs.create(spec).start()


def has_loaded(agent, library):
    return any(f"/{library}/" in mapped.path for mapped in psutil.Process(agent.pid).memory_maps())


def test_an_idle_agent_keeps_neither_a_tables_library_nor_the_accountants(site):
    site.change(data_root=".", policy={"analyses": ["glm"]})
    privacy = {"unit": "record", "max_epsilon": 3, "delta": 1e-5}
    with site.process() as agent:
        assert new_glm(site).wait(90).result()["coefficients"]["x"]["estimate"] == pytest.approx(2, abs=0.01)
        assert not has_loaded(agent, "pyarrow")
        private = site.new_run("command", "declare_steps", config={"steps": STEPS}, privacy=privacy)
        assert final(private) == [1, 1]
        assert has_loaded(agent, "scipy")
        wait_until(lambda: not has_loaded(agent, "scipy"), 120, "a new start")
        assert final(site.new_run("command")) == [1, 1]
        assert agent.stop() == 0


def test_an_analysis_is_stopped_at_the_timeout(site):
    site.change(data_root=".", timeout=0.001, policy={"analyses": ["glm"]})
    run = new_glm(site)
    with site.agent():
        assert "timeout" in site.ending(run)["details"]
    assert {entry["kind"] for entry in site.audit(run)} == {"failure"}


def test_an_analysis_of_too_few_rows_is_declined(site):
    site.change(data_root=".", policy={"analyses": ["glm"], "min_examples": 20})
    run = new_glm(site, rows=19)
    with site.agent():
        assert "min_examples" in wait_until(lambda: declines(run), 90)[site.name]
    assert [entry["kind"] for entry in site.audit(run)] == ["decline"]


def test_an_analysis_whose_data_cannot_be_read_names_the_field_and_no_value(site):
    site.change(data_root=".", policy={"analyses": ["glm"]})
    run = new_glm(site)
    (site.folder / "rows.csv").write_text("x,y\n1,2\n3,Nordmann\n")
    with site.agent():
        assert site.ending(run)["outcome"] == "failed"
    failure = site.audit(run)[0]
    assert (failure["kind"], failure["field"]) == ("failure", "y")
    assert "Nordmann" not in failure["message"]

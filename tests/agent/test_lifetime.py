"""An agent outlasts outages and changes to its files, and stops without losing anything."""

import os
import signal

import pytest

from fedmill_client.agent import service
from fedmill_client.errors import Conflict
from tests.agent.sites import APPS, Site, declines, final, has_ended
from tests.support.processes import wait_until
from tests.support.stacks import ADMIN_TOKEN, Stack

long = pytest.mark.long


@pytest.fixture(autouse=True)
def _quick_rereading(monkeypatch):
    monkeypatch.setattr(service, "REREAD_SECONDS", 0.05)


def test_declined_runs_are_asked_again_when_the_policy_or_the_apps_change(site):
    site.change(policy={"projects": ["another"]})
    known, unknown = site.new_run("command"), site.new_run("new")
    with site.agent():
        assert "projects" in wait_until(lambda: declines(known))[site.name]
        wait_until(lambda: declines(unknown))
        site.change(policy={"projects": ["default"]})
        assert final(known) == [1, 1]
        assert declines(unknown)
    site.change(apps={"new": APPS["command"]})
    with site.agent():
        assert final(unknown) == [1, 1]


@long
def test_a_decline_stands_through_a_restart_that_changes_nothing(site):
    run = site.new_run("command", start=False)
    with site.agent():
        wait_until((site.state / service.TERMS).exists)
    site.stack.task(run.start(), site.name).decline("not this year")
    with site.agent():
        final(site.new_run("command"))
    assert declines(run) == {site.name: "not this year"}
    assert "not this year" in site.cli("check", code=1)


def test_a_new_policy_binds_the_task_at_work_and_a_broken_file_keeps_the_old(site):
    held = site.new_run("command", "hold")
    with site.agent():
        site.note(held, "holding")
        site.change(policy={"metrics": []})
        site.release(held)
        assert held.wait(90).tasks(1)[0].metrics == {}

        site.change(policy={"metrix": ["loss"]})
        assert "did you mean metrics" in wait_until(lambda: site.status()["settings_problems"])[0]
        assert site.new_run("command").wait(90).tasks(1)[0].metrics == {}
        assert "metrix" in site.cli("status", "--check", code=7)

        site.change(policy={"metrics": ["loss"]})
        assert site.new_run("command").wait(90).tasks(1)[0].metrics == {"loss": 0.5}
    assert site.log().count("the earlier settings stay in force") == 1


@long
def test_a_new_url_takes_a_restart_and_its_token_is_not_sent_to_the_old_one(site):
    with site.agent():
        site.change(url=f"{site.stack.url}/elsewhere")
        assert "a new url takes a restart" in wait_until(lambda: site.status()["settings_problems"])[0]
        (site.folder / "token").write_text("a-token-for-elsewhere")
        assert final(site.new_run("command")) == [1, 1]


@long
def test_finished_work_waits_for_the_new_token(site):
    run = site.new_run("command", "hold")
    with site.agent():
        site.note(run, "holding")
        token = site.stack.admin.tokens.rotate(f"site:{site.name}").token
        site.release(run)
        wait_until(lambda: site.audit(run))
        (site.folder / "token").write_text("")
        wait_until(lambda: site.status()["settings_problems"])
        assert run.round(1).accepted == 0
        (site.folder / "token").write_text(token)
        assert final(run) == [1, 1]
    assert site.log().count("begun") == 1
    assert token not in site.log()


@long
@pytest.mark.parametrize("policy", [{"metrics": []}, {"projects": ["another"]}])
def test_an_answer_that_is_held_up_leaves_under_the_policy_as_it_is_then(site, policy):
    run = site.new_run("command", "hold")
    with site.agent():
        site.note(run, "holding")
        token = site.stack.admin.tokens.rotate(f"site:{site.name}").token
        site.release(run)
        assert "loss" in wait_until(lambda: site.audit(run))[0]["metrics"]
        site.change(policy=policy)
        wait_until(lambda: len(site.audit(run)) > 1)
        (site.folder / "token").write_text(token)
        outcome = site.ending(run)["outcome"]
    if "projects" in policy:
        assert (outcome, run.round(1).accepted, site.audit(run)[-1]["kind"]) == ("declined", 0, "decline")
    else:
        assert (outcome, run.wait(90).tasks(1)[0].metrics) == ("answered", {})


def test_an_admins_token_is_named_as_the_problem(site):
    (site.folder / "token").write_text(ADMIN_TOKEN)
    with site.agent():
        assert "needs a site's token" in wait_until(lambda: site.status()["problem"])


@long
def test_a_changed_app_gets_a_new_process_and_an_ended_run_frees_it(site, monkeypatch):
    with site.agent():
        first = site.new_run("handler").wait(90).round(1).metrics["pid"]
        site.change(apps={"handler": APPS["handler"] | {"env": {"VERSION": 2}}})
        wait_until(lambda: has_ended(int(first)))
    monkeypatch.setattr(service, "TIDY_SECONDS", 0.05)
    with site.agent():
        second = site.new_run("handler").wait(90).round(1).metrics["pid"]
        wait_until(lambda: has_ended(int(second)))
        assert list(site.state.rglob("*.model")) == []


@long
def test_a_second_agent_on_one_state_directory_is_refused(site):
    with site.agent():
        with (
            pytest.raises(Conflict, match=f"already running on {site.state} .process {os.getpid()}"),
            site.agent(),
        ):
            pass
        with site.process() as second:
            assert (second.wait(), "already running" in second.output()) == (5, True)
        assert final(site.new_run("command")) == [1, 1]


@long
def test_it_starts_in_an_outage_and_an_answer_waits_out_another(tmp_path):
    with Stack(tmp_path) as stack:
        site = Site(stack, tmp_path)
        run = site.new_run("handler", "hold", rounds=2)
        stack.coordinator.kill()
        with site.agent():
            assert "cannot reach" in wait_until(lambda: site.status()["problem"])
            assert site.cli("status", "--json")["runs"] is None
            stack.coordinator.start()
            site.note(run, "holding")
            stack.coordinator.kill()
            site.release(run)
            wait_until(lambda: site.audit(run))
            stack.coordinator.start()
            assert final(run) == [2, 2]
    assert [entry["round"] for entry in site.audit(run)] == [1, 2]


@long
@pytest.mark.parametrize("app", APPS)
@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_however_it_ends_its_apps_end_too_and_the_next_start_does_the_task(site, app, ending):
    run = site.new_run(app, "hold")
    with site.process() as agent:
        pid = site.note(run, "holding")
        os.kill(agent.pid, ending)
        assert agent.wait() == (0 if ending == signal.SIGTERM else -ending)
        wait_until(lambda: has_ended(pid))
        assert site.cli("status", "--json")["running"] is False
        assert [(task.state, task.failures) for task in run.tasks(1)] == [("open", 0)]

        site.release(run)
        agent.start()
        assert final(run) == [1, 1]
        assert agent.stop() == 0
    assert "Traceback" not in agent.output()
    assert list((site.state / "tasks").iterdir()) == []

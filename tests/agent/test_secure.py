"""Agents in secure runs, under a roster that they have made themselves."""

import re
from contextlib import ExitStack

import pytest

from tests.agent.sites import Site, declines, final
from tests.support.processes import wait_until

PINNED = {"secure": {"roster": "../roster.txt"}}


def test_a_sites_key_is_printed_before_there_is_a_roster_and_stays_the_same(site):
    site.change(policy=PINNED)
    line = site.cli("key")
    assert re.fullmatch(f"{site.name} [0-9a-f]{{64}}\n", line)
    assert site.cli("key") == line


@pytest.mark.long
def test_agents_serve_two_secure_runs_at_once_and_decline_a_plain_one(embedded, tmp_path):
    first, *others = sites = [Site(embedded, tmp_path, policy=PINNED) for _ in range(3)]
    (tmp_path / "roster.txt").write_text("".join(site.cli("key") for site in sites))
    names = [site.name for site in others]
    runs = [first.new_run(app, others=names, rounds=2, secure=True) for app in ("handler", "command")]
    plain = first.new_run("command")
    assert "leave masked" in first.cli("check", code=1)
    with ExitStack() as agents:
        for site in sites:
            agents.enter_context(site.agent())
        assert [final(run) for run in runs] == [pytest.approx([2, 2])] * 2
        assert "does not use secure aggregation" in wait_until(lambda: declines(plain))[first.name]
    assert all(entry["masked"] for entry in first.audit(runs[0]) if entry["kind"] == "update")
    assert "secure_offer: " in first.cli("audit", "--run", runs[1].name)


@pytest.mark.long
def test_an_agent_whose_key_was_replaced_joins_once_its_roster_is_mended(site, tmp_path):
    site.change(policy=PINNED)
    (tmp_path / "roster.txt").write_text(f"{site.name} {'ab' * 32}\n")
    run = site.new_run("command", others=["absent", "missing"], secure=True)
    with site.agent():
        assert "fedmill agent key" in wait_until(lambda: declines(run))[site.name]
        (tmp_path / "roster.txt").write_text(site.cli("key"))
        wait_until(lambda: run.round(1).secure["offered"] == 1, 90)
    run.cancel()


@pytest.mark.long
@pytest.mark.parametrize("restarts", [False, True])
def test_an_update_that_waits_for_a_secure_round_stays_once_the_policy_refuses_it(site, tmp_path, restarts):
    peer = Site(site.stack, tmp_path)
    run = site.new_run("command", others=[peer.name], secure={"min_sites": 2})
    with site.process() as agent, ExitStack() as agents:
        assert site.ending(run)["outcome"] == "answered"
        if restarts:
            assert agent.stop() == 0
        site.change(policy={"projects": ["another"]})
        if restarts:
            agent.start()
        else:
            wait_until(lambda: "is in force" in site.log())
        agents.enter_context(peer.agent())
        declined = wait_until(
            lambda: [line["declined"] for line in site.audit(run) if "declined" in line], 90
        )
        run.cancel()
    assert declined[0]["key"] == "projects"
    assert "update" not in {line["kind"] for line in site.audit(run)}

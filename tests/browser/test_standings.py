"""The dashboard says where each site stands now, and where it stood in a round that is over."""

import numpy as np
import pytest
from playwright.sync_api import expect

from fedmill_client.errors import NotFinite
from tests.support.files import w

pytestmark = pytest.mark.long


def test_a_site_that_is_killed_or_revoked_does_not_train_for_ever(tab, embedded):
    run = embedded.new_run(sites=["a", "killed", "thrown-out"])
    embedded.token("a")
    for site in ("killed", "thrown-out"):
        embedded.task(run, site).progress(0.4, "epoch 2")
    page = tab.open(embedded.url, f"runs/{run.name}")
    expect(tab.sites(1).locator(".badge")).to_have_text(["training", "training", "not joined"])

    embedded.admin.tokens.revoke("site:thrown-out")
    embedded.pass_time(run, 301)
    tab.refresh()
    expect(tab.sites(1).locator(".badge")).to_have_text(["revoked", "Silent for 5 min", "not joined"])
    expect(tab.sites(1).nth(1)).to_contain_text("Last heard at 40%, epoch 2")
    expect(tab.sites(1).get_by_role("progressbar")).to_have_count(0)
    tab.follow("Sites")
    page.get_by_label("State").select_option("revoked")
    page.get_by_label("Search sites").fill("thrown")
    expect(page.locator("tbody tr")).to_contain_text(["thrown-outrevoked"])
    run.cancel()


def test_a_past_round_keeps_the_sites_that_failed_or_never_came_and_a_mean_says_of_how_many(tab, embedded):
    run = embedded.new_run(sites=list("abcd"), rounds=3, updates_per_round=1, evaluate={})
    embedded.token("c")
    failing = embedded.task(run, "b")
    failing.fail("out of memory")
    failing.progress(0.1)
    embedded.task(run, "d").decline("no approval")
    embedded.play(run, {"a": [1, 1]})
    embedded.task(run, "a", ["evaluate"]).report(examples=1, metrics={"auc": 0.75})
    embedded.task(run, "b", ["evaluate"]).fail("no test set")
    embedded.task(run, "c")
    embedded.task(run, "d")

    tab.open(embedded.url, f"runs/{run.name}/rounds/1")
    expect(tab.sites(1)).to_have_text(
        ["bfailedout of memory", "ddeclinedno approval", "cnever came", "a1 exampleuploaded"]
    )
    tab.follow("Overview")
    matrix = tab.card("Cross-site matrix")
    expect(matrix.get_by_role("columnheader")).to_have_text(["Model", *"abcd", "mean"])
    expect(matrix.get_by_role("cell")).to_have_text(["0.750", "failed", "–", "–", "0.750 1 of 4 sites"])
    expect(matrix).to_contain_text("b could not score v1: no test set")
    run.cancel()


def test_a_site_that_recovers_is_shown_so_and_the_rejected_count_follows(tab, embedded):
    run = embedded.new_run(sites=list("abc"), rounds=2, updates_per_round=2)
    a, b, late = (embedded.task(run, site) for site in "abc")
    a.fail("out of memory")
    with pytest.raises(NotFinite):
        b.submit(w(np.nan, 0), examples=1)
    tab.open(embedded.url, f"runs/{run.name}/rounds/1")
    rejected = tab.card("Round 1").get_by_role("definition").last
    expect(tab.sites(1).locator(".badge")).to_have_text(["failed", "rejected", "training"])
    expect(rejected).to_have_text("1")

    embedded.pass_time(run, 31)
    a = embedded.task(run, "a")
    b.progress(0.5)
    tab.refresh()
    expect(tab.sites(1).locator(".badge")).to_have_text(["training"] * 3)
    expect(tab.sites(1).first).to_contain_text("Failed earlier: out of memory")
    expect(rejected).to_have_text("0 now, 1 upload in all")

    for task in (a, b):
        assert task.submit(w(1, 1), examples=1).accepted
    embedded.ended(run, 1)
    tab.refresh()
    expect(tab.sites(1).locator(".badge")).to_have_text(["no answer", "uploaded", "uploaded"])
    assert not late.submit(w(1, 1), examples=1).accepted
    tab.refresh()
    expect(rejected).to_have_text("1 now, 2 uploads in all")
    expect(tab.card("Rounds").locator("tr.chosen [data-title=Rejected]")).to_have_text("2")
    run.cancel()


def test_an_async_update_is_shown_in_the_round_that_counted_it(tab, embedded):
    run = embedded.new_run(mode="async", rounds=2, updates_per_round=1)
    slow = embedded.task(run, "b")
    embedded.play(run, {"a": [1, 1]})
    slow.submit(w(2, 2), examples=5)
    run.wait(60)
    tab.open(embedded.url, f"runs/{run.name}/rounds/1")
    expect(tab.sites(1)).to_have_text(["a1 exampleuploaded"])
    tab.follow("Round 2")
    expect(tab.sites(2)).to_have_text(["bfrom v05 examplesuploaded"])

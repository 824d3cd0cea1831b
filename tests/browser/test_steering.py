"""A lead gets a stuck run moving, stops it, takes it on and compares it, from the dashboard alone."""

import csv

import pytest
from playwright.sync_api import expect

from tests.support.files import w

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def lead(embedded):
    return embedded.admin.tokens.create("steering-lead", "lead", project="default").token


def two_of_three(stack, run):
    for site in "ab":
        assert stack.task(run, site).submit(w(1, 1), examples=1).accepted


def set_quorum(tab, updates):
    tab.press("Quorum…")
    tab.page.get_by_label("Updates that close a round").fill(str(updates))
    tab.send("Change the quorum")


def test_each_remedy_for_a_missing_site_moves_the_run_on(tab, embedded, lead):
    run = embedded.new_run(sites=list("abc"), rounds=9)
    embedded.token("c")
    two_of_three(embedded, run)
    page = tab.open(embedded.url, f"runs/{run.name}", lead)
    expect(tab.card("Summary")).to_contain_text("c has not asked for a task")
    tab.press("Close round…")
    expect(page.get_by_role("dialog")).to_contain_text("2 of 3 updates")
    tab.send("Close the round")
    assert embedded.ended(run, 1).state == "completed"

    two_of_three(embedded, run)
    tab.refresh()
    expect(tab.card("Round 2")).to_contain_text("2 of 3")
    set_quorum(tab, 2)
    assert embedded.ended(run, 2).state == "completed"

    tab.refresh()
    expect(tab.card("Round 3")).to_contain_text("0 of 2")
    set_quorum(tab, 3)
    expect(tab.card("Latest events")).to_contain_text('"updates_per_round": 3')
    two_of_three(embedded, run)
    two_of_three(embedded, run)
    tab.refresh()
    expect(tab.card("Round 4")).to_contain_text("2 of 3")
    tab.press("Drop c…")
    tab.send("Drop the site")
    assert (embedded.ended(run, 4).state, run.refresh().spec["sites"]) == ("completed", ["a", "b"])

    tab.refresh()
    expect(tab.card("Round 5")).to_be_visible()
    tab.press("Sites…")
    page.get_by_role("textbox").fill("a, b\nc")
    tab.press("Change the sites")
    expect(page.locator(".heading")).to_contain_text("3 sites")
    run.cancel()


def test_a_wait_for_a_last_report_is_ended_by_dropping_the_site(tab, embedded, lead):
    run = embedded.new_run(evaluate={})
    for site in "ab":
        assert embedded.site(site).next_task(run.name, wait=0, kinds=["evaluate"]) is None
    embedded.play(run, {"a": [1, 1], "b": [1, 1]})
    embedded.task(run, "a", ["evaluate"]).report(examples=1, metrics={"auc": 1})
    page = tab.open(embedded.url, f"runs/{run.name}", lead)
    expect(tab.card("Summary")).to_contain_text("for b to report on v1")
    tab.press("Sites…")
    page.get_by_role("textbox").fill("a")
    tab.press("Change the sites")
    expect(page.locator(".heading .badge")).to_have_text("finished")


def test_a_run_is_finished_early_and_extended(tab, embedded, lead):
    run = embedded.new_run(sites=["a"], rounds=9)
    embedded.play(run, {"a": [1, 1]})
    page = tab.open(embedded.url, f"runs/{run.name}", lead)
    tab.press("Finish…")
    tab.press("Finish the run")
    expect(page.locator(".heading .badge")).to_have_text("finished")
    tab.press("Extend…")
    page.get_by_label("Rounds in all").fill("2")
    tab.press("Extend the run")
    expect(page.locator(".heading .badge")).to_have_text("running")
    embedded.play(run, {"a": [2, 2]})
    tab.refresh()
    expect(tab.card("Summary")).to_contain_text("Finished after 2 rounds")


def test_a_double_click_on_pause_pauses_even_if_the_button_changes_in_between(tab, embedded):
    run = embedded.new_run()
    page = tab.open(embedded.url, f"runs/{run.name}")
    page.get_by_role("button", name="Pause").hover()
    page.mouse.down()
    page.mouse.up()
    expect(page.get_by_role("button", name="Resume")).to_be_visible()
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    tab.press("Cancel run…")
    tab.press("Cancel the run")
    expect(page.locator(".heading .badge")).to_have_text("cancelled")
    assert [url.rpartition("/")[2] for url in tab.requests if url.endswith(("pause", "resume"))] == ["pause"]


def test_a_rollback_says_what_it_costs_and_is_marked_on_the_curves(tab, embedded):
    run = embedded.new_run(rounds=9, privacy={"noise_multiplier": 1, "clip_norm": 1})
    for loss in (3, 2, 9):
        embedded.play(run, {"a": [1, 1], "b": [1, 1]}, metrics={"loss": loss})
    embedded.task(run, "a").submit(w(1, 1), examples=1)
    run.pause()
    page = tab.open(embedded.url, f"runs/{run.name}")
    spent = tab.card("Privacy spent").locator(".headline").inner_text().partition(",")[0]
    tab.press("Roll back…")
    costs = page.get_by_role("dialog").get_by_role("listitem")
    expect(costs.first).to_contain_text("The training of 1 round is lost: v3.")
    page.get_by_label("Go on from").select_option("v1")
    expect(costs).to_contain_text(
        ["2 rounds is lost: v2, v3.", "with its 1 update", "6 of 9", f"spent: {spent}"]
    )
    tab.press("Roll back")
    expect(tab.chart("loss")).to_contain_text("rolled back")

    embedded.play(run.resume(), {"a": [1, 1], "b": [1, 1]}, metrics={"loss": 1})
    tab.refresh()
    expect(tab.chart("loss").locator(".reading")).to_have_text("1round 5")
    expect(tab.chart("loss").locator(".trace").last.locator(".point")).to_have_count(2)
    assert tab.curve("loss") == [[[1, 2, None, 2, 3, None], [3, 2, None, 2, 9, None]], [[1, 5], [3, 1]]]
    assert [rounds for rounds, _ in tab.curve("epsilon")] == [[1, 2, 3, 5]]
    run.cancel()


def test_a_viewer_downloads_the_curves_on_screen_and_has_no_controls(tab, embedded):
    run = embedded.new_run(sites=["a", "b"], rounds=2, updates_per_round=1, evaluate={})
    embedded.play(run, {"a": [1, 1]}, metrics={"loss": 0.5})
    embedded.task(run, "a", ["evaluate"]).report(examples=1, metrics={"auc": 0.75})
    page = tab.open(embedded.url, f"runs/{run.name}", embedded.admin.tokens.create("reader", "viewer").token)
    assert (tab.curve("loss"), tab.curve("auc")) == ([[[1], [0.5]]], [[[1], [0.75]]])
    with page.expect_download() as download:
        tab.press(f"Download {run.name}-metrics.csv")
    (row,) = csv.DictReader(download.value.path().read_text().splitlines())
    assert (row["metrics.loss"], row["scores.auc"]) == ("0.5", "0.75")
    expect(page.get_by_role("main").get_by_role("button")).to_have_text(["CSV", "CSV"])
    run.cancel()


def test_runs_are_compared_by_their_curves_and_specs(tab, embedded):
    for name, lr, losses in (("tuning-fast", 0.1, [4, 2]), ("tuning-slow", 0.01, [5])):
        config = {"lr": lr, "batch": 32}
        run = embedded.new_run(name=name, sites=["a"], rounds=len(losses), config=config, seed=1)
        for loss in losses:
            embedded.play(run, {"a": [1, 1]}, metrics={"loss": loss})
    page = tab.open(embedded.url, "runs?q=tuning")
    page.get_by_label("Compare tuning-fast").check()
    page.get_by_label("Compare tuning-slow").check()
    tab.follow("Compare 2 runs")
    assert page.url.endswith("#/compare?runs=tuning-fast,tuning-slow")
    assert tab.curve("loss") == [[[1, 2], [4, 2]], [[1, 2], [5, None]]]
    expect(tab.chart("loss").locator(".legend > span")).to_have_text(["tuning-fast2", "tuning-slow5"])
    cells = tab.card("How the specs differ").get_by_role("cell")
    expect(cells).to_have_text(["config.lr", "0.1", "0.01", "rounds", "2", "1"])

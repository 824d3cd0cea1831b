"""What the dashboard shows of a run, and what each role can do with it."""

import hashlib
import re

import numpy as np
import pytest
from playwright.sync_api import expect

from fedmill_client.errors import FedmillError

pytestmark = pytest.mark.long
MARKUP = '<a href="//example.invalid"><img src=x onerror=alert(1)></a> <b>%{y}</b> &amp;'


def test_a_live_round_shows_where_each_site_stands_and_why(tab, embedded):
    for site in "abcde":
        embedded.token(site)
    run = embedded.new_run(sites=list("abcde"), privacy={"noise_multiplier": 1, "clip_norm": 1})
    page = tab.open(embedded.url, f"runs/{run.name}")
    sites = tab.card("Round 1").get_by_role("listitem")
    expect(sites.locator(".badge")).to_have_text(["not joined"] * 5)

    a, b, c, d = (embedded.task(run, site) for site in "abcd")
    a.submit(a.weights(), examples=7)
    b.progress(0.29, "epoch 2 of 7")
    c.fail("the file has no such column", "age")
    with pytest.raises(FedmillError) as refusal:
        d.submit({"w": np.float32([np.nan, 0])}, examples=1)

    expect(sites).to_have_text(
        [
            "cfailedDrop…the file has no such column (field age)",
            f"drejectedDrop…{refusal.value.detail} {refusal.value.code}",
            "b29%trainingDrop…epoch 2 of 7",
            "enot joinedDrop…",
            "a7 examplesuploaded",
        ]
    )
    expect(tab.card("Round 1").get_by_role("definition")).to_have_text(["4", "1 of 5", "1"])
    expect(tab.card("Summary")).to_contain_text(run.refresh().waiting_for)
    expect(tab.card("Privacy spent")).to_contain_text("ε = 0,")

    for site, task in zip("bcde", (b, c, d, embedded.task(run, "e")), strict=True):
        assert task.submit(task.weights(), examples=1).accepted, site
    run.wait(60)
    tab.refresh()
    expect(sites.locator(".badge")).to_have_text(["uploaded"] * 5)
    expect(tab.card("Privacy spent")).to_contain_text("ε = 4.38")
    expect(tab.card("Summary")).to_contain_text("Finished after 1 round.")

    page.set_viewport_size({"width": 360, "height": 700})
    for name in ("Rounds", "Models", "Events", "Spec", "Overview", "Sites", "Workers", "Runs"):
        tab.follow(name)
        expect(page.get_by_role("link", name=name, exact=True)).to_have_attribute("aria-current", "page")
        expect(page.locator(".card").first).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, name


def test_curves_and_the_heat_map_hold_the_runs_figures_as_they_arrive(tab, embedded):
    keys = {"evaluate": {}, "best": {"metric": "accuracy"}, "measurements": ["update_norm"]}
    run = embedded.new_run(rounds=3, **keys)
    embedded.play(run, {"a": [3, 4], "b": [-3, -4]}, metrics={"loss": 0.5})
    page = tab.open(embedded.url, f"runs/{run.name}")
    assert tab.curve("loss") == [[[1], [0.5]]]

    def report(**scores):
        for site, accuracy in scores.items():
            embedded.task(run, site, ["evaluate"]).report(examples=1, metrics={"accuracy": accuracy})

    report(a=1.0, b=0.5)
    embedded.play(run, {"a": [0, 2], "b": [1, 0]}, metrics={"loss": 0.25})
    report(a=0.25, b=0.75)
    tab.refresh()
    cells = tab.card("Cross-site matrix").get_by_role("cell")
    expect(cells).to_have_text(["1.000", "0.500", "0.750", "0.250", "0.750", "0.500"])
    expect(tab.card("Cross-site matrix").get_by_role("rowheader")).to_have_text(["v1best", "v2latest"])
    shades = cells.evaluate_all("cells => cells.map(cell => getComputedStyle(cell).backgroundColor)")
    assert (len(set(shades)), shades[1], shades[2]) == (4, shades[5], shades[4])
    assert tab.curve("loss") == [[[1, 2], [0.5, 0.25]]]
    assert tab.curve("accuracy") == [[[1, 2], [0.75, 0.5]]]
    assert tab.curve("update_norm") == [[[1, 2], [5, 2]], [[1, 2], [5, 1]]]

    page.get_by_role("img", name="accuracy by round").hover(position={"x": 80, "y": 60})
    page.get_by_role("img", name="loss by round").press("ArrowLeft")
    expect(tab.card("Metrics").locator(".reading")).to_have_text(["0.7500round 1", "0.5000round 1"])
    run.cancel()


def test_what_sites_and_specs_say_stays_text(tab, embedded):
    run = embedded.new_run(rounds=2, sites=["constructor"], config={MARKUP: MARKUP}, evaluate={})
    metrics = {MARKUP: 1.5, "__proto__": 2}
    embedded.play(run, {"constructor": [1, 1]}, metrics=metrics)
    embedded.task(run, "constructor", ["evaluate"]).report(examples=1, metrics=metrics)
    embedded.task(run, "constructor").fail(MARKUP, MARKUP)

    page = tab.open(embedded.url, f"runs/{run.name}")
    expect(page.locator("curve-chart .scatterlayer .trace")).to_have_count(4)
    assert sorted(page.locator("curve-chart h3").all_text_contents()) == [MARKUP] * 2 + ["__proto__"] * 2
    expect(tab.card("Round 2")).to_contain_text(f"{MARKUP} (field {MARKUP})")
    page.get_by_label("Metric", exact=True).select_option("__proto__")
    expect(tab.card("Cross-site matrix").get_by_role("cell")).to_have_text(["2", "2"])
    for name, title in {"Rounds": "Rounds", "Models": "Versions", "Events": "Events", "Spec": "Spec"}.items():
        expect(page.locator("main img, main a[*|href*=invalid]")).to_have_count(0)
        tab.follow(name)
        expect(tab.card(title)).to_contain_text("<img src=x onerror=alert(1)></a> <b>%{y}</b> &amp;")
    run.cancel()


def test_an_admin_steers_a_run_and_downloads_a_model_by_keyboard(tab, embedded):
    run = embedded.new_run(rounds=9, sites=["a"], start=False)
    page = tab.open(embedded.url, f"runs/{run.name}/models")
    state = page.locator(".heading .badge")
    tab.press("Start")
    expect(state).to_have_text("running")
    for value in (1, 2):
        embedded.play(run, {"a": [value, value]})
    tab.press("Pause")
    expect(state).to_have_text("paused")

    tab.press("Roll back to v0")
    expect(page.get_by_label("Go on from")).to_have_value("v0")
    page.get_by_label("Go on from").select_option("v1")
    assert run.refresh().latest == "v2"
    tab.press("Roll back")
    names = tab.card("Versions").locator(".labelled")
    expect(names).to_have_text(["v2rolled back", "v1latest", "v0initial"])
    tab.press("Resume")
    expect(state).to_have_text("running")
    embedded.play(run, {"a": [3, 3]})
    run.set_alias("production", "v1")
    tab.refresh()
    expect(names).to_have_text(["v3latest", "v2rolled back", "v1production", "v0initial"])
    expect(page.locator("tbody td:nth-child(3)")).to_have_text(["v1", "v1", "v0", "–"])
    expect(page.locator(".lineage circle.trunk")).to_have_count(3)

    with page.expect_download() as download:
        tab.press(f"Download {run.name}-v2.safetensors")
    assert hashlib.sha256(download.value.path().read_bytes()).hexdigest() == run.model("v2").sha256

    tab.press("Cancel run…")
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_have_count(0)
    assert run.refresh().state == "running"
    tab.press("Cancel run…")
    tab.press("Cancel the run")
    expect(state).to_have_text("cancelled")
    assert run.refresh().state == "cancelled"


def test_an_action_that_is_refused_says_why_and_a_deleted_run_says_so(tab, embedded):
    run = embedded.new_run()
    page = tab.open(embedded.url, f"runs/{run.name}")
    expect(page.get_by_role("button", name="Pause")).to_be_visible()
    tab.tolerate("409", "404")
    tab.set_hidden(True)
    run.cancel()
    tab.press("Pause")
    expect(page.get_by_role("alert")).to_contain_text(re.compile("Could not pause the run.*it is cancelled"))
    run.delete()
    tab.refresh()
    expect(page.get_by_role("main")).to_contain_text(f"There is no run named '{run.name}'")
    embedded.new_run(name=run.name, start=False)
    tab.refresh()
    expect(tab.card("Latest events").locator(".event")).to_have_text(["Model v0 added", "Run created"])


def test_a_viewer_only_looks_and_is_signed_out_with_its_token(tab, embedded):
    run = embedded.new_run().pause()
    token = embedded.admin.tokens.create("onlooker", "viewer").token
    tab.tolerate("401")
    page = tab.visit(embedded.url, f"/#/runs/{run.name}/models")
    for wrong, complaint in [("guess", "token"), (embedded.token("a"), "site a"), ("fm_…", "Copy it again")]:
        tab.paste(wrong)
        expect(page.get_by_role("alert")).to_contain_text(complaint)
    assert not any("/v1/runs" in url for url in tab.requests)

    tab.paste(f" Bearer {token} ")
    expect(tab.card("Versions")).to_contain_text("v0")
    page.reload()
    expect(tab.card("Versions")).to_contain_text("v0")
    expect(page.get_by_role("main").get_by_role("button")).to_have_count(0)
    assert not any(token in url for url in [page.url, *tab.requests])
    assert page.evaluate("[localStorage.length, document.cookie]") == [0, ""]

    embedded.admin.tokens.revoke("onlooker")
    tab.refresh()
    expect(page.get_by_role("alert")).to_contain_text("You were signed out")
    assert page.evaluate("sessionStorage.length") == 0
    run.cancel()


def test_the_theme_follows_the_system_until_it_is_switched(tab, embedded):
    page = tab.open(embedded.url, "workers")
    root, light, dark = page.locator("html"), "rgb(245, 246, 249)", "rgb(14, 16, 21)"
    expect(root).to_have_css("background-color", light)
    page.emulate_media(color_scheme="dark")
    expect(root).to_have_css("background-color", dark)
    tab.press("Switch to the light theme")
    page.reload()
    expect(root).to_have_css("background-color", light)


def test_a_runs_warnings_are_shown_as_text(tab, embedded):
    run = embedded.new_run(frozen=[MARKUP])
    tab.open(embedded.url, f"runs/{run.name}")
    expect(tab.card("Summary").locator(".caution")).to_have_text(run.warnings)
    assert MARKUP in run.warnings[0]

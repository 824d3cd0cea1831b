"""The dashboard as it is deployed: on Postgres with a worker, behind nginx under a path prefix, in both browsers."""

import hashlib

import pytest
from playwright.sync_api import expect

from tests.browser.firefox import ENTER, firefox
from tests.browser.test_api_page import authorize, execute
from tests.support.daemons import Nginx
from tests.support.files import w
from tests.support.processes import wait_until
from tests.support.programs import require
from tests.support.redis import Redis
from tests.support.stacks import ADMIN_TOKEN, Stack, run_fedmill
from tests.worker import scripted

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def deployed(tmp_path_factory, postgres):
    require("redis-server")
    directory = tmp_path_factory.mktemp("deployed")
    with (
        Redis(directory) as redis,
        Stack(directory, postgres, redis, env=scripted.install(directory)) as stack,
    ):
        server = f"server {{ listen LISTEN; location /teams/fedmill/ {{ proxy_pass {stack.url}/; }} }}"
        with Nginx(directory, server) as nginx:
            stack.redis, stack.front = redis, f"{nginx.url}/teams/fedmill"
            stack.cli = {"FEDMILL_URL": stack.url, "FEDMILL_TOKEN": ADMIN_TOKEN, "COLUMNS": 200}
            stack.admin.projects.create("another", "*")
            stack.stranger = stack.admin.tokens.create("stranger", "lead", project="another").token
            yield stack


def test_a_stuck_run_is_understood_and_moved_on_past_a_busy_worker(tab, deployed, tmp_path):
    script = scripted.Script(tmp_path, "wait")
    run = deployed.new_run(aggregator=script.spec, config={"seed": 2**63 - 1})
    deployed.task(run, "a").submit(w(1, 1), examples=1, metrics={"loss": 2})
    deployed.task(run, "b").fail("line one\nline two")
    page = tab.open(deployed.front, f"runs/{run.name}")
    assert tab.sites(1).locator(".why").inner_text() == "line one\nline two"
    tab.press("Close round…")
    tab.send("Close the round")

    wait_until(script.is_waiting, 60)
    tab.follow("Workers")
    expect(page.locator("tbody .badge")).to_have_text("busy")
    assert f"{run.name}, round 1" in run_fedmill("workers", env=deployed.cli).stdout
    assert [
        worker["job"] for worker in deployed.raw(deployed.stranger).get("/v1/workers").json()["items"]
    ] == [None]
    tab.follow(f"{run.name}, round 1")
    expect(tab.card("Round 1").locator("header .badge")).to_have_text("aggregating")
    script.let_go()
    run.wait(60)
    tab.follow("Overview")
    assert tab.curve("loss") == [[[1], [2]]]
    tab.follow("Spec")
    expect(tab.card("Spec")).to_contain_text(str(2**63 - 1))

    page.set_viewport_size({"width": 390, "height": 800})
    tab.follow("Models")
    with page.expect_download() as download:
        tab.press(f"Download {run.name}-v1.safetensors")
    assert hashlib.sha256(download.value.path().read_bytes()).hexdigest() == run.model("v1").sha256
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_an_outage_of_the_broker_is_shown_while_it_lasts(tab, deployed):
    page = tab.open(deployed.front, "workers")
    expect(page.locator("tbody .badge")).to_have_text("alive")
    expect(page.get_by_role("alert")).to_have_text("")
    deployed.redis.kill()
    try:
        expect(page.get_by_role("alert")).to_contain_text("The broker cannot be reached.")
        assert [outage.dependency for outage in deployed.admin.outages()] == ["broker"]
    finally:
        deployed.redis.start()
    expect(page.get_by_role("alert")).to_have_text("")


def test_the_api_page_sends_its_requests_through_the_prefix(tab, deployed):
    page = tab.visit(deployed.front, "/docs/")
    authorize(page, ADMIN_TOKEN)
    assert '"admin"' in execute(page, "whoami", 200)


def test_firefox_shows_and_steers_a_run_as_chromium_does(deployed, tmp_path):
    big = 2**63 - 1
    run = deployed.new_run(rounds=3, config={"seed": big})
    deployed.play(run, {"a": [1, 1], "b": [1, 1]}, metrics={"loss": 2})
    deployed.task(run, "a").submit(w(1, 1), examples=1, metrics={"loss": 1})
    deployed.task(run, "b").fail("line one\nline two")
    with firefox(tmp_path) as page:
        page.resize(1400)
        page.visit(f"{deployed.front}/#/runs?q={run.name}&sort=-created")
        page.type("#token", ADMIN_TOKEN + ENTER)
        page.click(run.name)
        page.expect(".site .why", "line one\nline two")
        page.click("Drop b…")
        page.click("Drop the site")
        page.expect("curve-chart .reading strong", "1")
        page.expect("curve-chart .scatterlayer .point", "", "")
        page.click("Pause")
        page.click("Roll back…")
        page.expect(
            "dialog li:first-child", "The training of 1 round is lost: v2. The models stay in the inventory."
        )
        page.click("Roll back")
        page.expect("curve-chart .legend", "rolled back")
        page.click("Spec")
        wait_until(lambda: str(big) in page.evaluate("return document.body.innerText"), 60)

        page.resize(500)  # Its window goes no narrower, and this is a phone's layout too.
        page.click("Models")
        page.click(f"Download {run.name}-v2.safetensors")
        saved, model = tmp_path / f"{run.name}-v2.safetensors", run.model("v2")
        wait_until(lambda: saved.exists() and saved.stat().st_size == model.size, 60)
        assert hashlib.sha256(saved.read_bytes()).hexdigest() == model.sha256
        assert page.evaluate("return document.documentElement.scrollWidth <= innerWidth && innerWidth < 600")
    run.cancel()

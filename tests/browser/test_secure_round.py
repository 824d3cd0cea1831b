import pytest
from playwright.sync_api import expect

from tests.support.phases import enter, send

pytestmark = pytest.mark.long


def test_a_secure_round_shows_its_phase_and_whom_it_waits_for_and_is_moved_on_or_abandoned(tab, embedded):
    values = {site: [1, 1] for site in "abcd"}
    run = embedded.new_run(sites=list(values), secure=True)
    sites = enter(embedded, run, values)
    send(sites, "offer")
    send(sites[:3], "share")
    tab.open(embedded.url, f"runs/{run.name}/rounds/1")
    phase = tab.card("Round 1").locator("[aria-current=step]")
    expect(phase).to_have_text("share")
    expect(tab.sites(1).locator(".badge")).to_have_text(["awaited", "sent", "sent", "sent"])
    expect(tab.card("Round 1")).to_contain_text("3 sent, 4 needed · threshold 3")

    tab.press("Close phase…")
    tab.press("Close the phase")
    expect(phase).to_have_text("upload")
    expect(tab.sites(1).first).to_contain_text("It got as far as the offer phase.")
    tab.press("Abandon…")
    tab.press("Abandon the round")
    expect(tab.card("Round 1").locator("header .badge")).to_have_text("failed")
    assert run.round(2).state == "open"
    run.cancel()

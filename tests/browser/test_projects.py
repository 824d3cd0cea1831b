import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.long


def test_an_admin_filters_by_project_and_a_lead_sees_and_steers_only_its_own(embedded, tab):
    embedded.admin.projects.create("page-study", ["a", "b"])
    embedded.token("a"), embedded.token("c")
    own, other = embedded.new_run(project="page-study"), embedded.new_run()
    embedded.raw(embedded.token("b")).post(
        f"/v1/runs/{own.name}/decline", json={"reason": "<b>no</b> approval"}
    )

    page = tab.open(embedded.url)
    expect(page.get_by_role("link", name=other.name, exact=True)).to_be_visible()
    page.get_by_label("Project").select_option("page-study")
    expect(page.get_by_role("row")).to_have_count(2)
    assert page.url.endswith("#/runs?project=page-study")

    tab.press("Sign out")
    tab.paste(embedded.admin.tokens.create("page-lead", "lead", project="page-study").token)
    tab.follow("Sites")
    expect(page.get_by_role("row")).to_have_count(3)
    tab.follow("Runs")
    expect(page.get_by_role("row")).to_have_count(2)
    expect(page.get_by_label("Project")).to_have_count(0)
    tab.follow(own.name)
    expect(tab.card("Round 1").get_by_role("listitem").first).to_have_text("bdeclinedDrop…<b>no</b> approval")
    tab.press("Pause")
    expect(page.get_by_role("button", name="Resume")).to_be_visible()
    assert list(own.events())[-1].actor == "page-lead"

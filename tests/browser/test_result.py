"""What the dashboard shows of an analysis."""

import pytest
from playwright.sync_api import expect

from tests.support.cohorts import TYPE, Cohort

MARKUP = "<img src=x onerror=alert(1)>"
pytestmark = pytest.mark.long


@pytest.fixture
def cohort(embedded, tmp_path):
    return Cohort(embedded, tmp_path)


def test_a_regression_is_started_there_and_its_coefficients_appear(tab, embedded, cohort):
    run = embedded.admin.runs.create(cohort.spec())
    page = tab.open(embedded.url, f"runs/{run.name}")
    expect(tab.card("Result")).to_contain_text("No result yet")
    expect(page.get_by_role("link", name="Models")).to_have_count(0)
    tab.press("Start")
    cohort.task(run, "a")
    expect(tab.card("Round 1").get_by_text("computing", exact=True)).to_be_visible()
    cohort.finish(run)
    tab.refresh()

    rows = tab.card("Coefficients").locator("tbody tr")
    expect(rows.locator("td:first-child")).to_have_text(["intercept", "age", "sex[m]"])
    expect(rows.nth(1).locator("td").nth(1)).to_have_text(f"{cohort.least_squares()['age']:#.4g}")
    expect(rows.locator("svg circle")).to_have_count(2)
    with page.expect_download() as download:
        tab.press(f"Download {run.name}-result.csv")
    assert download.value.path().read_bytes().decode() == run.result_csv()
    for name in ("Rounds", "Events", "Runs"):
        tab.follow(name)
        expect(page.locator("main")).not_to_contain_text("null")


def test_the_cohort_table_curves_and_trees_are_drawn_and_names_stay_text(tab, embedded, cohort):
    cohort.frame["sex"] = cohort.frame.sex.replace("m", MARKUP)
    cohort.write()
    data = {
        "uri": "file:{site}.csv",
        "type": TYPE | {"sex": {"dtype": "string", "categories": ["f", MARKUP]}},
    }
    page = tab.open(embedded.url)

    def show(**analysis):
        run = cohort.finish(cohort.start(analysis, data=data))
        tab.visit(embedded.url, f"/#/runs/{run.name}")
        return run.result()

    show(type="statistics", fields=["age", "died"], by="sex")
    table, age = tab.card("Cohort"), cohort.frame.age
    expect(table.get_by_role("columnheader")).to_have_text(["Field", "All", "sex = f", f"sex = {MARKUP}"])
    expect(table.locator("td").nth(1)).to_contain_text(f"{age.mean():#.4g} ± {age.std():#.4g}")
    expect(table.get_by_role("img", name="Histogram of age").first.locator("rect").first).to_be_visible()

    result = show(type="kaplan_meier", time="days", event="died", by="sex")
    expect(tab.card("Survival").locator(".legend span")).to_have_text(["f", MARKUP])
    points = tab.card("Survival").locator("polyline").first.get_attribute("points").split()
    assert len(points) == 2 * len(result["curves"]["f"]["times"]) + 1

    show(type="boosted_trees", objective="regression", outcome="days", predictors=["age"], trees=3, depth=1)
    expect(tab.card("Importance").locator("td")).to_have_text(["age", "100.0%"])
    assert len(tab.card("Loss").locator("polyline").get_attribute("points").split()) >= 3
    expect(page.locator("main img")).to_have_count(0)


def test_data_with_no_answer_is_explained(tab, embedded, cohort):
    cohort.frame["age"] = 50.0
    cohort.write()
    tab.tolerate("409")
    tab.open(embedded.url, f"runs/{cohort.finish(cohort.start()).name}")
    expect(tab.card("Result")).to_contain_text("'age'")

"""Long lists, long names, small screens and awkward values stay readable."""

import re

import pytest
import sqlalchemy
from playwright.sync_api import expect

from fedmill.storage.tables import Event
from tests.support.stacks import Stack

pytestmark = pytest.mark.long
TRACEBACK = "Traceback (most recent call last):\n  File \"site.py\", line 3\n    train()\nKeyError: 'age'"
# What sticks out of its card, or is squeezed into a column of a few letters.
UNREADABLE = """() => [...document.querySelectorAll("main .card *")].filter((element) => {
    const [box, card] = [element, element.closest(".card")].map((one) => one.getBoundingClientRect());
    if (!element.checkVisibility() || element.closest(".heat-map, svg, .plot, .figures, .unseen")) return false;
    const isSqueezed = element.textContent.length > 20 && box.width < 100 && box.height > 60;
    return isSqueezed || box.right > card.right + 1;
}).map((element) => element.outerHTML.slice(0, 100))"""


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    with Stack(tmp_path_factory.mktemp("reading")) as stack:
        yield stack


def test_a_list_is_filtered_sorted_and_searched_and_is_the_same_after_going_back(tab, own):
    for number in range(150):
        run = own.admin.runs.create({"name": f"trial-{number}", "rounds": 1, "sites": ["a"]})
        if number % 2:
            run.cancel()
    page = tab.open(own.url)
    names = page.locator("tbody .name")
    page.get_by_label("State").select_option("cancelled")
    page.get_by_label("Search runs").press_sequentially("trial-1")
    tab.press("Run")
    expect(names.first).to_have_text("trial-1")
    tab.press("Run")
    tab.press("Next runs")
    wanted = [f"trial-{number}" for number in (19, 17, 15, 13, 11, 1)]
    expect(names).to_have_text(wanted)
    assert page.url.endswith("#/runs?state=cancelled&q=trial-1&sort=-run&page=2")

    tab.follow("trial-15")
    expect(tab.card("Summary")).to_be_visible()
    for come_back in (page.go_back, page.reload):
        come_back()
        expect(names).to_have_text(wanted)
        expect(page.get_by_label("Search runs")).to_have_value("trial-1")
        expect(page.get_by_label("State")).to_have_value("cancelled")


def test_the_oldest_events_of_a_long_run_can_be_reached(tab, own):
    run = own.new_run(sites=["a"])
    event = {
        "run_id": run.id,
        "run": run.name,
        "project": "default",
        "actor": "fedmill",
        "kind": "round.opened",
    }
    with sqlalchemy.create_engine(own.database_url, poolclass=sqlalchemy.NullPool).begin() as database:
        database.execute(Event.__table__.insert(), [event | {"detail": {"round": n}} for n in range(2, 2102)])
    page = tab.open(own.url, f"runs/{run.name}/events")
    for known in ("1,000", "2,000"):
        expect(page.locator(".pager")).to_contain_text(f"of {known} events")
        tab.press("Load older events")
    expect(page.locator(".pager")).to_contain_text("of 2,104 events")
    expect(page.get_by_role("button", name="Load older events")).to_have_count(0)
    page.get_by_label("Search events").fill("created")
    expect(page.locator("tbody .event")).to_have_text(["Run created"])


def test_long_names_and_many_aliases_fit_a_phone_and_a_desk(tab, own):
    name, project, *sites = (letter * 64 for letter in "rpxy")
    own.admin.projects.create(project, sites)
    run = own.new_run(name=name, project=project, sites=sites, rounds=3, evaluate={})
    own.play(run, {site: [1, 1] for site in sites}, metrics={"m" * 64: 0.5, "loss": 0.25})
    own.task(run, sites[0], ["evaluate"]).report(examples=1, metrics={"auc": 0.75})
    own.task(run, sites[1]).fail(TRACEBACK)
    for number in range(20):
        run.set_alias(f"{number}".rjust(64, "z"), "v1")

    page = tab.open(own.url)
    places = {f"runs/{name}/{part}": "v1" for part in ("overview", "models", "events")} | {
        f"runs/{name}/rounds": "0.25",
        f"runs/{name}/spec": "With its defaults",
        f"runs?project={project}": "has failed",
        f"compare?runs={name},rival": "project",
        "sites": sites[0],
        "workers": "alive",
    }
    own.admin.runs.create({"name": "rival", "rounds": 1, "sites": ["a"]})
    for place, text in places.items():
        page.goto(f"{own.url}/#/{place}")
        for width in (390, 1400):
            page.set_viewport_size({"width": width, "height": 900})
            expect(page.locator("main .card").get_by_text(text).filter(visible=True).first).to_be_visible()
            assert page.evaluate(UNREADABLE) == [], (place, width)
            assert page.evaluate("document.documentElement.scrollWidth") <= width, (place, width)

    page.goto(f"{own.url}/#/runs/{name}/models")
    aliases = tab.card("Versions").locator("span.tag").filter(visible=True)
    expect(aliases).to_have_count(4)
    page.get_by_text("+18 more").click()
    expect(aliases).to_have_count(22)


def test_a_traceback_keeps_its_lines_an_integer_its_digits_and_an_axis_its_sense(tab, own):
    big = 2**63 - 1
    run = own.new_run(sites=["a"], rounds=4, config={"seed": big}, evaluate={})
    curves = {
        "steady": (0.3, 0.1 + 0.2, 0.3),
        "nothing": (0, 1e-16, 0),
        "falling": (1, 1e-8, 1e-16),
        "tokens": (123_456_789_012,) * 3,
    }
    for values in zip(*curves.values(), strict=True):
        own.play(run, {"a": [1, 1]}, metrics={"count": big} | dict(zip(curves, values, strict=True)))
    own.task(run, "a").fail(TRACEBACK)
    page = tab.open(own.url, f"runs/{run.name}")
    assert tab.sites(4).locator(".why").inner_text() == TRACEBACK

    def axis(name):
        page.get_by_label("Search metrics").fill(name)
        return (
            tab.chart(name).locator(".plot").evaluate("({layout: {yaxis}}) => [yaxis.type, ...yaxis.range]")
        )

    assert axis("steady") == ["linear", pytest.approx(0.27), pytest.approx(0.33)]
    assert axis("nothing") == ["linear", -0.05, 1]
    assert axis("falling")[0] == "log"
    expect(tab.chart("falling")).to_contain_text("log scale")
    axis("tokens")
    expect(tab.chart("tokens").locator(".reading strong")).to_have_text("123,456,789,012")

    tab.follow("Events")
    assert TRACEBACK in page.locator("tbody .event").first.inner_text()
    tab.follow("Spec")
    expect(tab.card("Spec")).to_contain_text(f'{{"seed": {big}}}')
    page.goto(f"{own.url}/#/runs/{run.name}/rounds/1")
    expect(tab.sites(1)).to_contain_text(f"count {big:,}")


def test_the_last_line_of_a_long_traceback_is_kept_and_in_view(tab, own):
    run = own.new_run(sites=["a"])
    own.task(run, "a").fail(TRACEBACK.replace("    train()\n", "    train()\n" * 400))
    tab.open(own.url, f"runs/{run.name}")
    trace = tab.sites(1).locator(".trace")
    expect(trace).to_have_text(re.compile(r"^Traceback.*\[…\].*KeyError: 'age'$", re.DOTALL))
    text, box = trace.bounding_box(), tab.sites(1).locator(".why").bounding_box()
    assert text["y"] < box["y"] < text["y"] + text["height"] <= box["y"] + box["height"] + 1


def test_the_rounds_table_fits_its_card_on_a_laptop(tab, own):
    run = own.new_run(sites=["a"])
    own.play(run, {"a": [1, 1]}, metrics={"loss": 1})
    page = tab.open(own.url, f"runs/{run.name}/rounds")
    expect(tab.card("Rounds")).to_contain_text("v1")
    for width in (1240, 1280, 1366, 1440):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate(UNREADABLE) == []

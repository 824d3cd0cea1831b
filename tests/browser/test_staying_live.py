"""The dashboard over a coordinator's life: empty, then large, then restarted. And what it leaves unasked."""

import pytest
import sqlalchemy
from playwright.sync_api import expect

from fedmill.storage.tables import Model, Round, Run, Task
from tests.support.stacks import Stack

pytestmark = pytest.mark.long
ROUNDS, SITES = 1000, 10_000


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    with Stack(tmp_path_factory.mktemp("dashboard")) as stack:
        yield stack


def large_run(stack):
    """A fleet's run in its round 1,001. Playing it would take hours, so one real round's rows are copied."""
    names = [f"site-{number}" for number in range(SITES)]
    stack.admin.sites.create_many(names)
    run = stack.new_run(rounds=2 * ROUNDS, sites="*", updates_per_round=1)
    stack.play(run, {"a": [1, 1]}, metrics={"loss": 0.5})
    stack.task(run, "a")
    engine = sqlalchemy.create_engine(stack.database_url, poolclass=sqlalchemy.NullPool)
    with engine.begin() as database:
        run_id = database.scalar(sqlalchemy.select(Run.id).where(Run.name == run.name))

        def row(table, which):
            query = sqlalchemy.select(table.__table__).where(table.run_id == run_id, which)
            return {
                key: value for key, value in database.execute(query).one()._mapping.items() if key != "id"
            }

        def insert(table, template, changes):
            database.execute(table.__table__.insert(), [template | change for change in changes])

        ended, live = row(Round, Round.number == 1), row(Round, Round.number == 2)
        model, task = row(Model, Model.round == 1), row(Task, Task.round == 2)
        database.execute(sqlalchemy.delete(Task).where(Task.run_id == run_id, Task.round == 2))
        database.execute(sqlalchemy.delete(Round).where(Round.run_id == run_id, Round.number == 2))
        later, last = range(2, ROUNDS + 1), f"v{ROUNDS}"
        insert(Round, ended, ({"number": n, "model": f"v{n}"} for n in later))
        insert(Round, live, [{"number": ROUNDS + 1, "joined": SITES}])
        insert(Model, model, ({"name": f"v{n}", "parent": f"v{n - 1}", "round": n} for n in later))
        task |= {"round": ROUNDS + 1, "model": last}
        insert(Task, task, ({"uid": name, "site": name} for name in names))
        failure = {"failure": {"reason": "the disk is full", "field": None}, "failed_at": task["created_at"]}
        database.execute(sqlalchemy.update(Task).where(Task.uid == names[-1]).values(failure))
        counts = {"completed_rounds": ROUNDS, "ended_rounds": ROUNDS, "opened_rounds": ROUNDS + 1}
        database.execute(
            sqlalchemy.update(Run).where(Run.id == run_id).values(latest=last, versions=ROUNDS + 1, **counts)
        )
    return run


def test_it_stays_light_from_no_run_to_a_thousand_rounds_and_ten_thousand_sites(tab, own):
    page = tab.open(own.url)
    expect(page.get_by_role("main")).to_contain_text("fedmill runs create")
    tab.follow("Sites")
    expect(page.get_by_role("main")).to_contain_text("fedmill sites create")

    run = large_run(own)
    tab.refresh()
    expect(page.get_by_role("main")).to_contain_text("10,001 sites, 1 seen in the last 5 minutes")
    expect(page.locator("tbody tr")).to_have_count(25)
    tab.press("Next sites")
    expect(page.locator("tbody tr").first).to_contain_text("site-25never connected")
    page.get_by_label("Search sites").press_sequentially("E-9999")
    expect(page.locator("tbody .name")).to_have_text(["site-9999"])

    tab.follow("Runs")
    tab.follow(run.name)
    sites = tab.card("Round 1,001").get_by_role("listitem")
    expect(sites.first).to_have_text("site-9999failedthe disk is full")
    expect(sites).to_have_count(10)
    assert tab.curve("loss") == [[list(range(1, ROUNDS + 1)), [0.5] * ROUNDS]]
    assert page.locator("*").count() < 1000

    tab.requests.clear()
    for _ in range(2):
        with page.expect_request("**/events?*"):
            tab.refresh()
    tab.set_hidden(True)
    asked = [url.removeprefix(f"{own.url}/v1/runs/{run.name}") for url in tab.requests]
    routes = {
        "",
        "/events",
        "/rounds",
        "/rounds/1001/tasks",
        "/rounds/1001/absences",
        f"{own.url}/v1/outages",
    }
    assert {url.partition("?")[0] for url in asked} == routes
    assert all("cursor=1000&" in url for url in asked if url.startswith("/rounds?"))
    assert all("cursor=" in url for url in asked if url.startswith("/events"))
    assert sum("/tasks" in url for url in asked) <= 2 * sum("/events" in url for url in asked)


def test_a_hidden_tab_asks_nothing(tab, own):
    tab.page.clock.install()
    page = tab.open(own.url, "workers")
    (worker,) = own.http.get("/v1/workers").json()["items"]
    expect(page.locator("tbody tr")).to_contain_text(f"{worker['name']}alive{worker['device']}")
    with page.expect_request_finished(lambda request: "/v1/workers" in request.url):
        page.clock.run_for(10_000)
    tab.set_hidden(True)
    tab.requests.clear()
    page.clock.run_for(600_000)
    page.wait_for_timeout(200)
    assert tab.requests == []
    with page.expect_request("**/v1/workers?*"):
        tab.set_hidden(False)


def test_it_says_when_the_coordinator_is_away_and_goes_on_when_it_is_back(tab, own):
    run = own.new_run()
    page = tab.open(own.url, f"runs/{run.name}")
    expect(tab.card("Summary")).to_contain_text("0 of 2 updates")
    tab.tolerate("net::ERR_")
    own.coordinator.kill()
    tab.refresh()
    expect(page.get_by_role("alert")).to_contain_text("The coordinator cannot be reached")
    expect(tab.card("Summary")).to_contain_text("0 of 2 updates")

    own.coordinator.start()
    run.pause()
    expect(tab.card("Summary")).to_contain_text("Paused until it is resumed")
    expect(page.get_by_role("alert")).to_have_text("")

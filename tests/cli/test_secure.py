import re

import pytest
from rich.console import Console

from fedmill.cli.watch import Picture
from tests.support.phases import enter, send
from tests.support.stacks import run_fedmill


def test_a_secure_round_shows_its_phase_and_can_be_closed_and_abandoned(cli, embedded):
    run = embedded.new_run(sites=list("abcde"), secure=True)
    *sites, d = enter(embedded, run, {name: [1, 2] for name in "abcd"})
    send([*sites, d], "offer")
    assert cli(f"rounds close {run.name} 1").stdout == "Round 1 has gone on to its share phase.\n"
    send(sites[:2], "share")
    d.put("withdrawal", {"reason": "[red]the box does not open"})

    rows = cli.rows(f"rounds show {run.name} 1")
    assert rows["State"] == ["open", "(share)"]
    assert (rows["Waits"], rows["Withdrawn"]) == (["for", "c"], ["d"])
    assert [rows[site][0] for site in "abcd"] == ["shared", "shared", "offered", "failed"]
    assert " ".join(rows["d"][1:]) == "[red]the box does not open"
    assert "threshold of 3" in cli(f"rounds close {run.name} 1", 5).stderr

    assert cli(f"rounds abandon {run.name} 1").stdout == "Round 1 has failed: it was abandoned.\n"
    assert cli.rows(f"rounds list {run.name}")["2"][:2] == ["open", "(offer)"]


def test_watch_draws_each_site_of_a_secure_round(cli, embedded):
    run = embedded.new_run(sites=list("abcd"), secure=True, min_updates=3, grace=60)
    *sites, d = enter(embedded, run, {name: [1, 2] for name in "abcd"})
    send(sites, "offer")
    d.http.post(f"/v1/runs/{run.name}/decline", json={"reason": "not this study"})
    send(sites[:2], "share")
    picture, console = Picture(run), Console(width=160, height=40, record=True)
    picture.look()
    console.print(picture)
    screen = console.export_text()
    assert "is in its share phase with 2 of 3 sites; it waits for c" in screen
    assert re.findall(r"^(\w) +(\w+)", screen, re.MULTILINE) == [
        ("a", "shared"),
        ("b", "shared"),
        ("c", "offered"),
        ("d", "declined"),
    ]


@pytest.mark.long
def test_the_secure_demo_learns():
    output = run_fedmill("demo", "--rounds", 3, "--secure").stdout
    assert "shares of 5 sites" in output
    assert float(re.findall(r"federated +([\d.]+)%", output)[0]) > 50

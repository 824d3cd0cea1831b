import fcntl
import json
import os
import pty
import re
import signal
import struct
import termios
from contextlib import suppress
from unittest.mock import Mock, call

import pytest
from rich.console import Console

from fedmill.cli.watch import Picture, _narrate
from fedmill_client.errors import Unavailable


def test_watch_in_a_pipe_prints_a_plain_line_for_each_change(cli, embedded):
    run = embedded.new_run(rounds=2)
    watch = cli.spawn(f"watch {run.name}")
    assert "Round 1 has 0 of 2 updates" in watch.stdout.readline()

    for loss in (0.5, 0.25):
        embedded.play(run, {"a": [1, 1], "b": [1, 1]}, metrics={"loss": loss})
    rest, errors = watch.communicate()

    assert (watch.returncode, errors) == (0, "")
    assert re.findall(r"Round (\d) made (v\d) of 2 updates in .*: loss (.*)\.", rest) == [
        ("1", "v1", "0.5000"),
        ("2", "v2", "0.2500"),
    ]
    assert rest.endswith(f"Run {run.name} is finished.\n")
    assert "\x1b" not in rest


def test_watch_on_a_terminal_is_live_and_ctrl_c_gives_the_cursor_back(cli, embedded, monkeypatch):
    run = embedded.new_run()
    monkeypatch.setenv("TERM", "xterm")
    screen, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    watch = cli.spawn(f"watch {run.name}", stdin=terminal, stdout=terminal)
    os.close(terminal)
    shown = b""

    with os.fdopen(screen, "rb", buffering=0) as output:
        while b"UPDATES" not in shown:
            shown += output.read(4096)
        embedded.task(run, "a").fail("out of memory")
        while b"out of memory" not in shown:
            shown += output.read(4096)
        watch.send_signal(signal.SIGINT)
        with suppress(OSError):
            while chunk := output.read(4096):
                shown += chunk

    assert (watch.wait(), watch.stderr.read()) == (130, "")
    assert shown.rfind(b"\x1b[?25h") > shown.rfind(b"\x1b[?25l") >= 0
    assert run.refresh().state == "running"


@pytest.mark.parametrize("height", [14, 24])
def test_the_live_view_fits_the_screen_and_keeps_sites_in_trouble(embedded, height):
    sites = list("abcdefgh")
    run = embedded.new_run(sites=sites)
    for site in sites:
        task = embedded.task(run, site)
    task.fail("the disk is full")
    picture, console = Picture(run), Console(width=80, height=height)
    picture.look()

    with console.capture() as capture:
        console.print(picture)

    assert len(capture.get().splitlines()) < height
    assert "the disk is full" in capture.get()
    assert ("more site" in capture.get()) == (height == 14)


def test_watch_rides_out_an_outage(finished, monkeypatch):
    picture = Picture(finished)
    looks = picture.follow()

    def unreachable():
        raise Unavailable("cannot reach the coordinator")

    with monkeypatch.context() as patch:
        patch.setattr(picture, "look", unreachable)
        next(looks)
    assert picture.outage == "cannot reach the coordinator; still trying"
    assert len(list(looks)) == 1
    assert (picture.outage, len(picture.recent)) == (None, 2)


def test_watch_in_a_pipe_warns_once_of_an_outage(finished, monkeypatch):
    monkeypatch.setattr("fedmill.cli.watch.LOOK_EVERY_SECONDS", 0)
    picture, session, down = Picture(finished), Mock(), Unavailable("the database is unavailable")
    monkeypatch.setattr(picture, "look", Mock(side_effect=[down, down, None]))
    _narrate(session, picture)
    assert session.warn.mock_calls[len(finished.warnings) :] == [
        call("the database is unavailable; still trying")
    ]
    assert session.stream.call_count == 1


def test_watch_as_json_names_the_kind_of_each_line_and_fails_for_a_cancelled_run(cli, embedded):
    run = embedded.new_run().cancel()

    round, last = map(json.loads, cli(f"watch {run.name} --json", code=7).stdout.splitlines())

    assert (round["round"]["state"], last["run"]["state"]) == ("failed", "cancelled")


def test_following_a_runs_events_ends_with_the_run(cli, finished):
    lines = cli(f"events {finished.name} --follow --json").stdout.splitlines()

    assert [json.loads(line) for line in lines] == [dict(event) for event in finished.events()]
    assert len(cli(f"events {finished.name} --tail 3").stdout.splitlines()) == 3


def test_following_all_events_prints_each_once_and_ends_quietly_when_its_reader_does(cli, embedded):
    embedded.admin.tokens.create("cli-followed", "viewer")
    events = cli.spawn("events --follow --tail 1")
    assert "token.created" in events.stdout.readline()

    embedded.admin.tokens.rotate("cli-followed")
    assert "token.rotated" in events.stdout.readline()
    embedded.admin.tokens.revoke("cli-followed")
    assert events.stdout.readline().split()[2:] == ["token.revoked", "name=cli-followed", "by=admin"]

    events.stdout.close()
    embedded.admin.tokens.rotate("cli-followed")
    assert (events.wait(), events.stderr.read()) == (141, "")

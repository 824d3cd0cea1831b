"""``fedmill agent``. The agent's own modules are imported late, since they need a POSIX system."""

import json
import logging
import os
import sys
from collections import deque
from collections.abc import Iterable
from contextlib import closing, suppress
from dataclasses import asdict
from datetime import datetime
from operator import itemgetter
from pathlib import Path
from typing import Annotated, Any

import typer

from fedmill.cli import cells
from fedmill.cli.exits import BadOutcome
from fedmill.cli.session import Terminal
from fedmill.cli.tables import Column, Table, facts, section
from fedmill_client.agent import site_file
from fedmill_client.errors import FedmillError, Invalid
from fedmill_client.records import Json
from fedmill_client.site import audit as audit_file
from fedmill_client.site.state import StateDirectory
from fedmill_client.transport.connection import Connection, path

agent = typer.Typer(no_args_is_help=True, help="Serve all of a site's runs, under its own policy.")

SiteYaml = Annotated[Path, typer.Argument(metavar="SITE_FILE", help="The site's settings.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
SITE_YAML = Path("site.yaml")


@agent.command()
def run(file: SiteYaml = SITE_YAML) -> None:
    """Serve every run that names an app, until SIGTERM or Ctrl-C."""
    from fedmill_client.agent import presence

    if presence.is_running(state_dir := site_file.read(file).state_dir):
        raise presence.already_running(state_dir)
    # The same process, begun anew: the command line's libraries would stay in an agent's memory for good.
    os.execv(sys.executable, [sys.executable, "-P", "-m", "fedmill_client.agent", str(file)])


@agent.command()
def check(
    file: SiteYaml = SITE_YAML,
    spec: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Judge this spec, not the site's runs.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Try the connection, the apps and the data, and say what each run would make leave. None of it is sent."""
    from fedmill_client.agent.check import examine

    logging.basicConfig(format="%(message)s")
    logging.getLogger("fedmill_client.agent").setLevel(logging.INFO)  # What an app prints.
    findings = []
    for finding in examine(site_file.read(file), spec):
        findings.append(finding)
        if not as_json:
            verdict = finding.verdict if finding.is_fine else finding.verdict.upper()
            typer.echo(cells.printable(f"{verdict:10}{finding.subject}: {finding.detail}"))
            for sentence in finding.leaves:
                typer.echo(cells.printable(f"{'':10}- {sentence}"))
    if as_json:
        typer.echo(json.dumps(list(map(asdict, findings)), indent=2))
    if faulty := [finding.subject for finding in findings if not finding.is_fine]:
        raise FedmillError(f"these would fail or be declined: {', '.join(faulty)}")


@agent.command()
def status(
    file: SiteYaml = SITE_YAML,
    as_json: AsJson = False,
    check: Annotated[
        bool,
        typer.Option("--check", help="Fail unless it is running and connected, with its files in force."),
    ] = False,
) -> None:
    """Show whether the agent runs, what it is doing, and where the site stands in each run."""
    from fedmill_client.agent import presence

    state_dir = site_file.state_dir_of(file)
    known: Json = {"recent": [], "settings_problems": []} | presence.read_status(state_dir)
    running = presence.is_running(state_dir)
    shown: Json = {"running": running, "pid": None, "connected": False, "working": []}
    shown = shown | known if running else known | shown
    shown["runs"] = _runs_of(file)
    if as_json:
        typer.echo(json.dumps(shown, indent=2))
    else:
        for part in _status_parts(shown):
            Terminal().print(part, crop=False)
    if check and not (shown["connected"] and not shown["settings_problems"]):
        why = shown.get("problem") or "; ".join(shown["settings_problems"]) or "it has not connected yet"
        raise BadOutcome(why if running else "the agent is not running")


@agent.command()
def audit(
    file: SiteYaml = SITE_YAML,
    run: Annotated[str | None, typer.Option("--run", metavar="RUN", help="Only this run's entries.")] = None,
    tail: Annotated[int | None, typer.Option(min=0, metavar="N", help="Only the last N.")] = None,
    as_json: AsJson = False,
) -> None:
    """Print the record of what has left the site, and of what was withheld or declined."""
    entries: Iterable[Json] = audit_file.read(site_file.state_dir_of(file))
    entries = (entry for entry in entries if run in (None, entry.get("run")))
    count = 0
    for count, entry in enumerate(entries if tail is None else deque(entries, tail), 1):
        # An array, written as it is read, since the record may be larger than memory.
        before = "[\n" if count == 1 else ",\n"
        typer.echo(before + json.dumps(entry) if as_json else _audit_line(entry), nl=not as_json)
    if as_json:
        typer.echo("\n]" if count else "[]")
    elif not count:
        typer.echo("Nothing is on record.", err=True)


@agent.command()
def key(file: SiteYaml = SITE_YAML) -> None:
    """Print the site's line for the roster of secure runs: its name and its public key, made on first use."""
    from fedmill_client.site.secure import keys, roster

    # The policy may name a roster that is still to be made of these lines.
    site = site_file.read(file, with_policy=False)
    with closing(Connection(site.url, site.read_token(), site.ca, site.cert, None)) as connection:
        name = connection.call("GET", path("whoami"))["site"]
    if name is None:
        raise Invalid(f"{site.token_file} holds an operator's token, and only a site has a key")
    typer.echo(roster.line(name, keys.Keyring(StateDirectory(site.state_dir), name).identity().public))


def _runs_of(file: Path) -> list[Json] | None:
    """None if the coordinator cannot be asked."""
    with suppress(FedmillError):
        site = site_file.read(file)
        with closing(Connection(site.url, site.read_token(), site.ca, site.cert, 0)) as connection:
            keys = ("name", "project", "app", "state", "declined")
            return [{key: run.get(key) for key in keys} for run in connection.items(path("runs"), specs=True)]
    return None


def _status_parts(shown: Json) -> list[Any]:
    def since(row: Json, key: str = "at") -> str | None:
        return cells.relative(datetime.fromisoformat(row[key])) if row.get(key) else None

    def columns(*keys: str) -> list[Column]:
        return [Column(key, itemgetter(key), prose=key in ("details", "declined")) for key in keys]

    running = shown["running"]
    trouble = shown.get("problem") and f"{shown['problem']} (first {since(shown, 'problem_since')})"
    head = {
        "agent": f"running as process {shown['pid']}, started {since(shown, 'started_at')}"
        if running
        else "stopped",
        "site": shown.get("site"),
        "coordinator": shown.get("url"),
        "connection": ("connected" if shown["connected"] else trouble or "connecting") if running else None,
        "not in force": "; ".join(shown["settings_problems"]) if running else None,
    }
    task = columns("run", "app", "kind", "round")
    ended = [*task, Column("ended", since), *columns("outcome", "details")]
    live = [run for run in shown["runs"] or () if run["state"] not in ("finished", "cancelled")]
    return [
        facts(head),
        *section("At work", Table([*task, Column("begun", since)], shown["working"])),
        *section("Last tasks", Table(ended, shown["recent"])),
        *section("Runs", Table(columns("name", "project", "app", "state", "declined"), live)),
    ]


def _audit_line(entry: Json) -> str:
    step = f"round {entry['round']}" if entry.get("round") else entry.get("model")
    parts: list[Any] = [
        entry.get("examples") is not None and cells.count(entry["examples"], "example"),
        entry.get("tensors") and f"tensors {cells.compact(entry['tensors'])}",
        entry.get("metrics") and f"metrics {cells.compact(entry['metrics'])}",
        entry.get("extras") and f"extras {cells.compact(entry['extras'])}",
        entry.get("metadata") and cells.compact(entry["metadata"]),
        entry.get("share") and "shared with the other sites",
        entry.get("message") and repr(entry["message"]),
        entry.get("declined") and f"under {entry['declined'].get('key') or 'the word of the app'}",
        entry.get("withheld") and f"withheld {cells.compact(entry['withheld'])}",
        entry.get("bytes") and f"{cells.size(entry['bytes'])}, sha256 {entry['sha256'][:12]}",
    ]
    when = cells.clock(datetime.fromisoformat(entry["time"]))
    head = "  ".join(filter(None, [when, entry.get("run"), step, entry["kind"]]))
    return cells.printable(f"{head}: {'; '.join(filter(None, parts))}")

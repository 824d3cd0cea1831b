import re
import subprocess
import sys
from functools import partial
from importlib.metadata import version
from pathlib import Path

import pytest
import typer
from rich.console import Console

from fedmill.cli import cells, session
from fedmill.cli.commands import app
from fedmill.cli.exits import Code
from fedmill.cli.tables import Column, Table, figure_columns
from fedmill_client import Client
from tests.support.processes import free_port

MANUAL = Path(__file__).parents[2] / "docs" / "cli.md"


def rendered(table, width):
    console = Console(width=width, color_system=None)
    with console.capture() as capture:
        console.print(table, crop=False)
    return capture.get().splitlines()


def commands(group, prefix="fedmill"):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, f"{prefix} {name}")
        else:
            yield f"{prefix} {name}", command


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("\x1b]0;title\x07\x1b[2J", r"\x1b]0;title\x07\x1b[2J"),
        ("one\r\ntwo\x9b1m", r"one\r\ntwo\x9b1m"),
        ("\u202eliaf", r"\u202eliaf"),
        ("[red]blåbær[/] :smile:", "[red]blåbær[/] :smile:"),
    ],
)
def test_text_reaches_the_terminal_as_text(text, shown):
    table = Table([Column(text, lambda row: row)], [text, {text: [text]}])

    assert rendered(table, 200) == [shown, shown, f"{{{shown}: [{shown}]}}"]


def test_an_error_reaches_the_terminal_as_text(cli):
    assert cli("runs create '\x1b[2J.yaml'", code=1).stderr.startswith(r"error: cannot read \x1b[2J.yaml")


def test_a_narrow_terminal_loses_spare_columns_and_says_so_but_no_name_is_cut():
    rows = [{"name": "n" * 30, "metrics": {"accuracy": 0.5, "loss": 1e-5}}]
    table = Table(
        [Column("NAME", lambda row: row["name"]), *figure_columns(rows, lambda row: row["metrics"])], rows
    )

    assert rendered(table, 80)[1].split() == ["n" * 30, "0.5000", "1.000e-05"]
    assert rendered(table, 45)[1:] == ["n" * 30 + "    0.5000", "No room for loss; --json has everything."]
    assert rendered(table, 20)[1] == "n" * 30


def test_a_long_list_is_cut_short_with_its_count():
    assert cells.compact(list(range(1012))).endswith("10, 11, and 1,000 more]")


def test_an_unreachable_coordinator_has_its_own_exit_code(cli, monkeypatch):
    monkeypatch.setattr(session, "Client", partial(Client, patience=0))

    assert "cannot reach" in cli(f"runs list --url http://127.0.0.1:{free_port()}", code=6).stderr
    assert "must begin with http" in cli("runs list --url coordinator", code=1).stderr


def test_the_version_is_printed(cli):
    assert cli("--version").stdout == f"fedmill {version('fedmill')}\n"


def test_an_operators_command_imports_nothing_of_the_server_and_prints_in_any_locale(
    cli, finished, monkeypatch
):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    arguments = [sys.executable, "-X", "importtime", "-m", "fedmill", "models", "show", finished.name, "v1"]

    result = subprocess.run(arguments, capture_output=True, text=True, check=True)

    imported = set(re.findall(r"\| +(\w+)", result.stderr))
    assert "httpx" in imported
    heavy = ("celery", "fastapi", "numba", "sqlalchemy", "tensorboard", "torch")
    assert [name for name in heavy if name in imported] == []
    assert "Contributors" in result.stdout


def test_the_manual_has_every_command_option_and_exit_code():
    manual = MANUAL.read_text()

    for name, command in commands(typer.main.get_command(app)):
        assert name in manual
        options = {option for parameter in command.params for option in parameter.opts if option[:2] == "--"}
        assert "--token" not in options
        if "--json" in options:
            assert [option for option in options if option not in manual] == []
    assert {int(code) for code in re.findall(r"(?m)^\| (\d+) \|", manual)} == {0, 2, 130, *Code}

"""Changing a run while it lasts."""

from typing import Annotated, Any

import typer

from fedmill.cli import cells
from fedmill.cli.parameters import RunName, duration, site_names
from fedmill.cli.session import Session, connected
from fedmill.cli.tables import facts
from fedmill_client.files.spec_file import read_value
from fedmill_client.operator.context import changed_config
from fedmill_client.wire import values

_OPTIONAL = ("updates_per_round", "min_updates", "deadline", "grace")


@connected
def change(
    session: Session,
    name: RunName,
    rounds: Annotated[int | None, typer.Option(metavar="N", help="How many rounds to complete.")] = None,
    updates_per_round: Annotated[
        int | None, typer.Option(metavar="N", help="Updates that close a round.")
    ] = None,
    min_updates: Annotated[
        int | None, typer.Option(metavar="N", help="Enough after a deadline or grace.")
    ] = None,
    deadline: Annotated[float | None, duration("From a round's first request for a task.")] = None,
    grace: Annotated[float | None, duration("From a round's reaching min_updates.")] = None,
    config: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="Set a key of config, and keep the others.")
    ] = None,
    unset: Annotated[
        list[str] | None, typer.Option(metavar="KEY", help=f"Remove config.KEY, {', '.join(_OPTIONAL)}.")
    ] = None,
    sites: Annotated[
        list[str] | None,
        typer.Option(metavar="A,B", help="All of its sites. One that is left out is out at once."),
    ] = None,
    now: Annotated[
        bool, typer.Option("--now", help="A lowered quorum holds for the open round too.")
    ] = False,
) -> None:
    """Change a run's settings, from the next round on."""
    given = zip(
        ("rounds", *_OPTIONAL), (rounds, updates_per_round, min_updates, deadline, grace), strict=True
    )
    changes: dict[str, Any] = {key: value for key, value in given if value is not None}
    if sites:
        changes["sites"] = site_names(sites)
    removed = []
    for key in unset or ():
        if key.startswith("config."):
            removed.append(key.removeprefix("config."))
        elif (setting := key.replace("-", "_")) not in _OPTIONAL:
            raise typer.BadParameter(f"--unset takes config.KEY, {', '.join(_OPTIONAL)}; not {key!r}")
        elif changes.setdefault(setting, None) is not None:
            raise typer.BadParameter(f"{key} is both set and unset")
    if not (changes or config or removed or now):
        raise typer.BadParameter("say what to change, such as --rounds 40")
    run = session.client.runs.get(name)
    if config or removed:
        changes["config"] = changed_config(run, _config_keys(config or []), removed)
    run.change(now=now, **changes)
    shown = {key: cells.compact(run.spec[key]) for key in changes}
    session.show(run, f"From {'now' if now else 'its next round'} on, run {run.name} has:", facts(shown))
    if now or sites:
        session.hint(run.waiting_for or f"It is {run.state}.")


def _config_keys(pairs: list[str]) -> dict[str, Any]:
    keys = {}
    for pair in pairs:
        key, equals, text = pair.partition("=")
        if not (key.strip() and equals):
            raise typer.BadParameter(f"--config takes KEY=VALUE, such as lr=0.01; not {pair!r}")
        keys[key.strip()] = values.mark_encoded(read_value(text, f"--config {key}"))
    return keys

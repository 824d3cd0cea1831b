"""Every command, in the order of ``fedmill --help``."""

from importlib.metadata import version
from typing import Annotated

import typer

from fedmill.cli import (
    access,
    agent,
    aggregate,
    doctor,
    events,
    metrics,
    models,
    platform,
    privacy,
    projects,
    result,
    rounds,
    runs,
    watch,
)
from fedmill.cli.exits import Commands

app = typer.Typer(
    name="fedmill",
    cls=Commands,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"]},
)
for command in (
    platform.demo,
    platform.serve,
    platform.worker,
    platform.migrate,
    doctor.doctor,
    aggregate.aggregate,
):
    app.command(rich_help_panel="Run the platform")(command)
access.sites.command("privacy")(privacy.ledger)
app.add_typer(agent.agent, name="agent", rich_help_panel="Take part as a site")
for name, group in {
    "sites": access.sites,
    "projects": projects.projects,
    "tokens": access.tokens,
    "runs": runs.runs,
    "rounds": rounds.rounds,
    "models": models.models,
}.items():
    app.add_typer(group, name=name, rich_help_panel="Manage")
for command in (
    watch.watch,
    events.events,
    metrics.metrics,
    result.result,
    models.matrix,
    privacy.privacy,
    rounds.verify,
    access.workers,
):
    app.command(rich_help_panel="Follow and check")(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"fedmill {version('fedmill')}")
        raise typer.Exit


@app.callback()
def _root(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the release.")
    ] = False,
) -> None:
    """Train one model across sites that cannot share their data."""

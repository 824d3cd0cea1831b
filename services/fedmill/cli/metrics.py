"""Exporting a run's round records."""

import json
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from fedmill.cli import cells
from fedmill.cli.parameters import RunName
from fedmill.cli.session import Session, connected
from fedmill.cli.tensorboard_export import export_to_tensorboard


class Format(StrEnum):
    JSONL = "jsonl"
    CSV = "csv"
    MINDSPORE = "mindspore"


@connected
def metrics(
    session: Session,
    run: RunName,
    format: Annotated[Format | None, typer.Option(case_sensitive=False, show_default="jsonl")] = None,
    tensorboard: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write TensorBoard events under DIR/RUN instead.")
    ] = None,
) -> None:
    """Export one record for each round that has ended."""
    if format and tensorboard:
        raise typer.BadParameter("give --format or --tensorboard, not both")
    if format == Format.CSV and session.as_json:
        raise typer.BadParameter("give --json or --format csv, not both")
    found = session.client.runs.get(run)
    if tensorboard:
        file, scalars = export_to_tensorboard(found, tensorboard)
        session.show(
            {"file": str(file), "scalars": scalars}, f"Wrote {cells.count(scalars, 'scalar')} to {file}."
        )
        session.hint(f"See them with `tensorboard --logdir {tensorboard}`.")
        return
    text = found.metrics((format or Format.JSONL).value)
    if session.as_json:
        session.show([json.loads(line) for line in text.split("\n") if line])
    else:
        print_export(text)


def print_export(text: str) -> None:
    """A file or a pipe gets the coordinator's own bytes."""
    if sys.stdout.isatty():
        for line in text.splitlines():
            typer.echo(cells.printable(line))
    else:
        typer.echo(text.encode(), nl=False)

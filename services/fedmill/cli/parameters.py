"""Arguments and options that several commands share."""

import re
import sys
from typing import Annotated, Any

import typer

from fedmill_client.wire import durations

WEIGHTS_HELP = "A Hugging Face folder, or a .safetensors, .pt, .pth, .bin, .ckpt or .npz file."

RunName = Annotated[str, typer.Argument(metavar="RUN", help="The run's name.")]
ModelName = Annotated[str, typer.Argument(metavar="MODEL", help="A version, such as v3, or an alias.")]
RoundNumber = Annotated[int, typer.Argument(metavar="ROUND", help="The round's number.")]
OfProject = Annotated[str | None, typer.Option("--project", metavar="NAME", help="Only this project's.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]


def duration(help: str) -> Any:
    return typer.Option(parser=_seconds, metavar="TIME", help=f"{help} Seconds, or such as 10m, 2h or 90d.")


def _seconds(text: str) -> float:
    try:
        return durations.seconds(text)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


Timeout = Annotated[float | None, duration("Stop waiting after this long.")]


def confirm(question: str, yes: bool) -> None:
    """Asks a person before what cannot be undone. A script is not asked."""
    if not yes and sys.stdin.isatty():
        typer.confirm(question, abort=True, err=True)


def site_names(options: list[str] | None) -> list[str]:
    return [name for option in options or () for name in re.split(r"[\s,;]+", option) if name]

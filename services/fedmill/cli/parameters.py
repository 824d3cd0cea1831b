"""Arguments and options that several commands share."""

import re
import sys
from typing import Annotated, Any

import typer

_SECONDS = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}

RunName = Annotated[str, typer.Argument(metavar="RUN", help="The run's name.")]
ModelName = Annotated[str, typer.Argument(metavar="MODEL", help="A version, such as v3, or an alias.")]
RoundNumber = Annotated[int, typer.Argument(metavar="ROUND", help="The round's number.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]


def duration(help: str) -> Any:
    return typer.Option(parser=_seconds, metavar="TIME", help=f"{help} Seconds, or such as 10m, 2h or 90d.")


def _seconds(text: str) -> float:
    match = re.fullmatch(r"(\d+(?:\.\d+)?) *([a-z]*)", text.strip().lower())
    if not match or match[2] not in _SECONDS:
        raise typer.BadParameter(f"{text!r} is not a length of time such as 45, 45s, 10m, 2h or 90d")
    return float(match[1]) * _SECONDS[match[2]]


Timeout = Annotated[float | None, duration("Stop waiting after this long.")]


def confirm(question: str, yes: bool) -> None:
    """Asks a person before what cannot be undone. A script is not asked."""
    if not yes and sys.stdin.isatty():
        typer.confirm(question, abort=True, err=True)

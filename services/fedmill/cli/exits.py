"""Turns errors into one line on standard error and an exit code."""

import os
import sys
from enum import IntEnum
from typing import Any

import typer
from typer.core import TyperGroup

from fedmill.cli.cells import printable
from fedmill_client import errors


class Code(IntEnum):
    """2 is a mistake in the arguments, and 130 is Ctrl-C; typer gives both."""

    INVALID = 1
    DENIED = 3
    NOT_FOUND = 4
    CONFLICT = 5
    UNAVAILABLE = 6
    BAD_OUTCOME = 7
    TIMED_OUT = 8
    BROKEN_PIPE = 141


class BadOutcome(errors.FedmillError):
    """The command did its part, but what it waited for turned out badly."""


_CODES: dict[type[Exception] | tuple[type[Exception], ...], Code] = {
    (errors.Unauthenticated, errors.Forbidden): Code.DENIED,
    (errors.NotFound, errors.Pruned): Code.NOT_FOUND,
    errors.Conflict: Code.CONFLICT,
    errors.Transient: Code.UNAVAILABLE,
    BadOutcome: Code.BAD_OUTCOME,
    TimeoutError: Code.TIMED_OUT,
}


class Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        try:
            result = super().invoke(ctx)
            sys.stdout.flush()
        except BrokenPipeError:
            # Python flushes once more as it exits, and would complain of that too.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            raise typer.Exit(Code.BROKEN_PIPE) from None
        except (errors.FedmillError, OSError) as error:
            print(f"error: {printable(_cause(error))}", file=sys.stderr)
            code = next((code for kind, code in _CODES.items() if isinstance(error, kind)), Code.INVALID)
            raise typer.Exit(code) from None
        return result


def _cause(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error)

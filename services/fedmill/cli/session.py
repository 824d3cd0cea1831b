"""The client, connection options and output that all operator commands share."""

import functools
import inspect
import json
import logging
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console, RenderableType

from fedmill.cli import cells
from fedmill_client import Client
from fedmill_client.client import DEFAULT_URL
from fedmill_client.errors import Unauthenticated
from fedmill_client.transport.connection import log

PIPE_WIDTH = 100_000
_PANEL = "Connection and output"


class Terminal(Console):
    def __init__(self, *, stderr: bool = False) -> None:
        super().__init__(stderr=stderr, markup=False, emoji=False, highlight=False)
        if not self.is_terminal:
            self.width = PIPE_WIDTH

    def on_broken_pipe(self) -> None:
        raise BrokenPipeError


@dataclass(frozen=True)
class Session:
    client: Client
    as_json: bool
    out: Console
    err: Console

    def show(self, document: Any, *parts: RenderableType) -> None:
        """Prints the document under ``--json``, and otherwise the parts."""
        if self.as_json:
            typer.echo(json.dumps(document, indent=2, default=dict))
            return
        for part in parts:
            self.out.print(cells.cell(part) if isinstance(part, str) else part, crop=False)

    def stream(self, document: Any, line: RenderableType) -> None:
        """Like ``show``, for one item of many: each is a line."""
        if self.as_json:
            typer.echo(json.dumps(document, default=dict))
        else:
            self.out.print(line, soft_wrap=True)

    def hint(self, text: str) -> None:
        """For the person at the terminal. It is no part of the output."""
        if not self.as_json:
            self.err.print(cells.cell(text, "dim"))

    def warn(self, text: str) -> None:
        self.err.print(cells.cell(f"warning: {text}", "yellow"), soft_wrap=True)


class _Warnings(logging.Handler):
    """Shows what the SDK warns of."""

    def __init__(self, session: Session) -> None:
        super().__init__(logging.WARNING)
        self._session = session

    def emit(self, record: logging.LogRecord) -> None:
        self._session.warn(record.getMessage())


def _shared_options(
    *,
    url: Annotated[
        str | None,
        typer.Option(
            "--url",
            envvar="FEDMILL_URL",
            metavar="URL",
            help="The coordinator.",
            show_default=DEFAULT_URL,
            rich_help_panel=_PANEL,
        ),
    ] = None,
    token_file: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Read the token from here, not FEDMILL_TOKEN.", rich_help_panel=_PANEL
        ),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.", rich_help_panel=_PANEL)] = False,
) -> None: ...


def connected(function: Callable[..., None]) -> Callable[..., None]:
    """Makes a command of a function whose first parameter is a ``Session``, with the shared options added."""

    @functools.wraps(function)
    def command(*, url: str | None, token_file: Path | None, as_json: bool, **arguments: Any) -> None:
        url = url or DEFAULT_URL
        token = None if token_file else os.environ.get("FEDMILL_TOKEN", "").strip()
        if not token:
            token_file = token_file or _local_admin_token(url)
            token = token_file.read_text("utf-8-sig", "replace").strip()
            if not token:
                raise Unauthenticated(f"{token_file} holds no token")
        with Client(url, token) as client:
            session = Session(client, as_json, Terminal(), Terminal(stderr=True))
            log.addHandler(warnings := _Warnings(session))
            try:
                function(session, **arguments)
            except Unauthenticated as error:
                raise Unauthenticated(f"{error} (it came from {token_file or 'FEDMILL_TOKEN'})") from None
            finally:
                log.removeHandler(warnings)

    _, *own = inspect.signature(function).parameters.values()
    parameters = [*own, *inspect.signature(_shared_options).parameters.values()]
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return command


def _local_admin_token(url: str) -> Path:
    """The file that ``fedmill serve`` made here. Its token goes nowhere but to ``serve``'s default address."""
    file = Path(os.environ.get("FEDMILL_DATA_DIR") or "fedmill-data", "admin-token")
    is_default = url.rstrip("/") == DEFAULT_URL
    if is_default and file.exists():
        return file
    if file.exists():
        where = f"if {url} is the coordinator that keeps its data here, pass --token-file {file}"
    else:
        where = f"`fedmill serve` writes admin-token into its data directory, but {file} does not exist"
    raise Unauthenticated(f"there is no token: set FEDMILL_TOKEN or pass --token-file; {where}")

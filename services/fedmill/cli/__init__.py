"""The ``fedmill`` command. It imports the server only when a command needs it."""

import sys

import typer

from fedmill.cli import platform
from fedmill_client.errors import FedmillError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for command in (platform.serve, platform.worker, platform.migrate, platform.demo):
    app.command()(command)


def main() -> None:
    try:
        app()
    except FedmillError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(1)

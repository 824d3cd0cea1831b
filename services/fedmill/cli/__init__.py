"""The ``fedmill`` command. It imports the server only when a command needs it."""

import io
import sys
from typing import Any


def main() -> None:
    try:
        # Here, so that Ctrl-C during the imports is as quiet as at any later moment.
        from fedmill.cli.commands import app
    except KeyboardInterrupt:
        sys.exit(130)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    app(prog_name="fedmill")


def __getattr__(name: str) -> Any:
    if name == "app":
        from fedmill.cli.commands import app

        return app
    raise AttributeError(f"module 'fedmill.cli' has no attribute {name!r}")

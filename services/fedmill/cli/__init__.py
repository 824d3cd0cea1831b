"""The ``fedmill`` command. It imports the server only when a command needs it."""

import io
import sys


def main() -> None:
    try:
        # Here, so that Ctrl-C during the imports is as quiet as at any later moment.
        from fedmill.cli.commands import app
    except KeyboardInterrupt:
        sys.exit(130)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    app(prog_name="fedmill")

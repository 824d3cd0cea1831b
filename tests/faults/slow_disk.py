"""Holds up a server's reads of its blobs for as long as a file exists."""

import time
from pathlib import Path

from tests.support.processes import at_start


def install(directory, hold):
    """The environment for the server."""
    return at_start(directory, patch, str(hold))


def patch(hold):
    from fedmill.storage.local import LocalStore

    stream = LocalStore.stream

    def held_up(*arguments):
        while Path(hold).exists():
            time.sleep(0.01)
        yield from stream(*arguments)

    LocalStore.stream = held_up

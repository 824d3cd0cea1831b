"""Turns a missing server dependency into an error that names the extra to install."""

from collections.abc import Iterator
from contextlib import contextmanager

from fedmill_client.errors import Invalid


@contextmanager
def server_extra(what: str) -> Iterator[None]:
    """Wraps the imports of server code."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise Invalid(
            f"{what} needs {error.name}, which comes with the extra `server`: install fedmill[server]"
        ) from error

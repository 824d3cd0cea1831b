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
        if error.name == "torch":
            remedy = "`server`: install fedmill[server]"
        else:
            remedy = "`server-cpu`: install fedmill[server-cpu], or fedmill[server] to have torch too"
        raise Invalid(f"{what} needs {error.name}, which comes with the extra {remedy}") from error

"""The topics of the signals that transactions send."""

JOBS = "jobs"
"""A job can be claimed."""
RUNS = "runs"
"""A site that waits on all of its runs may have one more to ask."""


def tasks_of(run: str) -> str:
    """A site that waits on this run may now get a task, or be told that the run is over."""
    return f"run:{run}"


def phases_of(site: str) -> str:
    """A secure round that holds this site's offer has gone on to another phase, or has ended."""
    return f"phases:{site}"


def token(name: str) -> str:
    """This token has stopped working."""
    return f"token:{name}"

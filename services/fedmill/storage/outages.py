"""Which of its dependencies a process cannot use just now."""

from enum import StrEnum

from fedmill.logs import Throttle, log
from fedmill_client.errors import Transient, Unavailable


class Dependency(StrEnum):
    DATABASE = "database"
    BLOBS = "blob store"
    BROKER = "broker"


class BlobsUnavailable(Unavailable):
    """The blob store cannot be reached, or refuses."""


def cause_of(error: BaseException) -> str:
    """What the library underneath said. It may name hosts and users, so it is for the log and never for a caller."""
    cause = error.__cause__ or error
    text = str(getattr(cause, "orig", None) or cause).partition("Debug source:")[0]
    return " ".join(text.split())[:1000] or type(cause).__name__


class Outages:
    def __init__(self) -> None:
        self._errors: dict[Dependency, Transient] = {}
        self._lines = Throttle(burst=3, every=10)

    def get(self, dependency: Dependency) -> Transient | None:
        return self._errors.get(dependency)

    def note(self, dependency: Dependency, error: Transient) -> None:
        self._errors[dependency] = type(error)(error.detail)  # Without the frames that it came through.
        if (skipped := self._lines.admit(dependency)) is not None:
            log.warning("dependency.down", dependency=dependency, cause=cause_of(error), **skipped)

    def clear(self, dependency: Dependency) -> None:
        if self._errors.pop(dependency, None) and self._lines.admit((dependency, "up")) is not None:
            log.info("dependency.up", dependency=dependency)

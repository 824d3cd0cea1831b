"""Where a site stands with its task now, whatever went wrong before."""

from datetime import datetime, timedelta
from enum import StrEnum

from fedmill.federation.states import TaskState
from fedmill.storage.tables import Task, now

SILENT_AFTER = timedelta(minutes=5)
SILENT_AFTER_PROGRESS = timedelta(minutes=1)
"""A site that has reported progress is expected to go on doing so."""
_NOTED_EVERY = timedelta(seconds=10)


class Standing(StrEnum):
    WORKING = "working"
    SILENT = "silent"
    REJECTED = "rejected"
    FAILED = "failed"
    DECLINED = "declined"
    ANSWERED = "answered"
    UNANSWERED = "unanswered"


def of(task: Task) -> Standing:
    if task.state == TaskState.ANSWERED:
        return Standing.ANSWERED
    if task.failure and task.failure.get("as") == "declined":
        return Standing.DECLINED
    if task.failed_at:
        return Standing.FAILED
    if task.rejection and not task.recovered:
        return Standing.REJECTED
    if task.state == TaskState.OPEN:
        patience = SILENT_AFTER_PROGRESS if task.progress else SILENT_AFTER
        return Standing.SILENT if heard_at(task) < now() - patience else Standing.WORKING
    # It tried again and did not finish, so what stopped it before is all that is known.
    if task.failure:
        return Standing.FAILED
    return Standing.REJECTED if task.rejection else Standing.UNANSWERED


def heard_at(task: Task) -> datetime:
    return task.heard_at or task.created_at


def note_work(task: Task) -> None:
    """The site is at work on the task, so a failure or a rejection is behind it."""
    task.heard_at, task.failed_at, task.recovered = now(), None, True


def note_taken_again(task: Task) -> None:
    """The site begins anew. One that merely keeps asking causes no write each time."""
    if of(task) != Standing.WORKING or heard_at(task) < now() - _NOTED_EVERY:
        note_work(task)
        task.progress = None


def note_setback(task: Task, *, failed: bool) -> None:
    """The site has failed the task, or its answer was rejected."""
    task.heard_at, task.recovered = now(), False
    if task.state == TaskState.OPEN:
        task.failed_at = now() if failed else None

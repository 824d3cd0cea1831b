"""Which runs the agent is busy with, and how their last tasks ended."""

import threading
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime

from fedmill_client.agent.job import Ending
from fedmill_client.records import Json
from fedmill_client.site.intake import POLL_SECONDS
from fedmill_client.site.task import Task

REST_SECONDS = 30.0
"""For a run whose failure the coordinator could not be told of. It would offer the task again at once."""
RUNS_REMEMBERED = 50


@dataclass
class _Work:
    shown: Json
    began: float = field(default_factory=time.monotonic)
    has_slot: bool = True


class Board:
    """A run has at most one task at work, and ``slots`` tasks run at a time."""

    def __init__(self, slots: int) -> None:
        self._slots = slots
        self._work: dict[str, _Work] = {}
        self._resting: dict[str, float] = {}
        self._endings: dict[str, Json] = {}
        self._is_closed = False
        self._changed = threading.Condition()

    def resize(self, slots: int) -> None:
        with self._changed:
            self._slots = slots
            self._changed.notify_all()

    def await_slot(self) -> bool:
        """False once the board is closed."""
        with self._changed:
            self._changed.wait_for(lambda: self._has_room() or self._is_closed)
            return not self._is_closed

    def next_request(self) -> tuple[list[str], float]:
        """The runs to leave out of a request for work, and how long it may wait.

        A run that is left out cannot be served until the request ends, so that waits only a share of the
        time that the run's task has taken.
        """
        with self._changed:
            now = time.monotonic()
            self._resting = {run: until for run, until in self._resting.items() if until > now}
            waits = [min(max((now - work.began) / 4, 0.1), 5) for work in self._work.values()]
            waits += [until - now for until in self._resting.values()]
            return [*self._work, *self._resting], min([POLL_SECONDS, *waits])

    def begin(self, task: Task) -> bool:
        """False if there is no room for it. It stays the site's task, and is offered again."""
        with self._changed:
            if self._is_closed or task.run in self._work or not self._has_room():
                return False
            shown = {key: task[key] for key in ("run", "kind", "round", "model")}
            self._work[task.run] = _Work(
                {**shown, "task": task.id, "app": task.spec.get("app"), "at": timestamp()}
            )
            return True

    def free_slot(self, task: Task) -> None:
        with self._changed:
            self._work[task.run].has_slot = False
            self._changed.notify_all()

    def end(self, task: Task, ending: Ending) -> None:
        with self._changed:
            shown = self._work.pop(task.run).shown
            self._endings.pop(task.run, None)
            self._endings[task.run] = shown | {
                "at": timestamp(),
                "outcome": ending.outcome,
                "details": ending.details,
            }
            if len(self._endings) > RUNS_REMEMBERED:
                del self._endings[next(iter(self._endings))]
            if not ending.is_known:
                self._resting[task.run] = time.monotonic() + REST_SECONDS
            self._changed.notify_all()

    def close(self) -> None:
        """Begins no more tasks, and waits for those at work."""
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()
            self._changed.wait_for(lambda: not self._work)

    def show(self) -> Json:
        with self._changed:
            return {
                "working": [work.shown for work in self._work.values()],
                "recent": [*self._endings.values()],
            }

    def _has_room(self) -> bool:
        return sum(work.has_slot for work in self._work.values()) < self._slots


def timestamp() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")

"""The states of runs and rounds, and which may follow which."""

from enum import StrEnum


class RunState(StrEnum):
    CREATED = "created"
    RUNNING = "running"
    PAUSED = "paused"
    FINISHED = "finished"
    CANCELLED = "cancelled"


class RoundState(StrEnum):
    OPEN = "open"
    AGGREGATING = "aggregating"
    COMPLETED = "completed"
    FAILED = "failed"


class TaskState(StrEnum):
    OPEN = "open"
    ANSWERED = "answered"
    CLOSED = "closed"


class TaskKind(StrEnum):
    TRAIN = "train"
    EVALUATE = "evaluate"
    ANALYSE = "analyse"

    @property
    def answer(self) -> str:
        """What a site answers this kind of task with."""
        return "report" if self is TaskKind.EVALUATE else "update"


LAPSED = "lapsed"
"""The ``phase`` of an offer whose site left the run before the offers closed. It is in no list or count."""

COMMANDS: dict[str, tuple[set[RunState], RunState]] = {
    "start": ({RunState.CREATED}, RunState.RUNNING),
    "pause": ({RunState.RUNNING}, RunState.PAUSED),
    "resume": ({RunState.PAUSED}, RunState.RUNNING),
    "cancel": ({RunState.CREATED, RunState.RUNNING, RunState.PAUSED}, RunState.CANCELLED),
}
"""Each command's starting states and its result. In that result already, the command does nothing."""

"""All that a ``Task`` needs of the world. The outlet provides it, or a pipe to the process that has the outlet."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Protocol

from fedmill_client.data.table import Table
from fedmill_client.records import TaskFields
from fedmill_client.site.kept import Kept
from fedmill_client.site.outgoing import Outgoing, Update
from fedmill_client.site.receipt import Receipt


class TaskBackend(Protocol):
    @property
    def never_send(self) -> Sequence[str]: ...

    def model(self, task: Mapping[str, Any]) -> AbstractContextManager[Path]:
        """The file of the task's model."""

    def kept(self, task: Mapping[str, Any]) -> Kept | None:
        """The site's own state for that model."""

    def update(self, task: TaskFields, update: Update, kept: Kept | None) -> Receipt: ...

    def analyse(self, task: TaskFields, table: Table) -> Receipt: ...

    def report(self, task: TaskFields, outgoing: Outgoing) -> Receipt: ...

    def failure(self, task: TaskFields, reason: str, field: str | None) -> None: ...

    def progress(self, task: TaskFields, fraction: float | None, message: str | None) -> bool:
        """Tries once, and returns whether the task's answer is still wanted."""

    def decline(self, task: TaskFields, reason: str) -> None: ...

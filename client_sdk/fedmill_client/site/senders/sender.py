"""How an update that the policy has passed gets to the coordinator."""

from abc import ABC, abstractmethod
from typing import ClassVar

from fedmill_client.records import TaskFields
from fedmill_client.site.gate import Gate
from fedmill_client.site.outgoing import Update
from fedmill_client.site.receipt import Receipt
from fedmill_client.site.state import StateDirectory


class Sender(ABC):
    """The site's half of a round protocol. A client has one of each, and each sends through the gate."""

    journal: ClassVar[str | None] = None
    """Its folder in the state directory, if it has work that outlasts a process."""

    def __init__(self, gate: Gate) -> None:
        self.gate = gate

    @abstractmethod
    def takes(self, task: TaskFields) -> bool: ...

    def is_new(self, task: TaskFields) -> bool:
        """False for a task that it has answered already, which the site's code must not work on again."""
        return True

    @abstractmethod
    def send(self, task: TaskFields, update: Update) -> Receipt:
        """Raises what the coordinator does. One that goes on in the background returns a ``PendingReceipt``."""

    def resume(self, state: StateDirectory, site: str, run: str | None) -> None:  # noqa: B027
        """Takes up what its journal holds of that run, or of all. Called whenever the site asks for work."""

    @property
    def busy(self) -> bool:
        """Whether it has work in the background."""
        return False

    def close(self, wait: bool) -> None:  # noqa: B027
        """Finishes that work, or without ``wait`` leaves it in the journal."""

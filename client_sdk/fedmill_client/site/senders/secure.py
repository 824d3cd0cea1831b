"""Sends an update masked, so that the coordinator learns only the round's sum."""

import threading
from typing import TYPE_CHECKING

from fedmill_client.records import TaskFields
from fedmill_client.site.gate import Gate
from fedmill_client.site.outgoing import Update
from fedmill_client.site.receipt import Receipt
from fedmill_client.site.senders.sender import Sender
from fedmill_client.site.state import StateDirectory

if TYPE_CHECKING:
    from fedmill_client.site.secure.rounds import Rounds


class SecureSender(Sender):
    """Imports the cryptography only for a site that meets a secure run."""

    journal = "secure"

    def __init__(self, gate: Gate) -> None:
        super().__init__(gate)
        self._rounds: Rounds | None = None
        self._loading = threading.Lock()

    def takes(self, task: TaskFields) -> bool:
        return bool((task.get("spec") or {}).get("secure"))

    def is_new(self, task: TaskFields) -> bool:
        return task.get("secure_round") is None or self._loaded().is_new(task)

    def send(self, task: TaskFields, update: Update) -> Receipt:
        return self._loaded().enter(task, update)

    def resume(self, state: StateDirectory, site: str, run: str | None) -> None:
        self._loaded().resume(state, site, run)

    @property
    def busy(self) -> bool:
        return self._rounds is not None and self._rounds.busy

    def close(self, wait: bool) -> None:
        if self._rounds:
            self._rounds.close(wait)

    def _loaded(self) -> "Rounds":
        from fedmill_client.site.secure.rounds import Rounds

        with self._loading:
            self._rounds = self._rounds or Rounds(self.gate)
            return self._rounds

"""The one way out of a site: every tensor, figure and message that leaves passes through here."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from fedmill_client.errors import ContractViolation, Invalid, TensorMismatch
from fedmill_client.records import Json, TaskFields
from fedmill_client.site import compression
from fedmill_client.transport import uploads
from fedmill_client.transport.connection import BRIEF, ENDLESS, Connection, path
from fedmill_client.transport.downloads import Cache
from fedmill_client.wire import contract, tensors
from fedmill_client.wire.patterns import matches
from fedmill_client.wire.tensors import TensorFile


@dataclass(frozen=True)
class Answer:
    """What an update and a report both carry, in its JSON form."""

    examples: int
    metrics: Json
    extras: Json


@dataclass(frozen=True)
class Outlet:
    connection: Connection
    cache: Cache
    never_send: Sequence[str]

    def update(
        self, task: TaskFields, weights: Mapping[str, Any], answer: Answer, *, delta: bool, share: bool
    ) -> Any:
        """Returns the coordinator's receipt, as ``report`` does."""
        metadata = {key: json.dumps(value) for key, value in self._figures(task, answer).items() if value}
        sent = self._sendable(weights, [*task.frozen, *task.local])
        if task.compression and task.kind == "train":
            sent, delta = compression.compress(task, sent, delta, self.cache), True
        route, terms = (
            path("tasks", task.id, "update"),
            {"examples": answer.examples, "delta": delta, "share": share},
        )
        try:
            return uploads.upload(self.connection, route, TensorFile(sent, metadata), ENDLESS, **terms)
        except TensorMismatch as error:
            if self.never_send and self._withholds(task, error.tensor):
                hint = f"{error}; never_send withholds it, so the run must make it local"
                raise TensorMismatch(hint, tensor=error.tensor) from None
            raise

    def report(self, task: TaskFields, answer: Answer) -> Any:
        body = {"examples": answer.examples, **self._figures(task, answer)}
        return self.connection.call("PUT", path("tasks", task.id, "report"), body, patience=ENDLESS)

    def failure(self, task: TaskFields, reason: str, field: str | None) -> None:
        body = {"reason": reason[:2000] or "no reason given", "field": field and field[:200]}
        self.connection.call("PUT", path("tasks", task.id, "failure"), body, patience=ENDLESS)

    def progress(self, task: TaskFields, fraction: float | None, message: str | None) -> bool:
        """Tries once, and returns whether the task's answer is still wanted."""
        body = {"fraction": fraction, "message": message and message[:200]}
        response = self.connection.send("PUT", path("tasks", task.id, "progress"), json=body)
        return bool(self.connection.json(response)["wanted"])

    def initial_model(self, route: str, weights: Mapping[str, Any], local: Sequence[str]) -> Any:
        return uploads.upload(self.connection, route, TensorFile(self._sendable(weights, local)), BRIEF)

    def _sendable(self, weights: Mapping[str, Any], left_out: Sequence[str]) -> dict[str, Any]:
        if not isinstance(weights, Mapping):
            hint = "; pass net.state_dict()" if hasattr(weights, "state_dict") else ""
            raise Invalid(f"weights must map names to tensors, and not be a {type(weights).__name__}{hint}")
        patterns = [*left_out, *self.never_send]
        return {name: value for name, value in weights.items() if not matches(str(name), patterns)}

    def _withholds(self, task: TaskFields, tensor: str | None) -> bool:
        """Whether ``never_send`` covers this tensor of the model, or any if an older coordinator names none."""
        with self.cache.model_of(task) as file:
            needed = [name for name in tensors.load(file) if not matches(name, task.frozen)]
        return any(tensor in (name, None) and matches(name, self.never_send) for name in needed)

    def _figures(self, task: TaskFields, answer: Answer) -> Json:
        # Only what must not leave is stopped here. Other violations go to the coordinator, which counts them.
        found = contract.violations(task.contract, answer.metrics, answer.extras)
        if blocked := [violation.message for violation in found if violation.kind == "blocked"]:
            raise ContractViolation("; ".join(blocked) + "; nothing was sent")
        return {"metrics": answer.metrics, "extras": answer.extras}

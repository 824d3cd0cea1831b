"""The one way out of a site: every tensor, figure and message that leaves passes through here."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from fedmill_client.errors import ContractViolation, TensorMismatch
from fedmill_client.files.weight_files import Checkpoint, reading
from fedmill_client.records import Json, TaskFields
from fedmill_client.site import compression
from fedmill_client.site.modules import Module
from fedmill_client.site.selection import Selector, Tensors
from fedmill_client.transport import uploads
from fedmill_client.transport.connection import BRIEF, ENDLESS, Connection, path
from fedmill_client.transport.downloads import Cache
from fedmill_client.wire import contract, forms, tensors
from fedmill_client.wire.patterns import matches, unwrapped
from fedmill_client.wire.tensors import TensorFile


@dataclass(frozen=True)
class Answer:
    """What an update and a report both carry, in its JSON form."""

    examples: int
    metrics: Json
    extras: Json


class Outlet:
    def __init__(self, connection: Connection, cache: Cache, never_send: Sequence[str]) -> None:
        self.connection, self.cache, self.never_send = connection, cache, never_send
        self._selector = Selector(never_send)

    def update(
        self, task: TaskFields, weights: Tensors | Module, answer: Answer, *, delta: bool, share: bool
    ) -> Any:
        """Returns the coordinator's receipt, as ``report`` does."""
        metadata = {key: json.dumps(value) for key, value in self._figures(task, answer).items() if value}
        extras = [key for key, _ in forms.pairs(answer.extras) if isinstance(key, str)]
        sent = self._selector.update(task, weights, delta, partial(self._model, task), extras)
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

    def initial_model(
        self,
        run: str,
        run_id: int | None,
        checkpoint: Checkpoint,
        local: Sequence[str],
        frozen: Sequence[str],
    ) -> Any:
        file = TensorFile(self._selector.initial(run, checkpoint, local, frozen), checkpoint.marks)
        connection = self.connection.of_run(run_id)
        model = uploads.upload(connection, path("runs", run, "models", "initial"), file, BRIEF)
        for name, source in checkpoint.side_files.items():
            with reading(source):
                content = uploads.Bytes(source.read_bytes())
            uploads.upload(connection, path("runs", run, "files", name), content, BRIEF)
        return model

    def _model(self, task: TaskFields) -> Tensors:
        with self.cache.model_of(task) as file:
            return tensors.load(file)

    def _withholds(self, task: TaskFields, tensor: str | None) -> bool:
        """Whether ``never_send`` covers this tensor of the model, or any if an older coordinator names none."""
        needed = [name for name in self._model(task) if not matches(name, task.frozen)]
        return any(tensor in (name, None) and matches(name, self.never_send) for name in needed)

    def _figures(self, task: TaskFields, answer: Answer) -> Json:
        bare = [pattern for pattern in map(unwrapped, self.never_send) if pattern.strip("*")]
        extras = forms.without_keys(
            answer.extras, lambda name: matches(name, self.never_send) or matches(unwrapped(name), bare)
        )
        # Only what must not leave is stopped here. Other violations go to the coordinator, which counts them.
        found = contract.violations(task.contract, answer.metrics, extras)
        if blocked := [violation.message for violation in found if violation.kind == "blocked"]:
            raise ContractViolation("; ".join(blocked) + "; nothing was sent")
        return {"metrics": answer.metrics, "extras": extras}

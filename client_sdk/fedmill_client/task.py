"""One site's piece of work."""

import json
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from fedmill_client import compression, uploads
from fedmill_client.connection import ENDLESS, log, path
from fedmill_client.context import Context
from fedmill_client.errors import (
    AlreadyAnswered,
    ContractViolation,
    DataError,
    FedmillError,
    Invalid,
    NotFound,
    Pruned,
    TensorMismatch,
    TooLate,
    Transient,
)
from fedmill_client.records import Record
from fedmill_client.wire import contract, tensors, values
from fedmill_client.wire.metrics import encode_metrics
from fedmill_client.wire.patterns import matches
from fedmill_client.wire.tensors import Framework, TensorFile

PROGRESS_SECONDS = 2


@dataclass(frozen=True)
class Receipt:
    """What became of an answer. ``accepted`` is false if it came too late, and ``reason`` then says why."""

    accepted: bool
    round: int | None = None
    reason: str | None = None


class Task(Record):
    """Has the fields of the API's task: ``id``, ``kind``, ``site``, ``round``, ``model``, ``deadline`` and so on."""

    def __init__(self, fields: Mapping[str, Any], context: Context) -> None:
        super().__init__(fields)
        self._context = context
        self._is_answered = False
        self._wanted, self._progress_due = True, 0.0

    def __repr__(self) -> str:
        return f"Task({self.kind} {self.model} of run {self.run}, at {self.site}, id={self.id})"

    @cached_property
    def config(self) -> dict[str, Any]:
        config: dict[str, Any] = values.decode(self["config"], self._context.types, "config")
        return config

    def weights(self, framework: Framework = "numpy") -> dict[str, Any]:
        """The model to start from. The tensors are mapped from the cache, and are yours to change."""
        with self._context.cache.model(
            self.run, self.site, self.model, self.model_sha256, self.model_size, ENDLESS
        ) as file:
            return tensors.load(file, framework)

    def data(self) -> Any:
        """This site's data, as the spec describes it. If it cannot be read, the operator is told first."""
        if self["data"] is None:
            raise Invalid(f"run {self.run!r} does not describe the sites' data; add `data` to its spec")
        try:
            return self._context.data.load(self["data"])
        except DataError as error:
            with suppress(FedmillError):
                self.fail(error.detail, error.field)
            raise

    def submit(
        self,
        weights: Mapping[str, Any],
        *,
        examples: int,
        metrics: Mapping[str, Any] | None = None,
        extras: Mapping[str, Any] | None = None,
        delta: bool = False,
        share: bool = False,
    ) -> Receipt:
        """Answers a train task, leaving out ``frozen``, ``local`` and ``never_send`` tensors.

        With ``delta``, the tensors are differences from the task's model. With ``share``, the other sites
        may score this local model in the cross-site matrix.
        """
        count, figures = _count(examples), self._figures(metrics, extras)
        sent = self._context.sendable(weights, [*self.frozen, *self.local])

        def upload() -> Any:
            metadata = {key: json.dumps(value) for key, value in figures.items() if value}
            compressed = self.compression is not None and self.kind == "train"
            file = TensorFile(self._compress(sent, delta) if compressed else sent, metadata)
            route = path("tasks", self.id, "update")
            terms = {"examples": count, "delta": delta or compressed, "share": share}
            return uploads.upload(self._context.connection, route, file, ENDLESS, **terms)

        try:
            return self._answer(upload)
        except TensorMismatch as error:
            withheld = [name for name in weights if name not in sent and repr(name) in error.detail]
            if withheld and matches(withheld[0], self._context.never_send):
                raise TensorMismatch(
                    f"{error}; never_send withholds it, so the run must make it local"
                ) from None
            raise

    def report(
        self,
        *,
        examples: int,
        metrics: Mapping[str, Any] | None = None,
        extras: Mapping[str, Any] | None = None,
    ) -> Receipt:
        """Answers an evaluate task."""
        body = {"examples": _count(examples), **self._figures(metrics, extras)}
        route = path("tasks", self.id, "report")
        return self._answer(lambda: self._context.connection.call("PUT", route, body, patience=ENDLESS))

    def fail(self, reason: str, field: str | None = None) -> None:
        """Tells the operator that this site cannot do the task. Put no value from your data in ``reason``."""
        body = {"reason": reason[:2000] or "no reason given", "field": field and field[:200]}
        self._context.connection.call("PUT", path("tasks", self.id, "failure"), body, patience=ENDLESS)

    def progress(self, fraction: float | None = None, message: str | None = None) -> bool:
        """Tells the operator that the site is still at work, and returns whether its answer is still wanted.

        Cheap enough for every batch: it asks at most every two seconds, and an outage is no error.
        """
        if self._wanted and time.monotonic() >= self._progress_due:
            share = None if fraction is None else min(max(float(fraction), 0.0), 1.0)
            body = {"fraction": share, "message": message and message[:200]}
            connection, started = self._context.connection, time.monotonic()
            with suppress(Transient):
                response = connection.send("PUT", path("tasks", self.id, "progress"), json=body)
                self._wanted = connection.json(response)["wanted"]
            # A coordinator that is slow to answer is asked less often, so that training goes on.
            self._progress_due = time.monotonic() + max(PROGRESS_SECONDS, 20 * (time.monotonic() - started))
        return self._wanted

    def _figures(self, metrics: Mapping[str, Any] | None, extras: Mapping[str, Any] | None) -> dict[str, Any]:
        if extras is not None and not isinstance(extras, Mapping):
            raise Invalid(f"extras must be a dict, not a {type(extras).__name__}")
        figures = {
            "metrics": encode_metrics(metrics),
            "extras": values.encode(dict(extras or {}), self._context.types, "extras"),
        }
        # Only what must not leave is stopped here. Other violations go to the coordinator, which counts them.
        found = contract.violations(self.contract, figures["metrics"], figures["extras"])
        if blocked := [violation.message for violation in found if violation.kind == "blocked"]:
            raise ContractViolation("; ".join(blocked) + "; nothing was sent")
        return figures

    def _compress(self, weights: Mapping[str, Any], is_delta: bool) -> dict[str, Any]:
        model = self.weights()
        with self._context.cache.locked(self.run, self.site) as folder:
            residuals = compression.Residuals(folder, self.last_accepted, self.id)
            return compression.compress(
                weights,
                model,
                form=self.compression,
                is_delta=is_delta,
                buffers=self.buffers,
                residuals=residuals,
            )

    def _answer(self, send: Callable[[], Any]) -> Receipt:
        try:
            receipt = Receipt(accepted=True, round=send()["round"])
        except AlreadyAnswered as error:
            if self._is_answered:
                raise
            # An answer that this site sent before it was restarted has counted after all.
            log.warning("site %s has answered before: %s", self.site, error)
            return Receipt(accepted=False, reason=error.detail)
        # A task is unknown once its run has been deleted, or restored from a backup that is older than it.
        except (TooLate, Pruned, NotFound) as error:
            log.warning("site %s was too late: %s", self.site, error)
            return Receipt(accepted=False, reason=error.detail)
        self._is_answered = True
        return receipt


def _count(examples: Any) -> int:
    """Python, NumPy and torch numbers that are whole. The coordinator refuses those below 1."""
    with suppress(TypeError, ValueError, OverflowError, RuntimeError):
        if not isinstance(examples, bool | str) and int(examples) == examples:
            return int(examples)
    raise Invalid(f"examples must be a positive integer, not {examples!r}")

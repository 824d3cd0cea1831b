"""A task, as a site's own code sees it."""

import logging
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from fedmill_client.data import SiteData
from fedmill_client.errors import (
    AlreadyAnswered,
    DataError,
    FedmillError,
    Invalid,
    NotFound,
    Pruned,
    TooLate,
    Transient,
)
from fedmill_client.records import TaskFields
from fedmill_client.site import modules
from fedmill_client.site.modules import Module
from fedmill_client.site.outlet import Answer, Outlet
from fedmill_client.transport.downloads import Cache
from fedmill_client.wire import tensors, values
from fedmill_client.wire.metrics import encode_metrics
from fedmill_client.wire.tensors import Framework
from fedmill_client.wire.values import ValueType

PROGRESS_SECONDS = 2

log = logging.getLogger("fedmill_client")


@dataclass(frozen=True)
class Receipt:
    """What became of an answer. ``accepted`` is false if it came too late, and ``reason`` then says why."""

    accepted: bool
    round: int | None = None
    reason: str | None = None


class Task(TaskFields):
    """One piece of work for one site: a model to train or to score."""

    def __init__(
        self,
        fields: Mapping[str, Any],
        outlet: Outlet,
        cache: Cache,
        data: SiteData,
        types: Sequence[ValueType],
    ) -> None:
        super().__init__(fields)
        self._outlet, self._cache, self._data, self._types = outlet, cache, data, types
        self._is_answered = False
        self._wanted, self._progress_due = True, 0.0

    def __repr__(self) -> str:
        return f"Task({self.kind} {self.model} of run {self.run}, at {self.site}, id={self.id})"

    @cached_property
    def config(self) -> dict[str, Any]:
        config: dict[str, Any] = values.decode(self["config"], self._types, "config")
        return config

    def weights(self, framework: Framework = "numpy") -> dict[str, Any]:
        """The model to start from. The tensors are mapped from the cache, and are yours to change."""
        with self._cache.model_of(self) as file:
            return tensors.load(file, framework)

    def load_into(self, net: Module) -> None:
        """Copies the model into a ``torch.nn.Module``, which keeps its devices, types, ties and ``local`` tensors.

        Any other tensor that is missing, extra or misshapen raises ``TensorMismatch``, and nothing is changed.
        """
        modules.load_into(net, self.weights("torch"), self.local, self._outlet.never_send)

    def data(self) -> Any:
        """This site's data, as the spec describes it. If it cannot be read, the operator is told first."""
        if self["data"] is None:
            raise Invalid(f"run {self.run!r} does not describe the sites' data; add `data` to its spec")
        try:
            return self._data.load(self["data"])
        except DataError as error:
            with suppress(FedmillError):
                self.fail(error.detail, error.field)
            raise

    def submit(
        self,
        weights: Mapping[str, Any] | Module,
        *,
        examples: int,
        metrics: Mapping[str, Any] | None = None,
        extras: Mapping[str, Any] | None = None,
        delta: bool = False,
        share: bool = False,
    ) -> Receipt:
        """Answers a train task with a module or a dict, leaving out ``frozen``, ``local`` and ``never_send`` tensors.

        With ``delta``, the tensors are differences from the task's model. With ``share``, the other sites
        may score this local model in the cross-site matrix.
        """
        answer = self._encode(examples, metrics, extras)
        return self._answer(lambda: self._outlet.update(self, weights, answer, delta=delta, share=share))

    def report(
        self,
        *,
        examples: int,
        metrics: Mapping[str, Any] | None = None,
        extras: Mapping[str, Any] | None = None,
    ) -> Receipt:
        """Answers an evaluate task."""
        return self._answer(lambda: self._outlet.report(self, self._encode(examples, metrics, extras)))

    def fail(self, reason: str, field: str | None = None) -> None:
        """Tells the operator that this site cannot do the task. Put no value from your data in ``reason``."""
        self._outlet.failure(self, reason, field)

    def progress(self, fraction: float | None = None, message: str | None = None) -> bool:
        """Tells the operator that the site is still at work, and returns whether its answer is still wanted.

        Cheap enough for every batch: it asks at most every two seconds, and an outage is no error.
        """
        if self._wanted and time.monotonic() >= self._progress_due:
            share = None if fraction is None else min(max(float(fraction), 0.0), 1.0)
            started = time.monotonic()
            with suppress(Transient):
                self._wanted = self._outlet.progress(self, share, message)
            # A coordinator that is slow to answer is asked less often, so that training goes on.
            self._progress_due = time.monotonic() + max(PROGRESS_SECONDS, 20 * (time.monotonic() - started))
        return self._wanted

    def _encode(
        self, examples: int, metrics: Mapping[str, Any] | None, extras: Mapping[str, Any] | None
    ) -> Answer:
        if extras is not None and not isinstance(extras, Mapping):
            raise Invalid(f"extras must be a dict, not a {type(extras).__name__}")
        return Answer(
            _count(examples),
            encode_metrics(metrics),
            values.encode(dict(extras or {}), self._types, "extras"),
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

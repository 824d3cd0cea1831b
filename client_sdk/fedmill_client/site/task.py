"""A task, as a site's own code sees it."""

import logging
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any, Literal

from fedmill_client.data import SiteData
from fedmill_client.errors import (
    AlreadyAnswered,
    BudgetSpent,
    Conflict,
    DataError,
    FedmillError,
    Invalid,
    NotFound,
    Pruned,
    TooLate,
    Transient,
)
from fedmill_client.privacy import steps
from fedmill_client.privacy.budgets import RUNS_OWN
from fedmill_client.records import TaskFields
from fedmill_client.site.backend import TaskBackend
from fedmill_client.site.modules import Module
from fedmill_client.site.outgoing import Outgoing, Update, count
from fedmill_client.site.personal import PersonalModel
from fedmill_client.site.receipt import Receipt
from fedmill_client.site.selection import Selector
from fedmill_client.wire import forms, values
from fedmill_client.wire.metrics import encode_metrics
from fedmill_client.wire.values import ValueType

PROGRESS_SECONDS = 2

log = logging.getLogger("fedmill_client")


class Task(PersonalModel, TaskFields):
    """One piece of work for one site: a model to train or to score, or a step of an analysis."""

    def __init__(
        self,
        fields: Mapping[str, Any],
        backend: TaskBackend,
        data: SiteData,
        types: Sequence[ValueType],
        warned: set[tuple[str, str, str]] | None = None,
    ) -> None:
        """``warned`` are the patterns of which the site has been told that they match no tensor."""
        super().__init__(fields, backend, types)
        self._data, self._warned = data, set() if warned is None else warned
        self._is_answered, self._recording = False, steps.Recording()
        self._wanted, self._progress_due = True, 0.0

    def __repr__(self) -> str:
        what = self.model or f"round {self.round}"
        return f"Task({self.kind} {what} of run {self.run}, at {self.site}, id={self.id})"

    @cached_property
    def config(self) -> dict[str, Any]:
        config: dict[str, Any] = values.decode(self["config"], self._types, "config")
        return config

    def data(self) -> Any:
        """This site's data, as the spec describes it. If it cannot be read, the operator is told first."""
        return self._read(self._data.load)

    def analyse(self) -> Receipt:
        """Answers an analyse task with this site's terms of the sums that the analysis asks for.

        Raises ``DataError`` if the data cannot be read, or has changed since the first round; the operator is told.
        """
        if self.kind != "analyse":
            raise Conflict(f"the task's kind is {self.kind}, and task.analyse answers only an analyse task")

        def send() -> Receipt:
            if self["request"] is None:
                raise TooLate(f"round {self.round} is over")
            return self._backend.analyse(self, self._read(self._data.table))

        return self._answer(send)

    def submit(
        self,
        weights: Mapping[str, Any] | Module,
        *,
        examples: int,
        metrics: Mapping[str, Any] | None = None,
        extras: Mapping[str, Any] | None = None,
        delta: bool = False,
        share: bool = False,
        auxiliary: Mapping[str, Any] | None = None,
        site_state: Mapping[str, Any] | None = None,
        dp_steps: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None,
    ) -> Receipt:
        """Answers a train task with a module or a dict, leaving out ``frozen``, ``local`` and ``never_send`` tensors.

        With ``delta``, the tensors are differences from the task's model. With ``share``, the other sites
        may score this local model in the cross-site matrix. ``site_state`` and the ``local`` tensors are kept
        on this site, for the tasks whose models this update goes into. ``auxiliary`` has the site's values of the
        run's auxiliary tensors, which a dict may hold itself.

        ``dp_steps`` declares this task's steps of DP-SGD, besides any that ``make_private`` has counted. If they
        would pass the run's ``max_epsilon``, nothing leaves, the site declines the run, and the receipt says so.
        """
        outgoing = replace(self._encode("update", examples, metrics, extras), share=bool(share))
        if taken := steps.merged(self._recording.steps, () if dp_steps is None else steps.declared(dp_steps)):
            outgoing = replace(outgoing, metadata={"dp_steps": steps.to_json(taken)})
        names = [key for key, _ in forms.pairs(outgoing.extras) if isinstance(key, str)]

        def send() -> Receipt:
            selector = Selector(self._backend.never_send, self._warned)
            chosen = selector.update(self, weights, delta, self.weights, names, auxiliary)
            update = Update(chosen, delta, outgoing)
            kept = self._to_keep(weights, delta, site_state)
            try:
                receipt = self._backend.update(self, update, kept)
            except (TooLate, AlreadyAnswered):
                # Unlike one that the budget has stopped, such an update was charged.
                self._recording.is_declared = True
                raise
            self._recording.is_declared = True
            return receipt

        return self._answer(send)

    def report(
        self,
        *,
        examples: int,
        metrics: Mapping[str, Any] | None = None,
        extras: Mapping[str, Any] | None = None,
    ) -> Receipt:
        """Answers an evaluate task."""
        outgoing = self._encode("report", examples, metrics, extras)
        return self._answer(lambda: self._backend.report(self, outgoing))

    def fail(self, reason: str, field: str | None = None) -> None:
        """Tells the operator that this site cannot do the task. Put no value from your data in ``reason``.

        A reason of over 2,000 characters loses its middle, since a traceback's last line names the cause.
        """
        if not isinstance(reason, str):
            raise Invalid(f"the reason must be text, not a {type(reason).__name__}")
        if len(reason) > 2000:
            reason = f"{reason[:500]}\n[…]\n{reason[-1495:]}"
        self._backend.failure(self, reason, field)

    def decline(self, reason: str) -> None:
        """Takes this site out of the run, and tells the operator why. A loop over that run then ends.

        The site is in again once it asks that run by name.
        """
        if not isinstance(reason, str):
            raise Invalid(f"the reason must be text, not a {type(reason).__name__}")
        self._backend.decline(self, reason)
        self._wanted = False

    def progress(self, fraction: float | None = None, message: str | None = None) -> bool:
        """Tells the operator that the site is still at work, and returns whether its answer is still wanted.

        Cheap enough for every batch: it asks at most every two seconds, and an outage is no error.
        """
        if self._wanted and time.monotonic() >= self._progress_due:
            share = None if fraction is None else float(fraction)
            started = time.monotonic()
            with suppress(Transient):
                self._wanted = self._backend.progress(self, share, message)
            # A coordinator that is slow to answer is asked less often, so that training goes on.
            self._progress_due = time.monotonic() + max(PROGRESS_SECONDS, 20 * (time.monotonic() - started))
        return self._wanted

    def _read(self, load: Callable[[Mapping[str, Any]], Any]) -> Any:
        if self["data"] is None:
            raise Invalid(f"run {self.run!r} does not describe the sites' data; add `data` to its spec")
        try:
            return load(self["data"])
        except DataError as error:
            with suppress(FedmillError):
                self.fail(error.detail, error.field)
            raise

    def _encode(
        self,
        kind: Literal["update", "report"],
        examples: int,
        metrics: Mapping[str, Any] | None,
        extras: Mapping[str, Any] | None,
    ) -> Outgoing:
        if extras is not None and not isinstance(extras, Mapping):
            raise Invalid(f"extras must be a dict, not a {type(extras).__name__}")
        return Outgoing(
            kind,
            count(examples),
            encode_metrics(metrics),
            values.encode(dict(extras or {}), self._types, "extras"),
        )

    def _answer(self, send: Callable[[], Receipt]) -> Receipt:
        try:
            receipt = send()
        except BudgetSpent as error:
            if error.key != RUNS_OWN:
                raise
            self._wanted = False
            return Receipt(accepted=False, reason=error.detail)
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

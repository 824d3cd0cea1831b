"""The one way out of a site: every tensor, figure and message is screened here before it goes to the gate."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

from fedmill_client.analyses import Limits
from fedmill_client.data.table import Table
from fedmill_client.errors import (
    Conflict,
    ContractViolation,
    FedmillError,
    Invalid,
    PolicyError,
    TensorMismatch,
)
from fedmill_client.files.weight_files import Checkpoint, reading
from fedmill_client.records import TaskFields
from fedmill_client.site import spending
from fedmill_client.site.analyst import Analyst, DataChanged
from fedmill_client.site.gate import Gate, said
from fedmill_client.site.keeper import Keeper
from fedmill_client.site.kept import Kept
from fedmill_client.site.outgoing import Outgoing, Tensors, Update
from fedmill_client.site.policy.analyses import analysis_limits
from fedmill_client.site.receipt import Receipt
from fedmill_client.site.selection import Selector
from fedmill_client.site.senders import SENDERS
from fedmill_client.site.senders.sender import Sender
from fedmill_client.site.state import StateDirectory
from fedmill_client.transport import uploads
from fedmill_client.transport.connection import BRIEF, ENDLESS, path
from fedmill_client.wire import contract, forms, tensors
from fedmill_client.wire.patterns import matches, unwrapped
from fedmill_client.wire.tensors import TensorFile


class Answering(Protocol):
    """An ``Analyst``, or what one has computed in another process."""

    @property
    def rows(self) -> int: ...

    def answer(self, state: StateDirectory) -> Tensors: ...


class Outlet:
    """A ``TaskBackend``. It trusts nothing that it is handed, since that may come from another process."""

    def __init__(self, gate: Gate, never_send: Sequence[str] = ()) -> None:
        self.gate, self._never_send = gate, never_send
        self._keeper = Keeper(gate)
        self._senders = [kind(gate) for kind in SENDERS]

    @property
    def never_send(self) -> Sequence[str]:
        return (*self._never_send, *self.gate.policy.never_send)

    @property
    def busy(self) -> bool:
        """Whether an update is still on its way in the background."""
        return any(sender.busy for sender in self._senders)

    def resume(self, run: str | None, patience: float = ENDLESS) -> None:
        """Has the senders take up what an earlier process left of that run, or of all."""
        for sender in self._senders:
            if sender.journal and self.gate.may_hold(sender.journal):
                state = self.gate.state(self.gate.find_site(patience))
                if state.find(sender.journal):
                    sender.resume(state, self.gate.site, run)

    def is_new(self, task: TaskFields) -> bool:
        return self._sender_of(task).is_new(task)

    def close(self, wait: bool = True) -> None:
        for sender in self._senders:
            sender.close(wait)

    def model(self, task: Mapping[str, Any]) -> AbstractContextManager[Path]:
        if not task["model"]:
            raise Conflict("an analyse task has no model; answer it with task.analyse()")
        return self.gate.cache.model_of(TaskFields(task))

    def kept(self, task: Mapping[str, Any]) -> Kept | None:
        return self._keeper.load(task)

    def update(self, task: TaskFields, update: Update, kept: Kept | None) -> Receipt:
        return self.gate.under_policy(lambda: self._update(task, update, kept))

    def analyse(self, task: TaskFields, table: Table) -> Receipt:
        return self.analyse_by(task, lambda limits: Analyst(task, table, limits))

    def analyse_by(self, task: TaskFields, analyst_for: Callable[[Limits], Answering]) -> Receipt:
        return self.gate.under_policy(lambda: self._analyse(task, analyst_for))

    def report(self, task: TaskFields, outgoing: Outgoing) -> Receipt:
        return self.gate.under_policy(lambda: self._report(task, outgoing))

    def failure(self, task: TaskFields, reason: str, field: str | None) -> None:
        self.gate.under_policy(lambda: self._failure(task, reason, field))

    def progress(self, task: TaskFields, fraction: float | None, message: str | None) -> bool:
        fraction = None if fraction is None else min(max(float(fraction), 0.0), 1.0)
        outgoing = self._screen(
            task, Outgoing("progress", fraction=fraction, message=message and message[:200])
        )
        body = {"fraction": outgoing.fraction, "message": outgoing.message}
        route = path("tasks", task.id, "progress")
        return bool(self.gate.send(task, "PUT", route, body, outgoing.entry(), patience=None)["wanted"])

    def decline(self, task: TaskFields, reason: str) -> None:
        self.gate.under_policy(lambda: self.gate.decline(task, reason))

    def initial_model(
        self,
        run: str,
        run_id: int | None,
        checkpoint: Checkpoint,
        local: Sequence[str],
        frozen: Sequence[str],
    ) -> Any:
        chosen = Selector(self.never_send).initial(run, checkpoint, local, frozen)
        subject, route = {"name": run, "id": run_id}, path("runs", run, "models", "initial")
        entry = {"kind": "initial_model", "tensors": list(chosen)}
        model = self.gate.upload(subject, route, TensorFile(chosen, checkpoint.marks), entry, BRIEF)
        for name, source in checkpoint.side_files.items():
            with reading(source):
                content = uploads.Bytes(source.read_bytes())
            entry = {"kind": "side_file", "file": name}
            self.gate.upload(subject, path("runs", run, "files", name), content, entry, BRIEF)
        return model

    def _update(self, task: TaskFields, update: Update, kept: Kept | None) -> Receipt:
        if task.kind == "analyse":
            raise Conflict("an analyse task takes no tensors of yours; answer it with task.analyse()")
        staying, never_send = [*task.frozen, *task.local], self.never_send
        offered = [name for name in update.tensors if not matches(str(name), staying)]
        sent = {name: update.tensors[name] for name in offered if not matches(str(name), never_send)}
        for name, value in sent.items():
            tensors.describe(name, value)
        outgoing = update.outgoing.without("never_send", [name for name in offered if name not in sent])
        sender = self._sender_of(task)
        try:
            with self._declining_if_refused(task):
                outgoing = self._screen_answer(task, outgoing)
                with self._keeper.keeping(task, kept):
                    self.gate.policy.charge(outgoing, self.gate.terms(task))
                    screened = Update(sent, update.delta, outgoing)
                    spending.charge(self.gate, task, screened)
                    return sender.send(task, screened)
        except TensorMismatch as error:
            if never_send and self._withholds(task, error.tensor):
                hint = f"{error}; never_send withholds it, so the run must make it local"
                raise TensorMismatch(hint, tensor=error.tensor) from None
            raise

    def _analyse(self, task: TaskFields, analyst_for: Callable[[Limits], Answering]) -> Receipt:
        limits = analysis_limits(self.gate.policy, bool(task.spec.get("secure")))
        try:
            with self._declining_if_refused(task):
                analyst = analyst_for(limits)
                outgoing = self._screen_answer(task, Outgoing("update", analyst.rows))
                sums = analyst.answer(self.gate.state(task.site))
        except PolicyError:
            raise
        except Invalid as error:
            changed = isinstance(error, DataChanged)
            detail, field = error.detail, getattr(error, "field", None)
            with suppress(FedmillError):
                self.gate.under_policy(lambda: self._failure(task, detail, field, data_changed=changed))
            raise
        # The number of rows leaves only inside the sums, where masks and min_cell cover it.
        return self._sender_of(task).send(task, Update(sums, False, replace(outgoing, examples=1)))

    def _report(self, task: TaskFields, outgoing: Outgoing) -> Receipt:
        with self._declining_if_refused(task):
            outgoing = self._screen_answer(task, outgoing)
            self.gate.policy.charge(outgoing, self.gate.terms(task))
        body = {"examples": outgoing.examples, "metrics": outgoing.metrics, "extras": outgoing.extras}
        answer = self.gate.send(task, "PUT", path("tasks", task.id, "report"), body, outgoing.entry())
        return Receipt(accepted=True, round=answer["round"])

    def _failure(
        self, task: TaskFields, reason: str, field: str | None, *, data_changed: bool = False
    ) -> None:
        outgoing = self._screen(task, Outgoing("failure", message=reason[:2000], field=field and field[:200]))
        flags = {"data_changed": True} if data_changed else {}
        body = {"reason": said(outgoing), "field": outgoing.field, **flags}
        self.gate.send(task, "PUT", path("tasks", task.id, "failure"), body, outgoing.entry() | flags)

    def _sender_of(self, task: TaskFields) -> Sender:
        return next(sender for sender in self._senders if sender.takes(task))

    @contextmanager
    def _declining_if_refused(self, task: TaskFields) -> Iterator[None]:
        try:
            yield
        except PolicyError as error:
            self.gate.refuse(task, error)
            raise

    def _screen(self, task: TaskFields, outgoing: Outgoing) -> Outgoing:
        return self.gate.policy.screen(outgoing, self.gate.terms(task))

    def _screen_answer(self, task: TaskFields, outgoing: Outgoing) -> Outgoing:
        # The policy may have changed since the task was taken, or another process may have taken it.
        self.gate.policy.check(self.gate.terms(task))
        outgoing = self._screen(task, self._without_never_sent_extras(outgoing))
        # Only what must not leave is stopped here. Other violations go to the coordinator, which counts them.
        found = contract.violations(task.contract, outgoing.metrics, outgoing.extras)
        if blocked := [violation.message for violation in found if violation.kind == "blocked"]:
            raise ContractViolation("; ".join(blocked) + "; nothing was sent")
        return outgoing

    def _without_never_sent_extras(self, outgoing: Outgoing) -> Outgoing:
        never_send, withheld = self.never_send, []
        bare = [pattern for pattern in map(unwrapped, never_send) if pattern.strip("*")]

        def is_unwanted(name: str) -> bool:
            if found := matches(name, never_send) or matches(unwrapped(name), bare):
                withheld.append(name)
            return found

        extras = forms.without_keys(outgoing.extras, is_unwanted)
        return outgoing.without("never_send", withheld, extras=extras)

    def _withholds(self, task: TaskFields, tensor: str | None) -> bool:
        """Whether ``never_send`` covers this tensor of the model, or any if an older coordinator names none."""
        with self.model(task) as file:
            needed = [name for name in tensors.load(file) if not matches(name, task.frozen)]
        return any(tensor in (name, None) and matches(name, self.never_send) for name in needed)

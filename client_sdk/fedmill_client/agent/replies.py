"""The agent's side of what a handler's task asks for."""

from collections.abc import Callable
from typing import Any

from fedmill_client.agent.processes import AppFault
from fedmill_client.agent.task_folder import KEPT, TO_KEEP, TaskFolder
from fedmill_client.agent.watch import Watch, is_settled
from fedmill_client.errors import (
    AlreadyAnswered,
    FedmillError,
    Invalid,
    NotFound,
    PolicyError,
    Pruned,
    TooLate,
)
from fedmill_client.records import Json
from fedmill_client.site.backend import TaskBackend
from fedmill_client.site.kept import Kept
from fedmill_client.site.outgoing import Outgoing, Update
from fedmill_client.site.receipt import Receipt
from fedmill_client.site.task import Task

RECEIPTS_KEPT = 100


class Replies:
    """Does for a handler what its task asks. Nothing in a call is trusted, and all goes through the outlet."""

    def __init__(
        self,
        task: Task,
        folder: TaskFolder,
        outlet: TaskBackend,
        watch: Watch,
        receipts: dict[str, Receipt],
        before_sending: Callable[[], None],
    ) -> None:
        self._task, self._folder, self._outlet, self._watch = task, folder, outlet, watch
        self._receipts, self._before_sending = receipts, before_sending

    def __call__(self, message: Json) -> Json:
        calls = {
            "kept": self._kept,
            "update": self._update,
            "report": self._report,
            "receipt": self._receipt,
            "progress": self._progress,
            "failure": self._failure,
            "decline": self._decline,
        }
        if (call := calls.get(str(message.get("call")))) is None:
            raise AppFault("the app wrote to the agent what is no message", repr(message)[:200])
        try:
            self._before_sending()
            return call(message)
        except FedmillError as error:
            key = error.key if isinstance(error, PolicyError) else None
            if key:
                self._watch.outcome = "declined"
            return {
                "problem": {
                    "code": error.code,
                    "detail": error.detail[:4000],
                    "tensor": error.tensor,
                    "key": key,
                }
            }

    def _kept(self, message: Json) -> Json:
        if (kept := self._outlet.kept(self._task)) is not None:
            self._folder.add(KEPT, kept.file().chunks())
        return {"exists": kept is not None}

    def _update(self, message: Json) -> Json:
        weights = self._folder.update(self._task, self._outlet)
        update = Update(weights, _field(message, "delta", bool), self._outgoing("update"))
        kept = None
        if message.get("keeps"):
            with self._folder.copy_of(TO_KEEP) as copy:
                kept = Kept.load(copy)
        return self._answer(lambda: self._outlet.update(self._task, update, kept))

    def _report(self, message: Json) -> Json:
        outgoing = self._outgoing("report")
        return self._answer(lambda: self._outlet.report(self._task, outgoing))

    def _outgoing(self, kind: str) -> Outgoing:
        return Outgoing.checked(self._folder.answer() | {"kind": kind})

    def _answer(self, send: Callable[[], Receipt]) -> Json:
        try:
            receipt = self._watch.call(send)
        except (AlreadyAnswered, NotFound, Pruned, TooLate):
            self._watch.outcome = self._watch.outcome or "late"
            raise
        self._watch.note(receipt)
        self._receipts[self._task.id] = receipt
        if len(self._receipts) > RECEIPTS_KEPT:
            del self._receipts[next(iter(self._receipts))]
        return _told(receipt)

    def _receipt(self, message: Json) -> Json:
        if (receipt := self._receipts.get(_field(message, "task", str))) is None:
            raise Invalid(f"the agent keeps only a handler's last {RECEIPTS_KEPT} receipts")
        if message.get("wait") and not is_settled(receipt):
            # The round waits for other sites, which may in turn be waiting for this one in another run.
            self._watch.free_slot()
            self._watch.call(lambda: receipt.accepted, patience=0)
        return _told(receipt)

    def _progress(self, message: Json) -> Json:
        fraction, text = _field(message, "fraction", float | None), _field(message, "message", str | None)
        wanted = self._watch.call(lambda: self._outlet.progress(self._task, fraction, text), patience=0)
        if not wanted:
            self._watch.note_late()
        return {"wanted": wanted}

    def _failure(self, message: Json) -> Json:
        reason, field = _field(message, "reason", str), _field(message, "field", str | None)
        self._watch.call(lambda: self._outlet.failure(self._task, reason, field))
        self._watch.outcome = self._watch.outcome or "failed"
        return {}

    def _decline(self, message: Json) -> Json:
        reason = _field(message, "reason", str)
        self._watch.call(lambda: self._outlet.decline(self._task, reason))
        self._watch.outcome = "declined"
        return {}


def _field(message: Json, name: str, kind: Any) -> Any:
    if not isinstance(message.get(name), kind):
        raise Invalid(f"{name} cannot be a {type(message.get(name)).__name__}")
    return message.get(name)


def _told(receipt: Receipt) -> Json:
    if not is_settled(receipt):
        return {"receipt": None}
    return {"receipt": {"accepted": receipt.accepted, "round": receipt.round, "reason": receipt.reason}}

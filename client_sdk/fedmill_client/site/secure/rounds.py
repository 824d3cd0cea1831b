"""Enters secure rounds, takes up those in the journal, and runs their phases in the background."""

import logging
import sys
import threading
import time
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace

from fedmill_client.errors import AlreadyAnswered, Conflict, FedmillError, Invalid
from fedmill_client.records import Json, TaskFields
from fedmill_client.site.gate import Gate
from fedmill_client.site.outgoing import Update
from fedmill_client.site.receipt import PendingReceipt, Receipt
from fedmill_client.site.secure.deltas import Deltas
from fedmill_client.site.secure.journal import Journal
from fedmill_client.site.secure.keys import Keyring
from fedmill_client.site.secure.phases import GONE, Phases
from fedmill_client.site.secure.steps import Secrets, Withdrawal
from fedmill_client.site.state import StateDirectory
from fedmill_client.transport.connection import path
from fedmill_client.wire import tensors
from fedmill_client.wire.compatibility import check_compatible
from fedmill_client.wire.secure import messages
from fedmill_client.wire.secure.terms import Terms
from fedmill_client.wire.tensors import TensorFile

ENTERED = "this site has entered that secure round before, and enters none twice"
OFFER_PAUSE_SECONDS = 0.2

log = logging.getLogger("fedmill_client")


@dataclass
class _Running:
    journal: Journal
    outcome: Future[Receipt] = field(default_factory=Future)


class Rounds:
    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        self._running: dict[str, _Running] = {}
        self._settling = threading.Lock()

    @property
    def busy(self) -> bool:
        return bool(self._running)

    def enter(self, task: TaskFields, update: Update) -> Receipt:
        """Returns once the update is in the journal and offered."""
        if update.outgoing.share:
            raise Invalid("a secure run hides each site's model, so it cannot be shared; drop share=True")
        journal = self._journal_of(task)
        if not journal.acquire():
            raise AlreadyAnswered(ENTERED)
        try:
            phases = self._offer(journal, task, update)
        except BaseException:
            journal.release()
            raise
        return PendingReceipt(self._start(journal, phases))

    def is_new(self, task: TaskFields) -> bool:
        """Whether the site's code is to have this task. It is not if the journal has the answer already."""
        journal = self._journal_of(task)
        if journal.peek():
            time.sleep(OFFER_PAUSE_SECONDS)  # Its offer is on the way, and ends the task.
            return False
        if not journal.was_entered():
            return True
        log.warning("site %s leaves out a task of run %s: %s", task.site, task.run, ENTERED)
        body = {
            "reason": f"{ENTERED}; if the run was restored from a backup, abandon the round",
            "field": None,
        }
        entry = {"kind": "failure", "message": body["reason"]}
        self._gate.send(task, "PUT", path("tasks", task.id, "failure"), body, entry)
        return False

    def resume(self, state: StateDirectory, site: str, run: str | None) -> None:
        keyring = Keyring(state, site)
        for round_id in Journal.round_ids(keyring) - self._running.keys():
            journal = Journal(keyring, round_id)
            entry = journal.peek()
            if (entry is None or run in (None, entry["task"]["run"])) and journal.acquire():
                try:
                    self._take_up(journal)
                except BaseException:
                    journal.release()
                    raise

    def close(self, wait: bool) -> None:
        try:
            while wait and (rounds := list(self._running.values())):
                rounds[0].outcome.exception()
        finally:
            for running in list(self._running.values()):
                closed = (
                    "the client was closed before the secure round had ended; the site's next one takes it up"
                )
                self._settle(running, Conflict(closed))

    def _journal_of(self, task: TaskFields) -> Journal:
        if not messages.is_hex(task.get("secure_round"), messages.ROUND_ID_BYTES):
            raise Invalid(
                f"a task of the kind {task.kind} with no secure round takes no update in a secure run"
            )
        return Journal(Keyring(self._gate.state(task.site), task.site), task["secure_round"])

    def _offer(self, journal: Journal, task: TaskFields, update: Update) -> Phases:
        if journal.round_id in Journal.round_ids(journal.keyring) and (not journal.load() or journal.facts):
            raise AlreadyAnswered(ENTERED)
        try:
            if journal.was_entered():
                raise AlreadyAnswered(ENTERED)
            journal.record(**self._first_entry(journal, task, update))
        except BaseException:
            journal.erase()
            raise
        phases = Phases(self._gate, journal)
        try:
            phases.offer()
        except (Invalid, Conflict, *GONE):
            # Refused, and with no secret shared. A mended answer gets new ones.
            journal.erase()
            raise
        return phases

    def _first_entry(self, journal: Journal, task: TaskFields, update: Update) -> Json:
        """Writes the update, and returns all else that the phases need."""
        terms, outgoing, sent = (
            Terms.of(task["spec"], task.kind),
            update.outgoing,
            TensorFile(update.tensors).header,
        )
        if not 0 < (examples := outgoing.examples or 0) < 1 << 63:
            raise Invalid(f"examples must be a positive integer, not {examples}")
        model, layout = {}, sent.layout
        if task.kind != "analyse":
            with self._gate.cache.model_of(task) as file:
                model = tensors.load(file)
            layout = {name: tensors.describe(name, value) for name, value in model.items()}
            check_compatible(layout, sent, frozen=terms.frozen, delta=update.delta, int8=False)
        if not (layout := terms.layout(layout)):
            raise Invalid("the model has no tensor that this run could change")
        deltas = Deltas(terms, layout, update.tensors, model, update.delta)
        journal.write_update(deltas.chunks())
        magnitude, secrets, context = deltas.magnitude(), Secrets.fresh(), messages.context(task, layout)
        offer = secrets.offer(journal.keyring.identity(), task.site, context, examples, magnitude.exponents)
        return {
            "task": dict(task),
            "layout": layout,
            "clip": magnitude.clip,
            "secrets": asdict(secrets),
            "offer": offer.to_json(),
            "figures": {"metrics": outgoing.metrics, "extras": outgoing.extras},
            "audit": replace(outgoing, metadata={}).entry(),
        }

    def _take_up(self, journal: Journal) -> None:
        if not journal.load():
            log.warning("the journal of the secure round %s is damaged; the site leaves it", journal.round_id)
            journal.end()
        elif not journal.facts or journal.was_entered():
            journal.erase()
        else:
            phases = Phases(self._gate, journal)
            try:
                phases.offer()
            except (Withdrawal, Conflict, *GONE):
                pass  # The phases meet it again, and end the round.
            except Invalid as error:
                if isinstance(error.__cause__, OSError):
                    raise  # The fault is this machine's, and the coordinator may have the offer.
                log.warning("the offer in the journal of site %s was refused: %s", phases.task.site, error)
                journal.erase()
                return
            self._start(journal, phases)

    def _start(self, journal: Journal, phases: Phases) -> Future[Receipt]:
        running = self._running[journal.round_id] = _Running(journal)
        name = f"secure round {phases.task.round} of {phases.task.run}"
        threading.Thread(target=self._finish, args=(running, phases), name=name, daemon=True).start()
        threading.Thread(
            target=_hold_the_exit, args=(running.outcome,), name=f"exit after {name}", daemon=False
        ).start()
        return running.outcome

    def _finish(self, running: _Running, phases: Phases) -> None:
        try:
            self._settle(running, phases.finish())
        except Exception as error:
            if not running.outcome.done():
                log.error(
                    "site %s broke off a secure round of run %s, and takes it up when it next asks for work: %s",
                    phases.task.site,
                    phases.task.run,
                    error,
                    exc_info=not isinstance(error, FedmillError),
                )
            self._settle(running, error)

    def _settle(self, running: _Running, outcome: Receipt | Exception) -> None:
        with self._settling:
            if running.outcome.done():
                return
            running.journal.release()
            if self._running.get(running.journal.round_id) is running:
                del self._running[running.journal.round_id]
            if isinstance(outcome, Receipt):
                running.outcome.set_result(outcome)
            else:
                running.outcome.set_exception(outcome)


def _hold_the_exit(outcome: Future[Receipt]) -> None:
    """Keeps the process alive until the round has ended, unless Ctrl-C has ended its main thread."""
    while not outcome.done():
        with suppress(TimeoutError):
            outcome.exception(0.5)
        if not threading.main_thread().is_alive() and isinstance(
            getattr(sys, "last_value", None), KeyboardInterrupt
        ):
            return

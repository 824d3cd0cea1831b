"""The process in which a handler lives. It has no token: its tasks' answers go to the agent, which sends them.

The two exchange lines of JSON over standard input and output, which pass through ``sudo`` and into a container.
Tensors and figures go through the task's folder.
"""

import json
import os
import pkgutil
import queue
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from fedmill_client.agent.processes import EXIT_SECONDS
from fedmill_client.agent.task_folder import ANSWER, KEPT, MODEL, TASK, TO_KEEP, UPDATE
from fedmill_client.data import SiteData
from fedmill_client.data.table import Table
from fedmill_client.errors import Conflict, DataError, Invalid, PolicyError
from fedmill_client.records import Json, TaskFields
from fedmill_client.site.kept import Kept
from fedmill_client.site.outgoing import Outgoing, Update
from fedmill_client.site.receipt import PendingReceipt, Receipt
from fedmill_client.site.task import Task
from fedmill_client.wire import problems
from fedmill_client.wire.tensors import TensorFile

LONGEST_TEXT = 2000


class Channel:
    """Takes over standard input and output, so that nothing that the handler reads or prints is taken for a message."""

    def __init__(self) -> None:
        self._from_agent, self._to_agent = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "w")
        with Path(os.devnull).open() as nothing:
            os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)
        self._inbox: queue.SimpleQueue[Json | None] = queue.SimpleQueue()
        self._turn = threading.Lock()
        threading.Thread(target=self._listen, daemon=True).start()

    def receive(self) -> Json:
        if (message := self._inbox.get()) is None:
            raise SystemExit
        return message

    def call(self, name: str, **arguments: Any) -> Json:
        with self._turn:
            print(json.dumps({"call": name, **arguments}), file=self._to_agent, flush=True)
            reply = self.receive()
        if problem := reply.get("problem"):
            error = problems.error_of(problem)
            if isinstance(error, PolicyError):
                error.key = problem["key"]
            raise error
        return reply

    def _listen(self) -> None:
        for line in self._from_agent:
            self._inbox.put(json.loads(line))
        self._inbox.put(None)
        # The agent has let go. Its signals may not reach another user's process, or one in a container.
        time.sleep(EXIT_SECONDS)
        with suppress(OSError):
            os.killpg(0, signal.SIGKILL)
        os._exit(1)


class PipeBackend:
    """A ``TaskBackend`` for one task."""

    def __init__(self, channel: Channel, folder: Path, never_send: Sequence[str]) -> None:
        self.never_send = never_send
        self.is_open = True
        self._channel, self._folder = channel, folder

    def model(self, task: Mapping[str, Any]) -> AbstractContextManager[Path]:
        return nullcontext(self._path(MODEL))

    def kept(self, task: Mapping[str, Any]) -> Kept | None:
        file = self._path(KEPT)
        return Kept.load(file) if file.exists() or self._call("kept")["exists"] else None

    def update(self, task: TaskFields, update: Update, kept: Kept | None) -> Receipt:
        TensorFile(update.tensors).save(self._path(UPDATE))
        if kept is not None:
            kept.file().save(self._path(TO_KEEP))
        return self._answer("update", task, update.outgoing, delta=bool(update.delta), keeps=kept is not None)

    def analyse(self, task: TaskFields, table: Table) -> Receipt:
        raise Conflict("the agent answers analyse tasks itself, and gives none to an app")

    def report(self, task: TaskFields, outgoing: Outgoing) -> Receipt:
        return self._answer("report", task, outgoing)

    def failure(self, task: TaskFields, reason: str, field: str | None) -> None:
        self._call("failure", reason=reason[:LONGEST_TEXT], field=field and field[:LONGEST_TEXT])

    def progress(self, task: TaskFields, fraction: float | None, message: str | None) -> bool:
        return bool(
            self._call("progress", fraction=fraction, message=message and message[:LONGEST_TEXT])["wanted"]
        )

    def decline(self, task: TaskFields, reason: str) -> None:
        self._call("decline", reason=reason[:LONGEST_TEXT])

    def _answer(self, call: str, task: TaskFields, outgoing: Outgoing, **terms: bool) -> Receipt:
        self._path(ANSWER).write_text(json.dumps(asdict(outgoing)))
        if receipt := self._call(call, **terms)["receipt"]:
            return Receipt(**receipt)
        return PendingReceipt(_AskedFor(lambda wait: self._channel.call("receipt", task=task.id, wait=wait)))

    def _call(self, name: str, **arguments: Any) -> Json:
        self._require_open()
        return self._channel.call(name, **arguments)

    def _path(self, name: str) -> Path:
        self._require_open()
        return self._folder / name

    def _require_open(self) -> None:
        if not self.is_open:
            raise Invalid("under the agent, a task ends when its handler returns")


class _AskedFor(Future[Receipt]):
    """A future whose result the agent has."""

    def __init__(self, ask: Callable[[bool], Json]) -> None:
        super().__init__()
        self._ask = ask

    def done(self) -> bool:
        self._fetch(wait=False)
        return super().done()

    def result(self, timeout: float | None = None) -> Receipt:
        self._fetch(wait=True)
        return super().result(timeout)

    def _fetch(self, *, wait: bool) -> None:
        if not super().done() and (receipt := self._ask(wait)["receipt"]):
            self.set_result(Receipt(**receipt))


def main() -> None:
    channel = Channel()
    app = channel.receive()
    sys.path.insert(0, app["folder"])
    os.environ.update(app["env"])
    try:
        os.chdir(app["folder"])
        handle = pkgutil.resolve_name(app["handler"])
        data = pkgutil.resolve_name(app["data"]) if app["data"] else SiteData()
        types = tuple(pkgutil.resolve_name(app["types"])) if app["types"] else ()
        if not callable(handle) or not isinstance(data, SiteData):
            raise TypeError("handler must name a function, and data a SiteData")
    except Exception as error:  # noqa: BLE001 (the agent is told)
        channel.call("done", **_fault(error))
        return
    ending: Json = {}
    warned: set[tuple[str, str, str]] = set()
    while True:
        order = channel.call("done", **ending)
        backend, ending = PipeBackend(channel, Path(order["folder"]), order["never_send"]), {}
        try:
            fields = json.loads(Path(order["folder"], TASK).read_bytes())
            if order["trial"]:
                data.load(fields["data"])
            else:
                handle(Task(fields, backend, data, types, warned))
        except Exception as error:  # noqa: BLE001 (the agent is told)
            ending = _fault(error)
        backend.is_open = False


def _fault(error: Exception) -> Json:
    traceback.print_exception(error)
    text = error.detail if isinstance(error, DataError) else f"{type(error).__name__}: {error}"
    return {"raised": type(error).__name__, "details": text[:LONGEST_TEXT]}


if __name__ == "__main__":
    main()

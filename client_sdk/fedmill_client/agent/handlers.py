"""Apps that are handlers: their long-lived processes, and the pool in which those wait between tasks."""

import math
import threading
from collections.abc import Callable, Mapping

from fedmill_client.agent.processes import AppFault, Process
from fedmill_client.agent.site_file import App
from fedmill_client.agent.watch import Watch, in_background
from fedmill_client.records import Json
from fedmill_client.site.receipt import Receipt

IMPORT_SECONDS = 120.0
"""The least that a handler gets to start in, however short its tasks' timeout is."""
LATE_SECONDS = 3.0
"""How long a handler that is too late has to return, which saves its process. ``task.progress`` tells it."""
PARTING_SECONDS = 2.0


class Handler:
    """One process of an app. It belongs to the thread that took it from the pool."""

    def __init__(self, app: App, env: Mapping[str, str]) -> None:
        self.app = app
        self.runs: set[str] = set()
        """Those that it has served, and that have not ended."""
        self.is_idle = False
        """Whether it is known to wait for a task."""
        self.receipts: dict[str, Receipt] = {}
        argv = [*app.python, "-P", "-u", "-m", "fedmill_client.agent.handler_process"]
        self._process = Process(app.name, argv, env, app.folder, talks=True)

    @property
    def is_alive(self) -> bool:
        return self._process.exit_code() is None

    def load(self, watch: Watch) -> None:
        """Lateness does not stop an import, or a slow site would never get beyond it."""
        app = self.app
        watch.allow(max(app.timeout, IMPORT_SECONDS))
        names = {"handler": app.handler, "data": app.data, "types": app.types}
        self._process.send({"folder": str(app.folder), "env": app.variables, **names})
        while not (message := self._process.receive()):
            watch.check(grace=math.inf)
        if message != {"call": "done"}:
            raise AppFault("the app could not be loaded", str(message.get("details")))
        self.is_idle = True

    def work(self, order: Json, reply: Callable[[Json], Json], watch: Watch) -> None:
        """Gives it a task's folder, and replies to its calls until it is done."""
        self.is_idle = False
        watch.allow(self.app.timeout)
        self._process.send(order)
        while (message := self._process.receive()) is None or message.get("call") != "done":
            if message is not None:
                self._process.send(reply(message))
            watch.check(LATE_SECONDS)
        self.is_idle = True
        if raised := message.get("raised"):
            raise AppFault(f"the app raised {str(raised)[:80]}", str(message.get("details")))

    def stop(self) -> None:
        self._process.stop(patience=PARTING_SECONDS if self.is_idle else 0)


class Pool:
    """The handlers that are between tasks. Taking one out makes the caller its owner."""

    def __init__(self) -> None:
        self._idle: list[Handler] = []
        self._lock = threading.Lock()

    def take(self, app: App, run: str) -> Handler | None:
        """A run gets the process that it had, if that is free."""
        self.retire(lambda handler: not handler.is_alive)
        with self._lock:
            fitting = [handler for handler in self._idle if handler.app == app]
            if chosen := max(fitting, key=lambda handler: run in handler.runs, default=None):
                self._idle.remove(chosen)
            return chosen

    def give_back(self, handler: Handler) -> None:
        if not handler.is_idle:
            handler.stop()
            return
        with self._lock:
            self._idle.append(handler)

    def retire(self, which: Callable[[Handler], bool]) -> None:
        with self._lock:
            chosen = [handler for handler in self._idle if which(handler)]
            self._idle = [handler for handler in self._idle if handler not in chosen]
        for stopped in [in_background(handler.stop) for handler in chosen]:
            stopped.result()

"""The running agent: it asks for work, gives each task a thread, and follows its settings."""

import logging
import random
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, Self

import httpx

from fedmill_client.agent import admission, analyses, presence
from fedmill_client.agent.board import Board, timestamp
from fedmill_client.agent.handlers import Pool
from fedmill_client.agent.job import Ending, Job
from fedmill_client.agent.settings import Settings
from fedmill_client.agent.task_folder import remove_leftovers
from fedmill_client.agent.watch import Watch
from fedmill_client.data import SiteData
from fedmill_client.errors import (
    Conflict,
    FedmillError,
    Forbidden,
    NotFound,
    PolicyError,
    Unauthenticated,
    Unavailable,
)
from fedmill_client.records import Json
from fedmill_client.site.gate import Gate
from fedmill_client.site.intake import Intake
from fedmill_client.site.outlet import Outlet
from fedmill_client.site.state import StateDirectory
from fedmill_client.site.task import Task
from fedmill_client.transport.connection import Connection, path
from fedmill_client.transport.downloads import Cache

REREAD_SECONDS = 1.0
TIDY_SECONDS = 30.0
SHORTEST_TURN, LONGEST_PAUSE = 0.1, 5.0
TERMS = "agent.terms"
"""Holds the digest of the policy and the apps under which the declined runs were last asked."""

log = logging.getLogger("fedmill_client.agent")


class _PatientConnection(Connection):
    """Takes a refused token for an outage, so that work that has been done waits for the new token."""

    @contextmanager
    def stream(self, method: str, route: str, **request: Any) -> Iterator[httpx.Response]:
        try:
            with super().stream(method, route, **request) as response:
                yield response
        except Unauthenticated as error:
            refusal = Unavailable(f"the coordinator refuses the token: {error.detail}")
            refusal.retry_after = REREAD_SECONDS
            raise refusal from None


class Agent:
    """Serves from entering its ``with`` block until leaving it."""

    def __init__(self, site_file: Path) -> None:
        self._settings = Settings(site_file, self._apply_settings)
        site = self._settings.site
        self._state = StateDirectory(site.state_dir)
        self._connection = _PatientConnection(site.url, self._settings.token, site.ca, site.cert, None)
        self._gate = Gate(
            self._connection, Cache(site.state_dir / "cache", self._connection), site.policy, self._state
        )
        self._outlet = Outlet(self._gate)
        self._intake = Intake(self._outlet, SiteData(), ())
        self._board, self._handlers = Board(site.concurrency), Pool()
        self._served: set[str] = set()
        """The runs that may have something in the cache, or a handler."""
        self._status: Json = {"started_at": timestamp(), "url": self._connection.url, "site": None}
        self._status |= {"connected": False, "problem": None, "problem_since": None}
        self._written: Json = {}
        self._stopping, self._must_ask_again = threading.Event(), threading.Event()
        self._writing = threading.Lock()
        self._exits = ExitStack()

    def __enter__(self) -> Self:
        site = self._settings.site
        with ExitStack() as exits:
            exits.enter_context(presence.sole_agent(self._state.folder()))
            exits.enter_context(presence.logging_to(site.state_dir))
            remove_leftovers(site)
            log.info("serving %s with the apps: %s", self._connection.url, ", ".join(site.apps) or "none")
            if not site.policy.is_set:
                log.warning("%s has no policy, so nothing is withheld and no analysis is answered", site.path)
            if self._state.read(TERMS) != site.terms.encode():
                self._must_ask_again.set()
            self._write_status()
            for loop in (self._take_work, self._follow_settings, self._keep_house):
                threading.Thread(target=loop, name=loop.__name__, daemon=True).start()
            self._exits = exits.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        """A request that is waiting for work is left to end by itself."""
        with self._exits:
            log.info("stopping")
            self._stopping.set()
            self._board.close()
            self._handlers.retire(lambda _: True)
            self._outlet.close(wait=False)
            with self._writing:
                log.info("stopped")

    def may_start_anew(self) -> bool:
        """Whether its runs have all ended, and a new start would find the settings that are in force."""
        if self._served or self._outlet.busy or self._must_ask_again.is_set():
            return False
        self._settings.refresh()
        return not self._settings.problems

    def _take_work(self) -> None:
        pause = 0.1
        while self._board.await_slot():
            try:
                self._ask_for_work()
                pause = 0.1
            except Exception as error:  # noqa: BLE001 (it is logged, and the agent goes on)
                self._note_problem(error)
                asked = error.retry_after if isinstance(error, FedmillError) else 0
                self._stopping.wait(asked + random.uniform(0, pause))
                pause = min(2 * pause, LONGEST_PAUSE)

    def _ask_for_work(self) -> None:
        if not self._status["connected"]:
            caller = self._connection.call("GET", path("whoami"), patience=0)
            if not caller["site"]:
                raise Forbidden(f"the token has the role {caller['role']}; an agent needs a site's token")
            self._gate.site = self._status["site"] = caller["site"]
        skip, wait = self._board.next_request()
        began = time.monotonic()
        with self._minding_changes():
            task = self._intake.any_run(
                admission.KINDS,
                wait if self._status["connected"] else 0,
                patience=0,
                skip=skip,
                apps_only=True,
            )
        if not self._status["connected"]:
            log.info("connected as the site %s", self._status["site"])
            self._status |= {"connected": True, "problem": None, "problem_since": None}
            self._write_status()
        if task is not None:
            self._begin(task)
        else:
            # A refused run is offered again at once for as long as its decline cannot be sent.
            self._stopping.wait(began + SHORTEST_TURN - time.monotonic())

    def _note_problem(self, error: Exception) -> None:
        if str(error) != self._status["problem"] and not self._stopping.is_set():
            log.warning("%s; still trying", error, exc_info=not isinstance(error, FedmillError))
        since = self._status["problem_since"] or timestamp()
        self._status |= {"connected": False, "problem": str(error), "problem_since": since}
        self._write_status()

    def _begin(self, task: Task) -> None:
        if self._board.begin(task):
            threading.Thread(target=self._serve, args=(task,), name=task.run, daemon=True).start()

    def _serve(self, task: Task) -> None:
        ending = Ending("failed", is_known=False)
        label = f"{task.run}: {task.kind} " + (f"round {task.round}" if task.round else str(task.model))
        try:
            log.info("%s: begun", label)
            self._write_status()
            watch = Watch(self._stopping, partial(self._board.free_slot, task))
            self._served.add(task.run)
            with self._minding_changes():
                ending = Job(task, watch, self._settings, self._outlet, self._intake, self._handlers).run()
            level = logging.INFO if ending.outcome == "answered" and not ending.details else logging.WARNING
            log.log(level, "%s: %s%s", label, ending.outcome, f": {ending.details}" if ending.details else "")
        finally:
            self._board.end(task, ending)
        self._write_status()

    @contextmanager
    def _minding_changes(self) -> Iterator[None]:
        """A run may be declined in here under settings that have been replaced by the time that it is."""
        terms, declined = self._settings.site.terms, set(self._gate.declined)
        try:
            yield
        finally:
            if terms != self._settings.site.terms and self._gate.declined.keys() - declined:
                self._must_ask_again.set()

    def _follow_settings(self) -> None:
        while not self._stopping.wait(REREAD_SECONDS):
            with self._surviving("read the settings again"):
                self._settings.refresh()
                apps = [*self._settings.site.apps.values(), analyses.app_of(self._settings.site)]
                self._handlers.retire(lambda handler: handler.app not in apps)  # noqa: B023
                self._write_status()

    def _apply_settings(self, has_new_terms: bool) -> None:
        self._gate.policy = self._settings.site.policy
        self._connection.set_token(self._settings.token)
        self._board.resize(self._settings.site.concurrency)
        if has_new_terms:
            self._must_ask_again.set()

    def _keep_house(self) -> None:
        while not self._stopping.is_set():
            if self._must_ask_again.wait(TIDY_SECONDS) and not self._stopping.is_set():
                self._must_ask_again.clear()
                with self._surviving("ask the declined runs again", retry=self._must_ask_again.set):
                    self._ask_again()
            with self._surviving("tidy up"):
                self._forget_ended_runs()

    def _ask_again(self) -> None:
        """Asking a run by name puts the site back into it."""
        site = self._settings.site
        for run in self._connection.items(path("runs"), specs=True):
            is_open = run["state"] not in admission.ENDED and admission.is_for_agents(run["spec"])
            if run["declined"] is None or not is_open:
                continue
            if admission.refusal(site, run["spec"]) or site.policy.refusals(self._gate.terms(run)):
                continue
            log.info("%s: asking again, since the policy or the apps have changed", run["name"])
            with suppress(PolicyError, Conflict, NotFound):
                if task := self._intake.next_task(run["name"], 0, admission.KINDS):
                    self._begin(task)
        self._state.write(TERMS, site.terms.encode())

    def _forget_ended_runs(self) -> None:
        if not (served := set(self._served)):
            return
        states = {run["name"]: run["state"] for run in self._connection.items(path("runs"))}
        live = {run for run, state in states.items() if state not in admission.ENDED}
        for run in served - live - {work["run"] for work in self._board.show()["working"]}:
            self._served.remove(run)
            cache = self._gate.cache
            (cache.retire if states.get(run) == "finished" else cache.clear)(run, self._gate.site)
        self._handlers.retire(lambda handler: handler.runs.isdisjoint(self._served))

    @contextmanager
    def _surviving(self, chore: str, retry: Callable[[], None] | None = None) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if str(error) != self._status["problem"]:
                log.warning("cannot %s: %s", chore, error, exc_info=not isinstance(error, FedmillError))
            if retry:
                self._stopping.wait(LONGEST_PAUSE)
                retry()

    def _write_status(self) -> None:
        # A full disk shows in the tasks that fail, and must not end the thread that noticed.
        with self._writing, suppress(OSError):
            status = self._status | self._board.show() | {"settings_problems": self._settings.problems}
            if status != self._written and not self._stopping.is_set():
                presence.write_status(self._state.path, status)
                self._written = status

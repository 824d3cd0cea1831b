"""One task from its arrival to its outcome, in a thread that owns the app's process for that long."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from fedmill_client.agent import admission, analyses, commands
from fedmill_client.agent.handlers import Handler, Pool
from fedmill_client.agent.processes import AppFault, environment_without
from fedmill_client.agent.replies import Replies
from fedmill_client.agent.settings import Settings
from fedmill_client.agent.site_file import App, SiteFile
from fedmill_client.agent.task_folder import BadAnswer, TaskFolder
from fedmill_client.agent.watch import Late, Stopping, Watch
from fedmill_client.analyses import Limits
from fedmill_client.errors import AlreadyAnswered, DataError, Invalid, NotFound, PolicyError, Pruned, TooLate
from fedmill_client.site.intake import Intake
from fedmill_client.site.outlet import Outlet
from fedmill_client.site.task import Task
from fedmill_client.transport.connection import path

log = logging.getLogger("fedmill_client.agent")


@dataclass(frozen=True)
class Ending:
    outcome: str
    """answered, late, failed, declined, or interrupted by the agent's stop."""
    details: str | None = None
    is_known: bool = True
    """Whether the coordinator knows, and so will not offer the task again at once."""


@dataclass(frozen=True)
class Job:
    task: Task
    watch: Watch
    settings: Settings
    outlet: Outlet
    intake: Intake
    handlers: Pool

    def run(self) -> Ending:
        """Whatever goes wrong ends this task alone."""
        try:
            return self._attempt()
        except Stopping:
            return Ending(self.watch.outcome or "interrupted")
        except Exception as error:
            log.exception("%s: the coordinator cannot be told of the failure", self.task)
            return Ending("failed", str(error), is_known=False)
        finally:
            self.watch.close()

    def _attempt(self) -> Ending:
        try:
            site = self._admit()
            if self.task.kind == "analyse":
                return self._analyse(site)
            self._run_app(site)
        except Late:
            return Ending("late", "the run has gone on without it, so the work was stopped")
        except PolicyError as error:
            return Ending("declined", error.detail)
        except AppFault as fault:
            return self._fail(fault)
        except Stopping:
            raise
        except Exception as error:
            log.exception("%s: the agent could not do it", self.task)
            return self._fail(AppFault("the agent could not do the task", str(error)))
        if self.watch.outcome is None:
            return self._fail(AppFault("the app returned without an answer"))
        # An update that would pass the run's privacy budget declines the run, and its receipt is not accepted.
        if self.watch.outcome == "late" and self.task.run in self.outlet.gate.declined:
            return Ending("declined")
        return Ending(self.watch.outcome)

    def _admit(self) -> SiteFile:
        self.settings.refresh()
        site = self.settings.site
        if refusal := admission.refusal(site, self.task.spec):
            self._send(lambda: self.outlet.gate.decline(self.task, refusal.detail, refusal.key))
            raise refusal
        return site

    def _analyse(self, site: SiteFile) -> Ending:
        def compute(limits: Limits) -> analyses.Computed:
            with self._handler_of(analyses.app_of(site)) as handler:
                computed = analyses.compute(self.task, limits, site, handler, self.watch)
            self.settings.refresh()
            return computed

        if self.task["request"] is None:
            raise Late
        self.watch.follow(self._is_wanted)
        try:
            self.watch.note(self.watch.call(lambda: self.outlet.analyse_by(self.task, compute)))
        except (AlreadyAnswered, NotFound, Pruned, TooLate):
            raise Late from None
        except Invalid as error:
            # The outlet has told the operator why, in words that hold no data.
            log.warning("%s: it cannot be answered", self.task, exc_info=True)
            return Ending("failed", error.detail, is_known=isinstance(error, DataError))
        return Ending(str(self.watch.outcome))

    def _run_app(self, site: SiteFile) -> None:
        self.watch.follow(self._is_wanted)
        if not self.watch.call(lambda: self.intake.fetch(self.task), patience=0):
            raise Late
        app = site.apps[self.task.spec["app"]]
        with TaskFolder(site) as folder:
            (self._run_handler if app.handler else self._run_command)(app, folder)

    def _run_command(self, app: App, folder: TaskFolder) -> None:
        self.watch.call(lambda: commands.lay_out(app, self.task, folder, self.outlet), patience=0)
        commands.run(app, folder, self._environment(app), self.watch)
        self.settings.refresh()
        try:
            self.watch.note(self.watch.call(commands.answer_of(self.task, folder, self.outlet)))
        except Invalid as error:
            raise BadAnswer(error.detail) from None

    def _run_handler(self, app: App, folder: TaskFolder) -> None:
        task, watch = self.task, self.watch
        watch.call(lambda: folder.add_model(task, self.outlet), patience=0)
        folder.hand_over(dict(task))
        with self._handler_of(app) as handler:
            order = {"folder": str(folder.path), "never_send": self.outlet.never_send, "trial": False}
            replies = Replies(task, folder, self.outlet, watch, handler.receipts, self.settings.refresh)
            handler.work(order, replies, watch)

    @contextmanager
    def _handler_of(self, app: App) -> Iterator[Handler]:
        handler = self.handlers.take(app, self.task.run) or Handler(app, self._environment(app))
        try:
            handler.runs.add(self.task.run)
            if not handler.is_idle:
                handler.load(self.watch)
            if self.watch.is_late:
                raise Late
            yield handler
        finally:
            self.handlers.give_back(handler)

    def _environment(self, app: App) -> dict[str, str]:
        return environment_without(self.settings.token) | app.variables

    def _is_wanted(self) -> bool:
        """Unlike a word of progress, this asks without telling anything."""
        connection = self.outlet.gate.connection
        try:
            return bool(connection.call("GET", path("tasks", self.task.id), patience=0)["state"] == "open")
        except NotFound:
            return False

    def _fail(self, fault: AppFault) -> Ending:
        """Only the fault's summary leaves: what an app prints or raises may quote the data."""
        if self.watch.outcome is not None or self.watch.is_late:
            return Ending(self.watch.outcome or "late", str(fault))
        reason = f"{fault.summary}; the site's log has the details"
        self._send(lambda: self.task.fail(reason))
        return Ending("failed", str(fault))

    def _send(self, word: Callable[[], None]) -> None:
        try:
            self.watch.call(word)
        except (AlreadyAnswered, NotFound) as error:
            log.warning("%s: %s", self.task, error)

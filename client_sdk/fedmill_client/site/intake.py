"""Asks the coordinator for work, and lets in only what the site's policy allows."""

import base64
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from fedmill_client.data import SiteData
from fedmill_client.errors import FedmillError, Forbidden, NotFound, PolicyError, Pruned, RunOver
from fedmill_client.records import Json
from fedmill_client.site.outlet import Outlet
from fedmill_client.site.spending import with_budgets
from fedmill_client.site.task import Task
from fedmill_client.transport.connection import BRIEF, ENDLESS, log, path
from fedmill_client.wire.features import FEATURES
from fedmill_client.wire.values import ValueType

POLL_SECONDS = 30
"""Below the idle timeout of the usual proxies."""
RUNS_CACHED = 8
"""A loop over all runs is not told when one ends, so it keeps the models of those that it served last."""


class Intake:
    def __init__(self, outlet: Outlet, data: SiteData, types: Sequence[ValueType]) -> None:
        self._outlet, self._gate, self._data, self._types = outlet, outlet.gate, data, types
        self._connection = outlet.gate.connection
        self._warned: set[tuple[str, str, str]] = set()
        self._served: list[tuple[str, str]] = []
        """The runs of the latest tasks from ``any_run``, each with the site, the newest last."""

    def of_run(self, run: str, kinds: Sequence[str], follow: bool) -> Iterator[Task]:
        site, run_id, compresses = None, None, False
        with suppress(RunOver):
            task = self._first_task(run, self._asking(kinds, follow=follow, fetches=True), ENDLESS)
            if task is None and self._gate.policy.is_set:
                self._judge_early(run)
            # From here on the run is known to have existed, so a 404 means that it has been deleted.
            with suppress(NotFound):
                while True:
                    run_id = run_id if task is None else task.get("run_id")
                    if task is not None and self.fetch(task):
                        site, compresses = task.site, bool(task.compression)
                        yield task
                    # To ask by name once more would put the site back in.
                    if run in self._gate.declined:
                        break
                    asking = self._asking(kinds, follow=follow, fetches=True)
                    task = self._poll(run, asking, POLL_SECONDS, ENDLESS, run_id)
        if site is not None:
            may_go_on = compresses and self._may_be_extended(run)
            (self._gate.cache.retire if may_go_on else self._gate.cache.clear)(run, site)
        if unseen := self._gate.declined.pop(run, None):
            raise unseen

    def of_all_runs(self, kinds: Sequence[str]) -> Iterator[Task]:
        while True:
            if (task := self.any_run(kinds)) and self.fetch(task):
                yield task

    def next_task(self, run: str, wait: float, kinds: Sequence[str]) -> Task | None:
        until, asking = time.monotonic() + wait, self._asking(kinds, follow=False)
        with suppress(RunOver):
            task = self._first_task(run, asking, wait)
            while task is None and (left := until - time.monotonic()) > 0:
                task = self._poll(run, asking, left, max(left, BRIEF))
            return task
        return None

    def any_run(
        self,
        kinds: Sequence[str],
        wait: float = POLL_SECONDS,
        patience: float = ENDLESS,
        skip: Collection[str] = (),
        apps_only: bool = False,
    ) -> Task | None:
        """One request, for a task of the run whose turn it is. None also if the policy has declined that run."""
        self._outlet.resume(None, patience)
        fields = self._connection.call(
            "POST",
            path("tasks"),
            patience=patience,
            skip=",".join(skip) or None,
            after=self._served[-1][0] if self._served else None,
            apps_only=apps_only or None,
            wait=_seconds(wait),
            **self._asking(kinds, fetches=True),
        )
        if fields is None:
            return None
        served = (fields["run"], fields["site"])
        self._served = [*(other for other in self._served if other != served), served]
        if len(self._served) > RUNS_CACHED and self._served[0][0] not in skip:
            self._gate.cache.drop_models(*self._served.pop(0))
        with suppress(PolicyError):
            return self._admit_if_new(fields)
        return None

    def by_id(self, id: str) -> Task:
        return self._admit(self._connection.call("GET", path("tasks", id), patience=ENDLESS))

    def fetch(self, task: Task) -> bool:
        """Downloads the model before the site's code asks, since that of a task that closes meanwhile may be pruned.

        False if it is too late for that.
        """
        if task.kind not in ("train", "evaluate"):
            return True
        try:
            with self._outlet.model(task):
                return True
        except (Pruned, NotFound, Forbidden) as error:
            log.warning("site %s was too late: %s", task.site, error)
            return False

    def _may_be_extended(self, run: str) -> bool:
        """Whether a run that this site has left is still there, and not cancelled. In an outage, it may be."""
        with suppress(FedmillError):
            listed = self._connection.items(path("runs"))
            return any(one["name"] == run and one["state"] != "cancelled" for one in listed)
        return True

    def _first_task(self, run: str, asking: Json, wait: float) -> Task | None:
        """Waits for the run to exist, and asks it once."""
        until, warned, patience = time.monotonic() + wait, False, max(wait, BRIEF)
        self._gate.declined.pop(run, None)
        while True:
            try:
                return self._poll(run, asking, 0, patience)
            except NotFound as error:
                if not warned:
                    log.warning("%s; waiting for it", error)
                warned, left = True, until - time.monotonic()
                time.sleep(min(max(left, 0), 1))
                if left <= 1:
                    return None

    def _poll(
        self, run: str, asking: Json, wait: float, patience: float, run_id: int | None = None
    ) -> Task | None:
        self._outlet.resume(run, patience)
        fields = self._connection.of_run(run_id).call(
            "POST", path("runs", run, "tasks"), patience=patience, wait=_seconds(wait), **asking
        )
        return None if fields is None else self._admit_if_new(fields)

    def _asking(self, kinds: Sequence[str], *, follow: bool | None = None, fetches: bool = False) -> Json:
        """One that ``fetches`` each model at once has a small one sent along, unless the coordinator is older."""
        asking = {"kinds": ",".join(kinds), "follow": follow, "supports": ",".join(FEATURES) or None}
        return asking | (
            {"inline": True, "has": ",".join(self._gate.cache.latest) or None} if fetches else {}
        )

    def _admit_if_new(self, fields: Json) -> Task | None:
        file = fields.pop("model_file", None)
        task = self._admit(fields)
        if not self._outlet.is_new(task):
            return None
        if file:
            with suppress(ValueError):
                self._gate.cache.expect(task.model_sha256, base64.b64decode(file))
        return task

    def _admit(self, fields: Mapping[str, Any]) -> Task:
        self._gate.site = fields["site"]
        self._judge(fields)
        return Task(with_budgets(self._gate, fields), self._outlet, self._data, self._types, self._warned)

    def _judge_early(self, run: str) -> None:
        """Better that both ends learn of a refusal now than when the run starts. An older coordinator shows no spec."""
        outlines = self._connection.retry(
            lambda: list(self._connection.items(path("runs"), specs=True)), ENDLESS
        )
        for outline in outlines:
            if outline["name"] == run and "spec" in outline:
                self._gate.find_site(ENDLESS)
                self._judge(outline)

    def _judge(self, subject: Mapping[str, Any]) -> None:
        try:
            self._gate.policy.check(self._gate.terms(subject))
        except PolicyError as error:
            self._gate.refuse(subject, error)
            raise


def _seconds(wait: float) -> float:
    return round(min(wait, POLL_SECONDS), 3)

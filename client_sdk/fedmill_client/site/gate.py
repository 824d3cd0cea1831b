"""Where bytes leave a site. Each request that has content is written to the audit first."""

import hashlib
import logging
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, TypeVar

from fedmill_client.errors import (
    BudgetSpent,
    Conflict,
    FedmillError,
    Forbidden,
    NotFound,
    PolicyError,
    Pruned,
    RunOver,
    UnknownRoute,
)
from fedmill_client.records import Json, TaskFields
from fedmill_client.site import audit
from fedmill_client.site.outgoing import Outgoing
from fedmill_client.site.policy import Policy
from fedmill_client.site.policy.rule import Terms
from fedmill_client.site.state import StateDirectory, default_folder, safe_name
from fedmill_client.transport import uploads
from fedmill_client.transport.connection import BRIEF, ENDLESS, Connection, PathLike, encode, path
from fedmill_client.transport.downloads import Cache
from fedmill_client.transport.model_headers import tensor_names

T = TypeVar("T")
Subject = Mapping[str, Any]
"""A task, or a run's outline."""

log = logging.getLogger("fedmill_client")


class _PolicyChanged(Conflict):
    """What was about to leave has been screened by a policy that is no longer in force."""


class Gate:
    def __init__(
        self,
        connection: Connection,
        cache: Cache,
        policy: Policy,
        state_dir: PathLike | StateDirectory | None,
    ) -> None:
        self.connection, self.cache, self.policy = connection, cache, policy
        if state_dir is not None and not isinstance(state_dir, StateDirectory):
            state_dir = StateDirectory(state_dir)
        self._chosen = state_dir
        self.declined: dict[str, PolicyError | None] = {}
        """The runs declined since they were last asked by name, each with any refusal that nobody has seen."""
        self._tensor_names = lru_cache(64)(self._read_tensor_names)
        self._screening = threading.local()

    @cached_property
    def site(self) -> str:
        """The token's site, or an operator's name. It costs a request, unless a task has set it."""
        return self.find_site(BRIEF)

    def find_site(self, patience: float) -> str:
        if "site" not in vars(self):
            caller = self.connection.call("GET", path("whoami"), patience=patience)
            self.site = str(caller["site"] or caller["name"])
        return self.site

    @property
    def audits(self) -> bool:
        return self.policy.is_set or (self._chosen is not None and not self._chosen.is_scratch)

    def state(self, site: str) -> StateDirectory:
        return self._chosen or StateDirectory(self._defaults / safe_name(site))

    def may_hold(self, folder: str) -> bool:
        """False if the site's state directory surely has no such folder. Needs no request for the site's name."""
        if self._chosen:
            return self._chosen.find(folder) is not None
        return any(self._defaults.glob(f"*/{folder}"))

    def terms(self, subject: Subject) -> Terms:
        run, run_id, site = self._identify(subject)
        task, spec = TaskFields(subject) if "run" in subject else None, subject.get("spec") or {}
        model = subject.get("model") or "latest"
        has_model = task.kind in ("train", "evaluate") if task else not spec.get("analysis")
        return Terms(
            run,
            run_id,
            site,
            subject.get("project"),
            spec,
            self.state(site),
            self.policy,
            task,
            lambda: self._model_names(run, run_id, model) if has_model else None,
        )

    def under_policy(self, screen_and_send: Callable[[], T]) -> T:
        """Begins it anew if the policy changes before all has left, as it may while an outage holds an answer up."""
        outer = getattr(self._screening, "policy", None)
        try:
            while True:
                self._screening.policy = self.policy
                with suppress(_PolicyChanged):
                    return screen_and_send()
        finally:
            self._screening.policy = outer

    def record(self, subject: Subject, entry: Json) -> None:
        self._require_same_policy()
        if self.audits:
            run, run_id, site = self._identify(subject)
            place = {"run": run, "run_id": run_id, "site": site, "round": subject.get("round")}
            if "run" in subject:
                place |= {"task": subject["id"], "model": subject.get("model")}
            audit.append(self.state(site), {"coordinator": self.connection.url, **place, **entry})

    def send(
        self,
        subject: Subject,
        method: str,
        route: str,
        body: Any,
        entry: Json,
        patience: float | None = ENDLESS,
    ) -> Any:
        """Records a JSON body, sends it and returns the answer. With no ``patience`` it is tried once."""
        content, connection = encode(body), self._connection_for(subject, route)
        self.record(subject, {**entry, "bytes": len(content), "sha256": hashlib.sha256(content).hexdigest()})

        def attempt() -> Any:
            self._require_same_policy()
            headers = {"Content-Type": "application/json"}
            return connection.json(connection.send(method, route, content=content, headers=headers))

        return attempt() if patience is None else connection.retry(attempt, patience)

    def upload(
        self,
        subject: Subject,
        route: str,
        file: uploads.File,
        entry: Json,
        patience: float = ENDLESS,
        **params: Any,
    ) -> Any:
        """As ``send``, for a file."""
        sha256 = params.pop("sha256", None) or uploads.digest(file)
        self.record(subject, {**entry, "bytes": file.size, "sha256": sha256})
        connection = self._connection_for(subject, route)
        return uploads.upload(
            connection, route, file, patience, self._require_same_policy, **params, sha256=sha256
        )

    def decline(
        self, subject: Subject, reason: str, key: str | None = None, *, budget_spent: bool = False
    ) -> None:
        """Takes the site out of the run. With a ``key`` the reason is fedmill's own, and not free text."""
        outgoing = Outgoing("decline", message=reason[:2000])
        if key is None:
            outgoing = self.policy.screen(outgoing, self.terms(subject))
        run = self._identify(subject)[0]
        body = {"reason": said(outgoing), **({"budget_spent": True} if budget_spent else {})}
        entry = {**outgoing.entry(), "declined": {"key": key, **body}}
        # A run that is gone or over waits for nobody, and an older coordinator has no such route.
        with suppress(NotFound, RunOver, UnknownRoute):
            self.send(subject, "POST", path("runs", run, "decline"), body, entry)
        self.declined.setdefault(run, None)

    def refuse(self, subject: Subject, error: PolicyError, *, later: bool = False) -> None:
        """Declines what the policy refuses. With ``later``, the loop over that run is to raise the error."""
        run, _, site = self._identify(subject)
        self.declined[run] = error if later else None
        log.warning("site %s declines run %s: %s", site, run, error)
        try:
            self.decline(subject, error.detail, error.key, budget_spent=isinstance(error, BudgetSpent))
        except FedmillError as failure:
            log.warning("site %s could not tell the coordinator so: %s", site, failure)

    def _require_same_policy(self) -> None:
        screened_by: Policy | None = getattr(self._screening, "policy", None)
        if screened_by is not None and screened_by.document != self.policy.document:
            raise _PolicyChanged("the site's policy has changed")

    @cached_property
    def _defaults(self) -> Path:
        return default_folder(self.connection.url)

    def _identify(self, subject: Subject) -> tuple[str, int | None, str]:
        if "run" in subject:
            return subject["run"], subject.get("run_id"), subject["site"]
        return subject["name"], subject.get("id"), self.site

    def _connection_for(self, subject: Subject, route: str) -> Connection:
        """A route that names the run must not reach a later run of that name."""
        run_id = subject.get("run_id" if "run" in subject else "id")
        return self.connection.of_run(run_id) if route.startswith("/v1/runs/") else self.connection

    def _model_names(self, run: str, run_id: int | None, model: str) -> Sequence[str] | None:
        with suppress(NotFound, Pruned, Conflict, Forbidden):
            return self._tensor_names(run, run_id, model)
        return None

    def _read_tensor_names(self, run: str, run_id: int | None, model: str) -> Sequence[str]:
        patience = BRIEF if model == "latest" else ENDLESS
        return tensor_names(self.connection.of_run(run_id), run, model, patience)


def said(outgoing: Outgoing) -> str:
    """The reason that goes with a failure or a decline, which cannot be empty."""
    if "message" in outgoing.withheld.get("messages", ()):
        return "the site's policy withholds the reason"
    return outgoing.message if outgoing.message and outgoing.message.strip() else "no reason given"

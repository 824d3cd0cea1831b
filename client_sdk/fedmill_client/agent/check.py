"""Tries out a site's connection, apps and data, and says what each run would make leave. It sends none of that."""

import os
import shutil
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from fedmill_client.agent import admission, proposals
from fedmill_client.agent.handlers import Handler
from fedmill_client.agent.processes import AppFault, environment_without
from fedmill_client.agent.site_file import App, SiteFile
from fedmill_client.agent.task_folder import TaskFolder
from fedmill_client.agent.watch import Watch
from fedmill_client.data import SiteData, files
from fedmill_client.errors import FedmillError, Forbidden, Invalid, InvalidSpec, Transient
from fedmill_client.files.spec_file import read_spec
from fedmill_client.records import Json
from fedmill_client.site.gate import Gate
from fedmill_client.site.policy import Policy
from fedmill_client.site.policy.rule import Terms
from fedmill_client.site.state import StateDirectory
from fedmill_client.transport.connection import Connection, path
from fedmill_client.transport.downloads import Cache

_UNLIMITED = {"metrics": ["*"], "extras": ["*"], "share_models": True}
"""Describes what leaves a site that has no policy."""


@dataclass(frozen=True)
class Finding:
    subject: str
    verdict: str
    """ok, ignored, declined or failed."""
    detail: str
    leaves: list[str] = field(default_factory=list)

    @property
    def is_fine(self) -> bool:
        return self.verdict in ("ok", "ignored")


def examine(site: SiteFile, spec_file: Path | None = None) -> Iterator[Finding]:
    """Of the site's runs that have not ended, or of that one spec."""
    spec = None if spec_file is None else read_spec(spec_file)
    with ExitStack() as exits:
        scratch = Path(exits.enter_context(tempfile.TemporaryDirectory()))
        trial = _Trial(site, scratch, exits)
        yield trial.coordinator()
        yield from trial.folders()
        yield from map(trial.app, site.apps.values())
        if spec is not None:
            yield trial.spec(spec, str(spec_file))
        else:
            yield from trial.runs()


class _Trial:
    def __init__(self, site: SiteFile, scratch: Path, exits: ExitStack) -> None:
        self._site, self._scratch, self._exits = site, scratch, exits
        self._gate: Gate | None = None
        self._environment = environment_without(None)
        self._handlers: dict[str, Handler] = {}
        self._broken: set[str] = set()
        self._watch = Watch(threading.Event())

    def coordinator(self) -> Finding:
        site = self._site
        try:
            self._environment = environment_without(token := site.read_token())
            connection = self._exits.enter_context(
                closing(Connection(site.url, token, site.ca, site.cert, 0))
            )
            caller = connection.call("GET", path("whoami"))
            if not caller["site"]:
                raise Forbidden(f"the token has the role {caller['role']}; an agent needs a site's token")
        except FedmillError as error:
            remedy = "; check url, the firewall and HTTPS_PROXY" if isinstance(error, Transient) else ""
            return Finding("coordinator", "failed", error.detail + remedy)
        self._gate = Gate(connection, Cache(self._scratch, connection), site.policy, site.state_dir)
        self._gate.site = caller["site"]
        return Finding("coordinator", "ok", f"{connection.url} knows the token as the site {caller['site']}")

    def folders(self) -> Iterator[Finding]:
        site = self._site
        for key, folder in {"state_dir": site.state_dir, "work_dir": site.work_dir}.items():
            nearest = next(one for one in (folder, *folder.parents) if os.access(one, os.F_OK))
            if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
                yield Finding(key, "failed", f"this user cannot write in {nearest}")
            elif key == "state_dir" or not folder.is_relative_to(site.state_dir):
                yield Finding(key, "ok", f"{folder} can be written to")
        if (root := site.data_root) is not None:
            is_open = os.access(root, os.R_OK | os.X_OK) and root.is_dir()
            detail = f"{root} can be read" if is_open else f"{root} is no folder that this user can read"
            yield Finding("data_root", "ok" if is_open else "failed", detail)

    def app(self, app: App) -> Finding:
        """A handler is imported. A command is not run, since it has no task."""
        try:
            if app.handler:
                handler = self._handlers[app.name] = Handler(app, self._environment | app.variables)
                self._exits.callback(handler.stop)
                handler.load(self._watch)
                return Finding(f"app {app.name}", "ok", f"{app.handler} can be imported")
            return Finding(f"app {app.name}", "ok", f"{_program(app)} is there; it has not been run")
        except AppFault as fault:
            self._broken.add(app.name)
            return Finding(f"app {app.name}", "failed", str(fault))

    def runs(self) -> Iterator[Finding]:
        if (gate := self._gate) is None:
            return
        runs = [
            run
            for run in gate.connection.items(path("runs"), specs=True)
            if run["state"] not in admission.ENDED
        ]
        if not runs:
            yield Finding("runs", "ok", "the site is in none yet; try a spec with --spec")
        for run in runs:
            if "spec" not in run:
                raise Invalid("the coordinator is too old for an agent; upgrade it")
            finding = self._judge(gate.terms(run), run["data"])
            if run["declined"] is not None and finding.verdict == "ok":
                again = "the agent asks again once its policy or apps have changed"
                finding = replace(finding, verdict="declined", detail=f"earlier: {run['declined']}; {again}")
            yield finding

    def spec(self, spec: Json, source: str) -> Finding:
        """A spec as its author wrote it, which the coordinator has not checked."""
        site = self._gate.site if self._gate else "SITE"
        name, state = str(spec.get("name", source)), StateDirectory(self._site.state_dir)
        try:
            if self._gate and not proposals.names(spec, site):
                return Finding(f"run {name}", "ignored", f"it does not name the site {site}")
            whole = proposals.spelt_out(spec)
            terms = Terms(name, None, site, whole["project"], whole, state, self._site.policy)
            return self._judge(terms, proposals.descriptor(spec, site) if self._gate else None)
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise InvalidSpec(f"{source} is not a spec that a coordinator would take: {error!r}") from None

    def _judge(self, terms: Terms, descriptor: Json | None) -> Finding:
        subject, spec, policy = f"run {terms.run}", terms.spec, self._site.policy
        if not admission.is_for_agents(spec):
            return Finding(subject, "ignored", "it names no app, so the agent leaves it alone")
        if refusals := [*filter(None, [admission.refusal(self._site, spec)]), *policy.refusals(terms)]:
            return Finding(subject, "declined", "; ".join(refusal.detail for refusal in refusals))
        leaves = (policy if policy.is_set else Policy.load(_UNLIMITED)).describe(terms)
        if not spec.get("analysis"):
            leaves += _course_of(spec)
        app = self._site.apps.get(spec.get("app") or "")
        if app and app.name in self._broken:
            return Finding(subject, "failed", f"its app {app.name} does not work", leaves)
        try:
            data = f"; {self._try_data(app, descriptor)}" if descriptor else ""
        except (AppFault, FedmillError) as error:
            return Finding(subject, "failed", f"its data cannot be used: {error}", leaves)
        by = f"the app {app.name}" if app else "the agent itself"
        return Finding(subject, "ok", f"of the project {terms.project}, served by {by}{data}", leaves)

    def _try_data(self, app: App | None, descriptor: Json) -> str:
        uri = descriptor["uri"]
        if app and app.handler:
            # In the handler's own process, which may be another user's, with backends and transforms of its own.
            shared = self._site.work_dir.is_dir() and not self._site.work_dir.is_relative_to(
                self._site.state_dir
            )
            with TaskFolder(self._site if shared else replace(self._site, work_dir=self._scratch)) as folder:
                folder.hand_over({"data": descriptor})
                order = {"folder": str(folder.path), "never_send": [], "trial": True}
                self._handlers[app.name].work(order, lambda _: {}, self._watch)
        elif app and (files.scheme_of(uri) != "file" or descriptor.get("transform")):
            return f"{uri} is for the command to read"
        elif app:
            files.locate(uri, app.data_root)
            return f"{uri} is there"
        else:
            SiteData(self._site.data_root or "").table(descriptor)
        return f"{uri} has the declared fields"


def _program(app: App) -> str:
    program, search = app.command[0], app.variables.get("PATH", os.environ.get("PATH"))
    if (found := shutil.which(str(app.folder / program) if "/" in program else program, path=search)) is None:
        raise AppFault(f"{program} is not a program that this user can run")
    return found


def _course_of(spec: Mapping[str, Any]) -> list[str]:
    seen = "" if spec.get("secure") else ", which the coordinator can read"
    rounds = f"each of {spec['rounds']} rounds" if spec.get("rounds") else "each round"
    scores = (
        ["The site also scores models, and their figures leave."] if spec.get("evaluate") is not None else []
    )
    return [f"An update leaves in {rounds}{seen}.", *scores]

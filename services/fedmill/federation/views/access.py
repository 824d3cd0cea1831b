"""Sites, projects, tokens, workers and events."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import Field
from sqlalchemy import ColumnElement, select

from fedmill.federation import workers
from fedmill.federation.access.authorization import within
from fedmill.federation.access.tokens import Caller, Role
from fedmill.federation.views.base import Page, ProjectName, RunName, SiteName, View, Window, page
from fedmill.storage import tables
from fedmill.storage.store import Transaction

Secret = Annotated[str, Field(examples=["fm_site_…"], description="Shown this once; only its hash is kept.")]


class Site(View):
    name: SiteName
    created_at: datetime
    last_seen_at: datetime | None
    """Its latest request, to within a few seconds."""


class NewSite(View):
    name: SiteName
    token: Secret


class Project(View):
    name: ProjectName
    sites: Annotated[list[str] | Literal["*"], Field(examples=[["oslo", "bergen"]])]
    """`"*"` is every site, present and future."""
    created_at: datetime


class Token(View):
    name: Annotated[str, Field(examples=["grafana"])]
    role: Role
    site: SiteName | None
    project: ProjectName | None
    issued_at: datetime
    """When its present secret was made."""
    expires_at: datetime | None
    revoked_at: datetime | None


class NewToken(Token):
    token: Secret


class Worker(View):
    name: Annotated[str, Field(examples=["gpu-1:4711"])]
    device: Annotated[str, Field(examples=["cuda:0"])]
    hardware: str
    alive: bool
    """Whether it has sent a heartbeat lately."""
    jobs_done: int
    """For a token that has a project, this and the next two count only that project's jobs."""
    job_seconds: float
    bytes_written: int
    started_at: datetime
    last_seen_at: datetime


class Event(View):
    id: int
    at: datetime
    actor: Annotated[str, Field(examples=["admin"])]
    """The name of the token that caused it, or `fedmill`."""
    kind: Annotated[str, Field(examples=["round.completed"])]
    run: RunName | None
    project: ProjectName | None
    detail: Annotated[dict[str, Any], Field(examples=[{"round": 3, "model": "v3"}])]


def list_sites(tx: Transaction, window: Window, project: tables.Project | None) -> Page[Site]:
    scope = [tables.Site.name.in_(project.sites)] if project and project.sites is not None else []
    query = select(tables.Site).where(*scope)
    return page(tx, query, tables.Site.id, window, lambda rows: [Site.of(row) for row in rows])


def show_project(project: tables.Project) -> Project:
    return Project.of(project, sites=project.sites or "*")


def list_projects(tx: Transaction, caller: Caller, window: Window) -> Page[Project]:
    query = select(tables.Project).where(within(caller, tables.Project.name))
    return page(tx, query, tables.Project.id, window, lambda rows: list(map(show_project, rows)))


def list_tokens(tx: Transaction, window: Window) -> Page[Token]:
    return page(
        tx, select(tables.Token), tables.Token.id, window, lambda rows: [Token.of(row) for row in rows]
    )


def list_workers(tx: Transaction, caller: Caller, window: Window) -> Page[Worker]:
    return page(
        tx,
        select(tables.Worker),
        tables.Worker.id,
        window,
        lambda rows: [
            Worker.of(row, alive=workers.is_alive(row), **workers.totals(row, caller.project)._asdict())
            for row in rows
        ],
    )


def list_events(tx: Transaction, run: tables.Run, window: Window, tail: int | None = None) -> Page[Event]:
    """With ``tail``, only that many of the newest."""
    return _events(tx, [tables.Event.run_id == run.id], window, tail)


def list_all_events(
    tx: Transaction, caller: Caller, project: str | None, window: Window, tail: int | None
) -> Page[Event]:
    scope = [within(caller, tables.Event.project), *([tables.Event.project == project] if project else [])]
    return _events(tx, scope, window, tail)


def _events(
    tx: Transaction, scope: list[ColumnElement[bool]], window: Window, tail: int | None
) -> Page[Event]:
    if tail is not None:
        newest = select(tables.Event.id).where(*scope).order_by(tables.Event.id.desc())
        window = Window(window.limit, max(window.after, tx.scalar(newest.offset(tail).limit(1)) or 0))
    query = select(tables.Event).where(*scope)
    return page(tx, query, tables.Event.id, window, lambda rows: [Event.of(row) for row in rows])

"""Sites, projects, tokens, workers and events."""

from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import Field
from sqlalchemy import ColumnElement, case, func, select

from fedmill.federation import workers
from fedmill.federation.access.authorization import within
from fedmill.federation.access.tokens import Caller, Role, is_usable
from fedmill.federation.views.base import Page, ProjectName, RunName, SiteName, View, Window, page
from fedmill.storage import tables
from fedmill.storage.store import Transaction

Secret = Annotated[str, Field(examples=["fm_site_…"], description="Shown this once; only its hash is kept.")]


class Site(View):
    name: SiteName
    access: Literal["granted", "expired", "revoked"]
    """`granted` while any of its tokens works."""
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


class Job(View):
    run: RunName
    round: int
    stage: Annotated[str, Field(examples=["aggregate"])]
    started_at: datetime | None
    """When a worker first took it."""


class Worker(View):
    name: Annotated[str, Field(examples=["gpu-1:4711"])]
    device: Annotated[str, Field(examples=["cuda:0"])]
    hardware: str
    alive: bool
    """Whether it has sent a heartbeat lately."""
    job: Job | None
    """What it is busy with. A token that has a project is shown only that project's."""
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
    return page(tx, query, tables.Site.id, window, lambda rows: _sites(tx, rows))


def _sites(tx: Transaction, rows: Sequence[tables.Site]) -> list[Site]:
    token = tables.Token
    best = func.min(case((is_usable(), 0), (token.revoked_at.is_(None), 1), else_=2))
    query = select(token.site, best).where(token.site.in_([row.name for row in rows])).group_by(token.site)
    ranks = dict(tx.execute(query).all())
    return [Site.of(row, access=("granted", "expired", "revoked")[ranks.get(row.name, 2)]) for row in rows]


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
    job, run = tables.Job, tables.Run
    held = select(job, run.name).join(run, run.id == job.run_id).where(within(caller, run.project))
    held = held.where(~job.done, job.fence.is_not(None), job.available_at > tables.now())
    jobs = {one.worker: Job.of(one, run=name, started_at=one.claimed_at) for one, name in tx.execute(held)}

    def show(row: tables.Worker) -> Worker:
        totals = workers.totals(row, caller.project)._asdict()
        return Worker.of(row, alive=workers.is_alive(row), job=jobs.get(row.name), **totals)

    return page(tx, select(tables.Worker), tables.Worker.id, window, lambda rows: list(map(show, rows)))


def list_events(
    tx: Transaction, run: tables.Run, window: Window, tail: int | None = None, before: int | None = None
) -> Page[Event]:
    """With ``tail``, only that many of the newest, or of those that precede the id ``before``."""
    earlier = [] if before is None else [tables.Event.id < before]
    return _events(tx, [tables.Event.run_id == run.id, *earlier], window, tail)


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

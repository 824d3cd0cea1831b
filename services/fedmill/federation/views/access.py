"""Sites, tokens, workers and events."""

from datetime import datetime
from typing import Annotated, Any

from pydantic import Field
from sqlalchemy import select

from fedmill.federation import workers
from fedmill.federation.access.tokens import Role
from fedmill.federation.views.base import Page, RunName, SiteName, View, Window, page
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


class Token(View):
    name: Annotated[str, Field(examples=["grafana"])]
    role: Role
    site: SiteName | None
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
    detail: Annotated[dict[str, Any], Field(examples=[{"round": 3, "model": "v3"}])]


def list_sites(tx: Transaction, window: Window) -> Page[Site]:
    return page(tx, select(tables.Site), tables.Site.id, window, lambda rows: [Site.of(row) for row in rows])


def list_tokens(tx: Transaction, window: Window) -> Page[Token]:
    return page(
        tx, select(tables.Token), tables.Token.id, window, lambda rows: [Token.of(row) for row in rows]
    )


def list_workers(tx: Transaction, window: Window) -> Page[Worker]:
    return page(
        tx,
        select(tables.Worker),
        tables.Worker.id,
        window,
        lambda rows: [Worker.of(row, alive=workers.is_alive(row)) for row in rows],
    )


def list_events(
    tx: Transaction, run: tables.Run | None, window: Window, tail: int | None = None
) -> Page[Event]:
    """A run's events, or everyone's. With ``tail``, only that many of the newest."""
    scope = [tables.Event.run_id == run.id] if run else []
    if tail is not None:
        newest = select(tables.Event.id).where(*scope).order_by(tables.Event.id.desc())
        window = Window(window.limit, max(window.after, tx.scalar(newest.offset(tail).limit(1)) or 0))
    query = select(tables.Event).where(*scope)
    return page(tx, query, tables.Event.id, window, lambda rows: [Event.of(row) for row in rows])

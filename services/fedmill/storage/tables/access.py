"""Sites, projects, tokens and the event log."""

from datetime import datetime

from sqlalchemy import JSON, CheckConstraint, ForeignKey, Index
from sqlalchemy.orm import Mapped, mapped_column

from fedmill.storage.tables.base import Count, Created, Json, LaterCount, Serial, Table, partial_index


class Installation(Table):
    """One row. Its id is the folder of this database's blobs, so a sweep never touches another's."""

    __tablename__ = "installation"

    id: Mapped[str] = mapped_column(primary_key=True)


class Site(Table):
    __tablename__ = "sites"

    id: Mapped[Serial]
    name: Mapped[str] = mapped_column(unique=True)
    created_at: Mapped[Created]
    last_seen_at: Mapped[datetime | None]


class Project(Table):
    """Other tables name it in a column ``project``. Whoever adds such a row holds this one's lock."""

    __tablename__ = "projects"

    id: Mapped[Serial]
    name: Mapped[str] = mapped_column(unique=True)
    sites: Mapped[list[str] | None] = mapped_column(JSON(none_as_null=True))
    """Null for every site, present and future."""
    created_at: Mapped[Created]


class Token(Table):
    __tablename__ = "tokens"
    __table_args__ = (
        CheckConstraint("(role = 'site') = (site IS NOT NULL)", name="site_role"),
        partial_index("ix_tokens_revoked", "site", where="revoked_at IS NOT NULL"),
    )

    id: Mapped[Serial]
    name: Mapped[str] = mapped_column(unique=True)
    role: Mapped[str]
    site: Mapped[str | None] = mapped_column(ForeignKey("sites.name"), index=True)
    project: Mapped[str | None]
    """The only project that exists for it."""
    digest: Mapped[str] = mapped_column(unique=True)
    issued_at: Mapped[Created]
    expires_at: Mapped[datetime | None]
    revoked_at: Mapped[datetime | None]
    revocations: Mapped[LaterCount]
    """So that reviving a token does not revive the requests that were under way when it was revoked."""


class Event(Table):
    """Append-only. An event outlives its run, and keeps the run's name."""

    __tablename__ = "events"
    __table_args__ = (Index(None, "run_id", "id"), Index(None, "project", "id"))

    id: Mapped[Serial]
    run_id: Mapped[int | None] = mapped_column(ForeignKey("runs.id", ondelete="SET NULL"))
    run: Mapped[str | None]
    project: Mapped[str | None]
    at: Mapped[Created]
    actor: Mapped[str]
    kind: Mapped[str]
    detail: Mapped[Json]


class Repeat(Table):
    """How often a token has caused one kind of event, so that it cannot pile up events without bound."""

    __tablename__ = "repeats"

    actor: Mapped[str] = mapped_column(primary_key=True)
    subject: Mapped[str] = mapped_column(primary_key=True)
    run_id: Mapped[int | None] = mapped_column(ForeignKey("runs.id", ondelete="CASCADE"), index=True)
    since: Mapped[Created]
    times: Mapped[Count]

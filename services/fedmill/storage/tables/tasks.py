"""Tasks and their answers."""

from datetime import datetime

from sqlalchemy import CheckConstraint, ForeignKey, Index, UniqueConstraint, false
from sqlalchemy.orm import Mapped, mapped_column

from fedmill.storage.tables.base import (
    Count,
    Created,
    Flag,
    Json,
    LaterCount,
    RunId,
    Serial,
    SiteName,
    Table,
    partial_index,
)
from fedmill.storage.tables.models import model_key
from fedmill.storage.tables.runs import round_key


class Task(Table):
    """``state`` is open, answered or closed."""

    __tablename__ = "tasks"
    __table_args__ = (
        round_key(),
        model_key(),
        UniqueConstraint("evaluation_id", "site"),
        Index(None, "run_id", "site", "kind", "id"),
        Index(None, "run_id", "round", "id"),
        Index(None, "run_id", "model", "site", "id"),
        partial_index("ix_tasks_open", "run_id", "site", "kind", where="ended_at IS NULL", unique=True),
    )

    id: Mapped[Serial]
    uid: Mapped[str] = mapped_column(unique=True, insert_sentinel=True)
    """The id that the API shows. By it SQLite too can insert many tasks in one statement."""
    run_id: Mapped[int]
    site: Mapped[SiteName]
    kind: Mapped[str]
    state: Mapped[str]
    round: Mapped[int | None]
    evaluation_id: Mapped[int | None] = mapped_column(ForeignKey("evaluations.id", ondelete="CASCADE"))
    model: Mapped[str | None]
    """None in an analysis, as is an update's ``base``."""
    completed_rounds: Mapped[int]
    last_counted: Mapped[str | None]
    last_accepted: Mapped[str | None]
    progress: Mapped[Json | None]
    failure: Mapped[Json | None]
    rejection: Mapped[Json | None]
    failures: Mapped[LaterCount]
    rejections: Mapped[LaterCount]
    recovered: Mapped[bool] = mapped_column(default=False, server_default=false())
    """The site has gone back to work since ``failure`` and ``rejection``."""
    created_at: Mapped[Created]
    heard_at: Mapped[datetime | None]
    failed_at: Mapped[datetime | None]
    ended_at: Mapped[datetime | None]


class Update(Table):
    __tablename__ = "updates"
    __table_args__ = (
        round_key(),
        UniqueConstraint("run_id", "round", "site"),
        CheckConstraint("examples > 0", name="examples"),
        Index(None, "run_id", "site", "round"),
        partial_index("ix_updates_kept", "run_id", "round", where="blob IS NOT NULL"),
    )

    task_id: Mapped[int] = mapped_column(ForeignKey("tasks.id", ondelete="CASCADE"), primary_key=True)
    run_id: Mapped[int]
    round: Mapped[int]
    site: Mapped[str]
    base: Mapped[str | None]
    """The model that its task started from."""
    staleness: Mapped[Count]
    examples: Mapped[int]
    delta: Mapped[bool]
    share: Mapped[bool]
    sha256: Mapped[str]
    size: Mapped[int]
    blob: Mapped[str | None]
    weight: Mapped[float | None]
    metrics: Mapped[Json]
    extras: Mapped[Json]


class Report(Table):
    __tablename__ = "reports"
    __table_args__ = (
        CheckConstraint("examples > 0", name="examples"),
        Index(None, "run_id", "model", "site"),
    )

    task_id: Mapped[int] = mapped_column(ForeignKey("tasks.id", ondelete="CASCADE"), primary_key=True)
    run_id: Mapped[int]
    model: Mapped[str]
    site: Mapped[str]
    replaced: Mapped[Flag]
    """The site has scored this model again since."""
    examples: Mapped[int]
    metrics: Mapped[Json]
    extras: Mapped[Json]


class Part(Table):
    """A numbered part of an upload in progress. ``target`` is a task's uid, or ``initial``."""

    __tablename__ = "parts"

    run_id: Mapped[RunId] = mapped_column(primary_key=True)
    target: Mapped[str] = mapped_column(primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)
    sha256: Mapped[str]
    size: Mapped[int]
    blob: Mapped[str]
    joining: Mapped[Json | None]
    """On part 1: the upload's latest join, with its lease or its refusal."""

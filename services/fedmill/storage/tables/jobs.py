"""Jobs and workers."""

from datetime import datetime

from sqlalchemy import UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column

from fedmill.storage.tables.base import Count, Created, Flag, Json, Serial, Table
from fedmill.storage.tables.runs import round_key


class Job(Table):
    """Work on one round for a worker. ``stage`` says which kind of job it is."""

    __tablename__ = "jobs"
    __table_args__ = (round_key(), UniqueConstraint("run_id", "round", "stage", "shard"))

    id: Mapped[Serial]
    run_id: Mapped[int]
    round: Mapped[int]
    stage: Mapped[str]
    item: Mapped[int] = mapped_column("shard")
    """Tells the jobs of one stage apart: a shard's index, or whatever else the job's kind numbers them by."""
    device: Mapped[str]
    """auto, cpu or cuda."""
    attempts: Mapped[Count]
    fence: Mapped[str | None]
    """Drawn anew at each claim. Only its holder can commit."""
    worker: Mapped[str | None]
    error: Mapped[str | None]
    done: Mapped[Flag]
    output: Mapped[str | None]
    output_size: Mapped[Count]
    available_at: Mapped[Created]
    """When it can next be claimed: the end of a lease, or of the wait before a retry."""
    announced_at: Mapped[datetime | None]
    claimed_at: Mapped[datetime | None]


class Worker(Table):
    __tablename__ = "workers"
    __table_args__ = ({"sqlite_autoincrement": True},)

    id: Mapped[Serial]
    name: Mapped[str] = mapped_column(unique=True)
    host: Mapped[str]
    device: Mapped[str]
    hardware: Mapped[str]
    last_served: Mapped[str | None]
    """The project whose job it took last."""
    jobs_done: Mapped[Count]
    job_seconds: Mapped[float] = mapped_column(default=0.0)
    bytes_written: Mapped[Count]
    by_project: Mapped[Json | None]
    """The three totals above, for each project."""
    started_at: Mapped[Created]
    last_seen_at: Mapped[Created]

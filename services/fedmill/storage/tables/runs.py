"""Runs and their rounds."""

from datetime import datetime

from sqlalchemy import CheckConstraint, ForeignKeyConstraint, false, select
from sqlalchemy.orm import Mapped, column_property, mapped_column

from fedmill.storage.tables.access import Project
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


class Run(Table):
    """Every change to a run, or to anything in it, is made under the lock of its row."""

    __tablename__ = "runs"
    __table_args__ = ({"sqlite_autoincrement": True},)

    id: Mapped[Serial]
    name: Mapped[str] = mapped_column(unique=True)
    project: Mapped[str] = mapped_column(server_default="default", index=True)
    project_sites: Mapped[list[str] | None] = column_property(
        select(Project.sites).where(Project.name == project).scalar_subquery(), deferred=True
    )
    state: Mapped[str]
    reason: Mapped[str | None]
    spec: Mapped[Json] = mapped_column(deferred=True)
    layout: Mapped[Json | None] = mapped_column(deferred=True)
    revision: Mapped[str]
    """Changes with ``spec``, ``layout`` and ``project_sites``, so that processes can keep them parsed."""
    edition: Mapped[int] = mapped_column(server_default="1")
    """Of the engine, when the run was created."""
    round_limit: Mapped[int]
    """The spec's ``rounds``, or fewer if the privacy budget ends first. In an analysis, those known of so far."""
    stop_reason: Mapped[str | None]
    """Why ``round_limit`` was brought down to the rounds completed: by hand, or by ``best.patience``."""
    rounds_cut: Mapped[LaterCount]
    """Rounds that such a stop abandoned. Sampling skips their numbers, as if they had never opened."""
    patient_after: Mapped[LaterCount]
    """``best.patience`` counts only the models of later rounds."""
    completed_rounds: Mapped[Count]
    opened_rounds: Mapped[Count]
    ended_rounds: Mapped[Count]
    versions: Mapped[Count]
    latest: Mapped[str | None]
    best: Mapped[str | None]
    epsilon: Mapped[float | None]
    failed_releases: Mapped[LaterCount]
    """Under site-level privacy, the rounds that failed after they had closed."""
    ancestry: Mapped[Json | None] = mapped_column(deferred=True)
    """What the runs behind its initial model have spent; see ``federation.privacy.ancestry``."""
    evaluators: Mapped[Count]
    declines: Mapped[LaterCount]
    """How many sites stand declined, so that a run with none need not look."""
    contract_counts: Mapped[Json] = mapped_column(default=dict)
    rejections: Mapped[Json] = mapped_column(default=dict)
    bytes_uploaded: Mapped[Count]
    bytes_downloaded: Mapped[Count]
    """Both are totals of the rounds that have ended."""
    created_at: Mapped[Created]
    started_at: Mapped[datetime | None]
    paused_at: Mapped[datetime | None]
    finish_by: Mapped[datetime | None]
    ended_at: Mapped[datetime | None]

    @property
    def is_finishing(self) -> bool:
        """Its rounds are done, and it waits for its last reports until ``finish_by``."""
        return self.finish_by is not None


class Round(Table):
    __tablename__ = "rounds"
    __table_args__ = (
        CheckConstraint("accepted <= updates_per_round", name="quorum"),
        partial_index("ix_rounds_live", "run_id", "number", where="ended_at IS NULL"),
    )

    run_id: Mapped[RunId] = mapped_column(primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)
    state: Mapped[str]
    overdue: Mapped[Flag]

    # The settings that it runs under.
    rounds: Mapped[int]
    updates_per_round: Mapped[int]
    min_updates: Mapped[int]
    deadline: Mapped[float | None]
    grace: Mapped[float | None]
    config: Mapped[Json] = mapped_column(deferred=True)
    as_opened: Mapped[Json | None]
    """The settings that it opened with, if they were changed since. All of its sites are told those."""

    sample: Mapped[int | None]
    """How many sites each draw invites. Null in a round of the first release, whose spec says it."""
    draws: Mapped[Count]
    invited: Mapped[Count]
    joined: Mapped[Count]
    accepted: Mapped[Count]
    absences: Mapped[Json | None]
    """The sites that it went without, once it takes no more updates."""
    rejections: Mapped[Json] = mapped_column(default=dict)
    tally: Mapped[Json] = mapped_column(default=dict)
    bytes_uploaded: Mapped[Count]
    bytes_downloaded: Mapped[Count]

    # Null, or zero, unless the round is secure.
    secure_id: Mapped[str | None]
    """Random, since a restored backup uses numbers again."""
    phase: Mapped[str | None]
    offered: Mapped[LaterCount]
    threshold: Mapped[int | None]
    """Set when the offers close."""

    base: Mapped[str | None]
    """The model that the aggregate is applied to; set when the round's jobs are queued."""
    shards: Mapped[Count]
    device: Mapped[str | None]
    narrowing: Mapped[LaterCount]
    """How many times its tiles were made smaller because a GPU ran out of memory."""
    measurements: Mapped[Json] = mapped_column(default=dict)
    model: Mapped[str | None]
    reason: Mapped[str | None]
    verification: Mapped[Json | None]

    # The run as the round left it.
    run_state: Mapped[str | None]
    completed_rounds: Mapped[int | None]

    opened_at: Mapped[Created]
    deadline_at: Mapped[datetime | None]
    grace_at: Mapped[datetime | None]
    closed_at: Mapped[datetime | None]
    claimed_at: Mapped[datetime | None]
    ended_at: Mapped[datetime | None]

    @property
    def answers(self) -> int:
        """What its quorum counts: updates, or in a secure round offers."""
        return self.accepted if self.phase is None else self.offered

    @property
    def awaits_job(self) -> bool:
        """It has closed, and no job has been queued for it yet."""
        return self.closed_at is not None and self.base is None and not self.shards


def round_key() -> ForeignKeyConstraint:
    """Ties a table's ``run_id`` and ``round`` to a round."""
    return ForeignKeyConstraint(["run_id", "round"], ["rounds.run_id", "rounds.number"], ondelete="CASCADE")


class Invitation(Table):
    """A site that a sampled round has drawn. Removed when the round closes."""

    __tablename__ = "invitations"
    __table_args__ = (round_key(),)

    run_id: Mapped[int] = mapped_column(primary_key=True)
    round: Mapped[int] = mapped_column(primary_key=True)
    site: Mapped[str] = mapped_column(primary_key=True)


class Decline(Table):
    """A site's word that it takes no part in a run."""

    __tablename__ = "declines"

    run_id: Mapped[RunId] = mapped_column(primary_key=True)
    site: Mapped[SiteName] = mapped_column(primary_key=True)
    reason: Mapped[str]
    budget_spent: Mapped[bool] = mapped_column(default=False, server_default=false())
    at: Mapped[Created]

"""The inventory, and the evaluations of its models."""

from datetime import datetime

from sqlalchemy import ForeignKeyConstraint, Index, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column

from fedmill.storage.tables.base import (
    Count,
    Created,
    Flag,
    Json,
    RunId,
    Serial,
    SiteName,
    Table,
    partial_index,
)


class Model(Table):
    __tablename__ = "models"
    __table_args__ = (
        UniqueConstraint("run_id", "name"),
        UniqueConstraint("run_id", "round"),
        Index(None, "run_id", "id"),
        partial_index("ix_models_kept", "run_id", "id", where="blob IS NOT NULL"),
        partial_index(
            "ix_models_scored", "run_id", "gaps", "score", where="score IS NOT NULL AND blob IS NOT NULL"
        ),
    )

    id: Mapped[Serial]
    run_id: Mapped[RunId]
    name: Mapped[str]
    parent: Mapped[str | None]
    round: Mapped[int | None]
    site: Mapped[str | None]
    """Set on a site's local model."""
    origin: Mapped[Json | None]
    """The run and model that an initial model was copied from."""
    in_lineage: Mapped[Flag]
    """Whether this is ``latest`` or one of its ancestors."""
    sha256: Mapped[str]
    size: Mapped[int]
    blob: Mapped[str | None]
    state: Mapped[Json | None]
    state_blob: Mapped[str | None]
    state_size: Mapped[Count]
    reports: Mapped[Count]
    tally: Mapped[Json] = mapped_column(default=dict)
    score: Mapped[float | None]
    """The metric that picks ``best``, signed so that lower is better; null until enough sites report it."""
    gaps: Mapped[int] = mapped_column(server_default="0", default=0)
    """How many of its reports have no value for that metric."""
    created_at: Mapped[Created]


def model_key(column: str = "model") -> ForeignKeyConstraint:
    """Ties a table's ``run_id`` and a model's name to the inventory."""
    return ForeignKeyConstraint(["run_id", column], ["models.run_id", "models.name"], ondelete="CASCADE")


class Alias(Table):
    """A user's own alias. ``latest`` and ``best`` are columns of the run."""

    __tablename__ = "aliases"
    __table_args__ = (model_key(),)

    run_id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(primary_key=True)
    model: Mapped[str]


class SideFile(Table):
    """A file that goes with all of a run's models, such as a tokenizer's."""

    __tablename__ = "side_files"

    run_id: Mapped[RunId] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(primary_key=True)
    sha256: Mapped[str]
    size: Mapped[int]
    blob: Mapped[str]


class Evaluation(Table):
    """A call for the sites to score one model."""

    __tablename__ = "evaluations"
    __table_args__ = (
        model_key(),
        Index(None, "run_id", "model"),
        partial_index("ix_evaluations_open", "run_id", "id", where="closed_at IS NULL"),
        partial_index("ix_evaluations_in_matrix", "run_id", where="final OR requested"),
    )

    id: Mapped[Serial]
    run_id: Mapped[int]
    model: Mapped[str]
    requested: Mapped[Flag]
    """An admin asked for it, rather than the spec."""
    final: Mapped[Flag]
    """The run waits for it before finishing."""
    answered: Mapped[Count]
    created_at: Mapped[Created]
    closed_at: Mapped[datetime | None]


class Evaluator(Table):
    """A site that has asked this run for evaluate tasks."""

    __tablename__ = "evaluators"

    run_id: Mapped[RunId] = mapped_column(primary_key=True)
    site: Mapped[SiteName] = mapped_column(primary_key=True)

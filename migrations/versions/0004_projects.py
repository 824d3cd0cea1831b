"""Projects, and the project of each run, token and event. What exists already goes into `default`."""

from datetime import UTC, datetime

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    projects = op.create_table(
        "projects",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("sites", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_projects"),
        sa.UniqueConstraint("name", name="uq_projects_name"),
    )
    op.bulk_insert(projects, [{"name": "default", "created_at": datetime.now(UTC).replace(tzinfo=None)}])
    # No foreign keys: SQLite adds one only by copying the table, and dropping `runs` would cascade.
    op.add_column("runs", sa.Column("project", sa.Text(), nullable=False, server_default="default"))
    op.create_index("ix_runs_project", "runs", ["project"])
    op.add_column("tokens", sa.Column("project", sa.Text(), nullable=True))
    op.add_column("events", sa.Column("project", sa.Text(), nullable=True))
    op.execute("UPDATE events SET project = 'default' WHERE run IS NOT NULL")
    op.create_index("ix_events_project_id", "events", ["project", "id"])
    op.add_column("workers", sa.Column("last_served", sa.Text(), nullable=True))
    op.add_column("workers", sa.Column("by_project", sa.JSON(none_as_null=True), nullable=True))
    op.create_table(
        "repeats",
        sa.Column("actor", sa.Text(), nullable=False),
        sa.Column("subject", sa.Text(), nullable=False),
        sa.Column("run_id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=True),
        sa.Column("since", sa.DateTime(), nullable=False),
        sa.Column("times", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("actor", "subject", name="pk_repeats"),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], name="fk_repeats_run_id", ondelete="CASCADE"),
    )
    op.create_index("ix_repeats_run_id", "repeats", ["run_id"])

"""A run's edition, a round's sample, a model's gaps, and side files."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("runs", sa.Column("edition", sa.BigInteger(), nullable=False, server_default="1"))
    op.add_column("rounds", sa.Column("sample", sa.BigInteger(), nullable=True))
    op.add_column("models", sa.Column("gaps", sa.BigInteger(), nullable=False, server_default="0"))
    scored = sa.text("score IS NOT NULL AND blob IS NOT NULL")
    op.drop_index("ix_models_scored", "models")
    op.create_index(
        "ix_models_scored",
        "models",
        ["run_id", "gaps", "score"],
        postgresql_where=scored,
        sqlite_where=scored,
    )
    op.create_table(
        "side_files",
        sa.Column("run_id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("sha256", sa.Text(), nullable=False),
        sa.Column("size", sa.BigInteger(), nullable=False),
        sa.Column("blob", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["run_id"], ["runs.id"], name=op.f("fk_side_files_run_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("run_id", "name", name=op.f("pk_side_files")),
    )

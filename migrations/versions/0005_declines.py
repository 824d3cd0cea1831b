"""The sites that have declined a run."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("runs", sa.Column("declines", sa.BigInteger(), nullable=False, server_default="0"))
    op.create_table(
        "declines",
        sa.Column("run_id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("site", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("at", sa.DateTime(), nullable=False),
        sa.PrimaryKeyConstraint("run_id", "site", name="pk_declines"),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], name="fk_declines_run_id", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["site"], ["sites.name"], name="fk_declines_site"),
    )

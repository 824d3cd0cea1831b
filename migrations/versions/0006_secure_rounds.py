"""The phases and messages of secure rounds."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("rounds", sa.Column("secure_id", sa.Text(), nullable=True))
    op.add_column("rounds", sa.Column("phase", sa.Text(), nullable=True))
    op.add_column("rounds", sa.Column("offered", sa.BigInteger(), nullable=False, server_default="0"))
    op.add_column("rounds", sa.Column("threshold", sa.BigInteger(), nullable=True))
    op.create_table(
        "offers",
        sa.Column("task_id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("run_id", sa.BigInteger(), nullable=False),
        sa.Column("round", sa.BigInteger(), nullable=False),
        sa.Column("site", sa.Text(), nullable=False),
        sa.Column("examples", sa.BigInteger(), nullable=False),
        sa.Column("phase", sa.Text(), nullable=False),
        sa.Column("digests", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("withdrawn", sa.Boolean(), nullable=False),
        sa.Column("transfer_signs", sa.BigInteger(), nullable=False),
        sa.Column("message", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("figures", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("boxes", sa.LargeBinary(), nullable=True),
        sa.Column("confirmation", sa.Text(), nullable=True),
        sa.Column("shares", sa.JSON(none_as_null=True), nullable=True),
        sa.CheckConstraint("examples > 0", name=op.f("ck_offers_examples")),
        sa.ForeignKeyConstraint(
            ["run_id", "round"],
            ["rounds.run_id", "rounds.number"],
            name=op.f("fk_offers_run_id_round"),
            ondelete="CASCADE",
        ),
        sa.ForeignKeyConstraint(
            ["task_id"], ["tasks.id"], name=op.f("fk_offers_task_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("task_id", name=op.f("pk_offers")),
        sa.UniqueConstraint("run_id", "round", "site", name=op.f("uq_offers_run_id_round_site")),
    )
    kept = sa.text("message IS NOT NULL")
    op.create_index("ix_offers_kept", "offers", ["run_id", "round"], postgresql_where=kept, sqlite_where=kept)

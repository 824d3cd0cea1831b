"""Runs that stop early and go on, quorums that are lowered in mid-round, and an index of revoked tokens."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.add_column("runs", sa.Column("stop_reason", sa.Text(), nullable=True))
    for column in ("rounds_cut", "patient_after"):
        op.add_column("runs", sa.Column(column, sa.BigInteger(), nullable=False, server_default="0"))
    op.add_column("rounds", sa.Column("as_opened", sa.JSON(none_as_null=True), nullable=True))
    revoked = sa.text("revoked_at IS NOT NULL")
    op.create_index("ix_tokens_revoked", "tokens", ["site"], postgresql_where=revoked, sqlite_where=revoked)

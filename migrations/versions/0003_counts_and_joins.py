"""Counts of a token's revocations, a task's failures and rejections and a round's narrowing; an upload's join."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    for table, column in (
        ("tokens", "revocations"),
        ("tasks", "failures"),
        ("tasks", "rejections"),
        ("rounds", "narrowing"),
    ):
        op.add_column(table, sa.Column(column, sa.BigInteger(), nullable=False, server_default="0"))
    op.execute("UPDATE tasks SET failures = 1 WHERE failure IS NOT NULL")
    op.execute("UPDATE tasks SET rejections = 1 WHERE rejection IS NOT NULL")
    op.add_column("parts", sa.Column("joining", sa.JSON(none_as_null=True), nullable=True))

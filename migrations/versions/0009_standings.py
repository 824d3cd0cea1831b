"""When each task's site was last heard from, and whom each round went without."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.add_column("tasks", sa.Column("heard_at", sa.DateTime(), nullable=True))
    op.add_column("tasks", sa.Column("recovered", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("rounds", sa.Column("absences", sa.JSON(), nullable=True))

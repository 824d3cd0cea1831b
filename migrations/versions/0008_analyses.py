"""The state and results of analyses, whose tasks and updates have no model."""

from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.create_table(
        "analyses",
        sa.Column("run_id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("uid", sa.Text(), nullable=False),
        *(sa.Column(name, sa.JSON(none_as_null=True)) for name in ("sites", "request", "state", "result")),
        sa.Column("failure", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], name=op.f("fk_analyses_run_id"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("run_id", name=op.f("pk_analyses")),
    )
    with _rows_set_aside_that_refer_to("tasks"):
        for table, column in (("tasks", "model"), ("updates", "base")):
            with op.batch_alter_table(table) as batch:
                batch.alter_column(column, existing_type=sa.Text(), nullable=True)


@contextmanager
def _rows_set_aside_that_refer_to(parent: str) -> Iterator[None]:
    """SQLite alters a column by dropping its table for a copy, and the drop would cascade to those rows."""
    names = [parent]
    if op.get_bind().dialect.name == "sqlite":
        schema = sa.MetaData()
        schema.reflect(op.get_bind())
        for table in schema.sorted_tables:
            if any(key.column.table.name in names for key in table.foreign_keys):
                names.append(table.name)
    children = names[1:]
    for name in children:
        op.execute(f"CREATE TABLE aside_{name} AS SELECT * FROM {name}")
    for name in reversed(children):
        op.execute(f"DELETE FROM {name}")
    yield
    for name in children:
        op.execute(f"INSERT INTO {name} SELECT * FROM aside_{name}")
        op.drop_table(f"aside_{name}")

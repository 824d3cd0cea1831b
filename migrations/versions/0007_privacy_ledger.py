"""The privacy ledger, with what can be told of the runs that exist and of those already deleted."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
JSON = sa.JSON(none_as_null=True)


def upgrade() -> None:
    op.add_column("runs", sa.Column("failed_releases", sa.BigInteger(), nullable=False, server_default="0"))
    op.add_column("runs", sa.Column("ancestry", JSON, nullable=True))
    op.add_column(
        "declines", sa.Column("budget_spent", sa.Boolean(), nullable=False, server_default=sa.false())
    )
    op.create_table(
        "site_accounts",
        sa.Column("run_id", ID, nullable=False),
        sa.Column("site", sa.Text(), nullable=False),
        sa.Column("steps", sa.JSON(), nullable=False),
        sa.Column("epsilon", sa.Double(), nullable=False),
        sa.Column("inherited", sa.JSON(), nullable=False),
        sa.Column("epsilon_total", sa.Double(), nullable=False),
        sa.Column("recent", sa.JSON(), nullable=False),
        sa.Column("undeclared", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("run_id", "site", name="pk_site_accounts"),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], name="fk_site_accounts_run_id", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["site"], ["sites.name"], name="fk_site_accounts_site"),
    )
    entries = op.create_table(
        "ledger_entries",
        sa.Column("id", ID, nullable=False),
        sa.Column("site", sa.Text(), nullable=False),
        sa.Column("run", sa.Text(), nullable=False),
        sa.Column("project", sa.Text(), nullable=False),
        sa.Column("unit", sa.Text(), nullable=True),
        sa.Column("delta", sa.Double(), nullable=True),
        sa.Column("steps", sa.JSON(), nullable=False),
        sa.Column("undeclared", sa.BigInteger(), nullable=False),
        sa.Column("has_auxiliary", sa.Boolean(), nullable=True),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("deleted_at", sa.DateTime(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_ledger_entries"),
        sa.ForeignKeyConstraint(["site"], ["sites.name"], name="fk_ledger_entries_site"),
    )
    op.create_index("ix_ledger_entries_site_id", "ledger_entries", ["site", "id"])
    _trace_runs()
    op.bulk_insert(entries, _deleted_runs())


def _trace_runs() -> None:
    """Counts each private run's failed rounds, and follows each copied model back to its source."""
    database = op.get_bind()
    runs = {
        run.id: run
        for run in database.execute(
            sa.text("SELECT id, name, spec, completed_rounds FROM runs").columns(spec=JSON)
        )
    }
    failures = (
        "SELECT run_id, count(*) FROM rounds WHERE state = 'failed' AND closed_at IS NOT NULL GROUP BY run_id"
    )
    failed = {
        run: count for run, count in database.execute(sa.text(failures)) if runs[run].spec.get("privacy")
    }
    table = sa.table("runs", sa.column("id"), sa.column("failed_releases"), sa.column("ancestry", JSON))
    for run_id, count in failed.items():
        database.execute(table.update().where(table.c.id == run_id).values(failed_releases=count))

    copies = sa.text(
        "SELECT run_id, origin, sha256, created_at FROM models WHERE origin IS NOT NULL ORDER BY id"
    )
    sources = sa.text(
        "SELECT run_id, parent FROM models JOIN runs ON runs.id = run_id WHERE runs.name = :run "
        "AND models.name = :model AND sha256 = :sha256 AND models.created_at <= :created_at"
    )
    ancestries: dict[int, dict[str, Any]] = {}
    for run_id, origin, sha256, created_at in database.execute(copies.columns(origin=JSON)).all():
        found = database.execute(sources, {**origin, "sha256": sha256, "created_at": created_at}).first()
        ancestry = {
            "runs": [origin["run"]],
            "gap": "an ancestor was deleted with its record",
            "precision": 0.0,
        }
        if found:
            if found.parent is None and found.run_id not in ancestries:
                continue
            source = runs[found.run_id]
            ancestry = dict(ancestries.get(source.id, {"runs": [], "gap": None, "precision": 0.0}))
            ancestry["runs"] = [source.name, *ancestry["runs"]][:100]
            if privacy := source.spec.get("privacy"):
                rounds = source.completed_rounds + failed.get(source.id, 0)
                ancestry["precision"] += rounds / privacy["noise_multiplier"] ** 2
            else:
                ancestry["gap"] = "an ancestor was not private"
        ancestries[run_id] = ancestry
        database.execute(table.update().where(table.c.id == run_id).values(ancestry=ancestry))


def _deleted_runs() -> list[dict[str, Any]]:
    """Their events say whose data they used. Their specs are gone, so they can claim no guarantee."""
    query = sa.text(
        "SELECT run, kind, at, detail FROM events WHERE run_id IS NULL AND run IS NOT NULL AND kind IN "
        "('run.created', 'run.deleted', 'update.accepted', 'update.rejected', 'report.accepted', 'report.rejected') "
        "ORDER BY id"
    ).columns(at=sa.DateTime(), detail=JSON)
    begun: dict[str, tuple[Any, set[str]]] = {}
    rows = []
    for run, kind, at, detail in op.get_bind().execute(query):
        created_at, sites = begun.setdefault(run, (at, set()))
        if kind == "run.deleted":
            entry = {"run": run, "project": "default", "steps": [], "undeclared": 0}
            rows += [
                {**entry, "site": site, "created_at": created_at, "deleted_at": at} for site in sorted(sites)
            ]
            del begun[run]
        elif kind != "run.created":
            sites.add(detail["site"])
    return rows

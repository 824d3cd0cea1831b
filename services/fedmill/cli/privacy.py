"""A run's privacy statement, and a site's ledger."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import typer

from fedmill.cli import cells
from fedmill.cli.parameters import RunName
from fedmill.cli.session import Session, connected
from fedmill.cli.tables import Column, Table, facts, section
from fedmill_client.privacy.accounting import rounded_up


@connected
def privacy(session: Session, name: RunName) -> None:
    """Show a run's privacy statement: what it guarantees, whom it trusts, and what it leaves out."""
    statement = session.client.runs.get(name).privacy()
    overview = {
        "Run": cells.cell(f"{statement.run} ({statement.state})", "bold"),
        "Guarantee": statement.guarantee,
        "Unit": statement.unit,
        "Adjacency": statement.adjacency,
        "Covers": statement.covers,
        "Epsilon": epsilon(statement.epsilon),
        "Budget": statement.max_epsilon and cells.compact(statement.max_epsilon),
        "Delta": statement.delta and cells.compact(statement.delta),
        "Ancestry": statement.ancestry,
        "Epsilon total": epsilon(statement.epsilon_total) if statement.ancestors else None,
        "Secure": "on" if statement.secure else "off",
        "Clip norm": statement.clip_norm and cells.compact(statement.clip_norm),
        "To recompute": statement.recompute,
    }
    # A site's name and ε stand on the first of its mechanisms only.
    rows = [
        {**mechanism, **({} if index else site)}
        for site in statement.sites or [{"mechanisms": statement.mechanisms}]
        for index, mechanism in enumerate(site["mechanisms"])
    ]
    columns = [
        Column("SITE", lambda row: row.get("site")),
        Column("EPSILON", lambda row: epsilon(row.get("epsilon")), right=True),
        Column("NOISE MULTIPLIER", lambda row: repr(row["noise_multiplier"]), right=True),
        Column("SAMPLE RATE", lambda row: repr(row["sample_rate"]), right=True),
        Column("STEPS", lambda row: row["steps"], right=True),
    ]
    in_all = statement.mechanisms_total if statement.ancestors else []
    session.show(
        statement,
        facts(overview),
        *section("Who is trusted", _bullets(statement.trusted)),
        *section("Outside the guarantee", _bullets(statement.outside)),
        *section("Mechanisms", Table(columns, rows)),
        *(section("Mechanisms of the total", Table(columns[2:], in_all)) if in_all else ()),
    )


@connected
def ledger(session: Session, site: Annotated[str, typer.Argument(metavar="SITE")]) -> None:
    """List every run that has used a site's data, deleted ones too, and their total for each unit."""
    found = session.client.sites.privacy(site.strip())
    columns = [
        Column("RUN", lambda run: run["run"]),
        Column("PROJECT", lambda run: run["project"], spare=True),
        Column("UNIT", lambda run: run["unit"] or cells.cell("no guarantee", "yellow")),
        Column("EPSILON", lambda run: epsilon(run["epsilon"]), right=True),
        Column("DELTA", lambda run: run["delta"] and cells.compact(run["delta"]), right=True),
        Column("NOTE", _note, prose=True),
    ]
    totals = {
        f"Each {unit}": f"epsilon {epsilon(total['epsilon'])} and delta {cells.compact(total['delta'])}, "
        f"over {cells.count(total['runs'], 'run')}"
        for unit, total in found.totals.items()
    }
    if found.runs_without_guarantee:
        totals["Not covered"] = f"{cells.count(found.runs_without_guarantee, 'run')} with no guarantee"
    title = f"Total in project {found.project} alone" if found.project else "Total"
    session.show(
        found, Table(columns, found.runs, "No run has used its data."), *section(title, facts(totals))
    )


def epsilon(value: float | None) -> str | None:
    return None if value is None else f"{rounded_up(value):g}"


def _note(run: Mapping[str, Any]) -> str:
    unknown = run["undeclared"] and f"{cells.count(run['undeclared'], 'refused upload')} with unknown steps"
    exposed = "auxiliary tensors left with no noise" if run["unit"] and not run["private"] else None
    return "; ".join(filter(None, [run["deleted_at"] and "deleted", exposed, unknown]))


def _bullets(sentences: Sequence[str]) -> Table:
    return Table(
        [Column("", lambda _: "-"), Column("", lambda text: text, prose=True)], sentences, titled=False
    )

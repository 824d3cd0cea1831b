"""A run's inventory, and the sites' scores of it."""

from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.text import Text

from fedmill.cli import cells
from fedmill.cli.metrics import print_export
from fedmill.cli.parameters import WEIGHTS_HELP, ModelName, RunName
from fedmill.cli.rounds import task_table
from fedmill.cli.session import Session, connected
from fedmill.cli.tables import Column, Table, facts, figure_columns, section
from fedmill_client import Record

models = typer.Typer(help="Find, import, export, name and evaluate a run's models.", no_args_is_help=True)

WeightsFile = Annotated[Path, typer.Argument(metavar="PATH", help=WEIGHTS_HELP)]
# Not a Path, which would lose the slash that ends a folder's name.
Destination = Annotated[str, typer.Argument(metavar="PATH", help=WEIGHTS_HELP)]
Alias = Annotated[str, typer.Argument(metavar="ALIAS", help="A name of your own, such as production.")]


class MatrixFormat(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"


@models.command("list")
@connected
def list_models(session: Session, run: RunName) -> None:
    """List a run's models with their aliases and scores."""
    found = session.client.runs.get(run).models()
    columns = [
        Column("MODEL", lambda model: model.name),
        Column("ALIASES", lambda model: cells.cell(", ".join(model.aliases), "cyan")),
        Column("PARENT", lambda model: model.parent),
        Column("ROUND", lambda model: model.round, right=True),
        Column("SIZE", lambda model: "pruned" if model.pruned else cells.size(model.size), right=True),
        Column("REPORTS", lambda model: model.reports or None, right=True),
        *figure_columns(found, lambda model: model.metrics),
    ]
    session.show(
        found, Table(columns, found, f"No models yet. Add one with `fedmill models import {run} FILE`.")
    )


@models.command()
@connected
def show(session: Session, run: RunName, name: ModelName) -> None:
    """Show a model: where it came from, who contributed, and how each site scored it."""
    model = session.client.runs.get(run).model(name)
    tasks = model.tasks()
    overview = {
        "Model": cells.cell(f"{model.name} of run {run}", "bold"),
        "Aliases": cells.cell(", ".join(model.aliases), "cyan") or None,
        "Parent": model.parent,
        "Round": model.round,
        "Site": model.site,
        "Origin": model.origin and f"{model.origin['model']} of run {model.origin['run']}",
        "SHA-256": model.sha256,
        "Size": cells.size(model.size) + (", pruned" if model.pruned else ""),
        "Created": cells.moment(model.created_at),
        "Metrics": cells.figures(model.metrics),
    }
    columns = [
        Column("SITE", lambda update: update.site),
        Column("EXAMPLES", lambda update: update.examples, right=True),
        Column("WEIGHT", lambda update: cells.figure(update.weight), right=True),
        Column("STALENESS", lambda update: update.staleness or None, right=True),
        Column("UPDATE'S SHA-256", lambda update: f"{update.sha256[:16]}…"),
    ]
    session.show(
        {**model, "tasks": tasks},
        facts(overview),
        *section("Contributors", Table(columns, model.contributors)),
        *section("Evaluations", task_table(tasks)),
    )


@models.command("import")
@connected
def import_model(session: Session, run: RunName, file: WeightsFile) -> None:
    """Give a run its initial model."""
    model = session.client.runs.get(run).set_initial_model(file)
    session.show(model, f"Run {run} has its initial model, {model.name} ({cells.size(model.size)}).")


@models.command()
@connected
def export(session: Session, run: RunName, name: ModelName, file: Destination) -> None:
    """Download a model, checked against its digest. A folder also gets the run's side files.

    Auxiliary tensors are left out.
    """
    model = session.client.runs.get(run).model(name)
    model.save(file)
    written = Path(file).glob("*model.safetensors") if Path(file).is_dir() else [Path(file)]
    size = max((path.stat() for path in written), key=lambda found: found.st_mtime_ns).st_size
    session.show(
        model,
        f"Wrote {model.name} to {file} ({cells.size(size)}).",
    )


@models.command()
@connected
def alias(session: Session, run: RunName, alias: Alias, name: ModelName) -> None:
    """Point an alias at a model, which also keeps it from being pruned."""
    model = session.client.runs.get(run).set_alias(alias, name)
    session.show(model, f"Alias {alias} names {model.name}.")


@models.command()
@connected
def unalias(session: Session, run: RunName, alias: Alias) -> None:
    """Remove an alias. The model stays."""
    found = session.client.runs.get(run)
    name = found.model(alias).name
    found.remove_alias(alias)
    session.show(found.model(name), f"Alias {alias} no longer names {name}.")


@models.command()
@connected
def evaluate(
    session: Session,
    run: RunName,
    names: Annotated[list[str], typer.Argument(metavar="MODEL...", help="Versions or aliases.")],
) -> None:
    """Ask every site to score these models, also after the run has finished."""
    session.show(
        session.client.runs.get(run).evaluate(*names), f"The sites are asked to score {', '.join(names)}."
    )
    session.hint(f"Their reports will appear in `fedmill matrix {run}`.")


@connected
def matrix(
    session: Session,
    run: RunName,
    format: Annotated[MatrixFormat, typer.Option(case_sensitive=False)] = MatrixFormat.TABLE,
) -> None:
    """Show how each site scored the best, the latest and the sites' own models."""
    if format == MatrixFormat.CSV and session.as_json:
        raise typer.BadParameter("give --json or --format csv, not both")
    found = session.client.runs.get(run)
    if format == MatrixFormat.CSV:
        print_export(found.matrix_csv())
        return
    result = found.matrix()
    parts: list[Text | Table] = []
    for metric in sorted({name for row in result.rows for name in row["metrics"]}):
        best = found.spec["best"]
        parts += section(
            metric, _scores(result, metric, best["mode"] if best and best["metric"] == metric else None)
        )
    if parts and any(cell.get("mixed") for row in result.rows for cell in row["cells"].values()):
        parts.append(Text("* One site's model, under the local layers of the site that scored it.", "dim"))
    session = replace(session, as_json=True) if format == MatrixFormat.JSON else session
    session.show(result, *(parts[1:] or [Text("No site has reported on these models yet.")]))


def _scores(result: Record, metric: str, mode: str | None) -> Table:
    """Where the spec says which way is better, each column's best score is marked."""

    def column(title: str, scores: dict[str, Any], spare: bool) -> Column:
        known = [score for score in scores.values() if score is not None]
        best = (max if mode == "max" else min)(known) if mode and known else None

        def value(row: dict[str, Any]) -> Text:
            score = scores[row["model"]]
            if score is None:
                return cells.cell("…" if row["open"] else "-", "dim")
            mark = "*" if spare and row["cells"][title].get("mixed") else ""
            return cells.cell(f"{mark}{cells.figure(score)}", "bold green" if score == best else "")

        return Column(title, value, right=True, spare=spare)

    def of_site(site: str) -> dict[str, Any]:
        return {
            row["model"]: row["cells"].get(site, {}).get("metrics", {}).get(metric) for row in result.rows
        }

    columns = [
        Column("MODEL", lambda row: row["model"]),
        Column("ALIASES", lambda row: cells.cell(", ".join(row["aliases"]), "cyan")),
        column("ALL", {row["model"]: row["metrics"].get(metric) for row in result.rows}, False),
        *(column(site, of_site(site), True) for site in result.sites),
    ]
    return Table(columns, result.rows)

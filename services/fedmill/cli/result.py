"""``fedmill result``: an analysis's result as tables, JSON or CSV."""

import json
from collections.abc import Callable, Iterator
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import RenderableType
from rich.text import Text

from fedmill.cli import cells
from fedmill.cli.metrics import print_export
from fedmill.cli.parameters import RunName
from fedmill.cli.session import Session, connected
from fedmill.cli.tables import Column, Table, facts, section
from fedmill_client.errors import Invalid
from fedmill_client.records import Json

BLANKED = "-"


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"
    CSV = "csv"


@connected
def result(
    session: Session,
    run: RunName,
    format: Annotated[Format, typer.Option(case_sensitive=False)] = Format.TABLE,
    model: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also save the trees there, for xgboost.Booster.")
    ] = None,
) -> None:
    """Show the result of an analysis."""
    if format == Format.CSV and session.as_json:
        raise typer.BadParameter("give --json or --format csv, not both")
    found = session.client.runs.get(run)
    document = found.result()
    if model:
        if "model" not in document:
            raise Invalid(f"--model: the result of {found.spec['analysis']['type']} has no model")
        model.write_text(json.dumps(document["model"]), "utf-8")
    if format == Format.CSV:
        print_export(found.result_csv())
    elif format == Format.JSON:
        typer.echo(json.dumps(document, indent=2))
    else:
        session.show(document, *tables(document))


def tables(document: Json) -> list[RenderableType]:
    overview = {
        "Analysis": document["type"],
        "Sites": cells.compact(document["sites"])[1:-1],
        "Rows": document.get("n"),
        "Left out": document.get("dropped") and cells.count(document["dropped"], "incomplete row"),
        "Events": document.get("events"),
    }
    warnings = [cells.cell(f"Warning: {sentence}", "yellow") for sentence in document.get("warnings", ())]
    parts = _BY_TYPE.get(document["type"], _of_a_plugin)(document)
    return [facts({label: value for label, value in overview.items() if value}), *warnings, *parts]


def _figure(title: str, *keys: str | int, spare: bool = False) -> Column:
    """For rows that are a name and its figures. A null is shown, and a figure that the row lacks is not."""

    def value(row: tuple[str, Any]) -> Any:
        found = row[1]
        for key in keys:
            if found is not None and isinstance(key, str) and key not in found:
                return None
            found = found and found[key]
        return BLANKED if found is None else found

    return Column(title, value, right=True, spare=spare)


def _name(title: str) -> Column:
    return Column(title, lambda row: row[0])


def _statistics(document: Json) -> Iterator[RenderableType]:
    groups = {f"{document['by']} = {name}": group for name, group in document.get("groups", {}).items()}
    for title, group in {"All rows": document, **groups}.items():
        rows = []
        for name, field in group["fields"].items():
            counts = field.get("counts") or {}
            rows += [(name, field), *((f"  {value}", {"count": count}) for value, count in counts.items())]
        levels = dict.fromkeys(level for _, field in rows for level in field.get("quantiles") or ())
        columns = [
            _name("FIELD"),
            *(_figure(key.upper(), key) for key in ("count", "missing", "mean", "std")),
            *(_figure(f"{100 * float(level):g}%", "quantiles", level, spare=True) for level in levels),
        ]
        columns.append(_figure("ROUNDED TO", "rounded_to"))
        yield from section(title, Table(columns, rows))


def _coefficients(document: Json) -> Iterator[RenderableType]:
    columns = [
        _name("TERM"),
        _figure("ESTIMATE", "estimate"),
        _figure("STD ERROR", "std_error", spare=True),
        _figure("2.5%", "ci", 0),
        _figure("97.5%", "ci", 1),
        _figure("HAZARD RATIO", "hazard_ratio"),
        _figure("P", "p_value"),
    ]
    yield from section("Coefficients", Table(columns, list(document["coefficients"].items())))


def _survival(document: Json) -> Iterator[RenderableType]:
    columns = [_name("GROUP"), _figure("ROWS", "n"), _figure("EVENTS", "events"), _figure("MEDIAN", "median")]
    yield from section("Survival", Table(columns, list(document["curves"].items())))
    yield from section("Log-rank test", facts(document["logrank"]))
    yield Text("--format csv has the curves.", "dim")


def _trees(document: Json) -> Iterator[RenderableType]:
    columns = [_name("PREDICTOR"), Column("SHARE OF GAIN", lambda row: f"{row[1]:.1%}", right=True)]
    shares = sorted(document["importance"].items(), key=lambda row: -row[1])
    yield from section("Importance", Table(columns, shares))
    yield Text("--model FILE saves the trees.", "dim")


def _of_a_plugin(document: Json) -> Iterator[RenderableType]:
    shown = ("type", "sites", "n", "dropped", "events", "warnings")
    yield from section(
        "Result", facts({key: value for key, value in cells.flat(document) if key not in shown})
    )


_BY_TYPE: dict[str, Callable[[Json], Iterator[RenderableType]]] = {
    "statistics": _statistics,
    "glm": _coefficients,
    "cox": _coefficients,
    "kaplan_meier": _survival,
    "boosted_trees": _trees,
}

"""Runs side by side."""

from collections.abc import Mapping, Sequence
from typing import Annotated

import typer
from rich.text import Text

from fedmill.cli import cells
from fedmill.cli.session import Session, connected
from fedmill.cli.tables import Column, Table, section

WIDTH = 30


@connected
def compare(
    session: Session, names: Annotated[list[str], typer.Argument(metavar="RUN...", help="Two or more runs.")]
) -> None:
    """Show runs' curves together, and how their specs differ."""
    found = session.client.runs.compare(*names)

    def of_run(name: str) -> Column:
        return Column(name, lambda key: cells.compact(found.differences[key][name]))

    columns = [Column("KEY", lambda key: key), *map(of_run, found.runs)]
    parts: list[Text | Table] = [Table(columns, list(found.differences), "Their specs are the same.")]
    for metric, curves in found.curves.items():
        parts += section(metric, _curves(curves))
    session.show(found, *parts)


def _curves(curves: Mapping[str, Sequence[tuple[int, float]]]) -> Table:
    """All lines have the same scale and the same rounds, so that they can be read against each other."""
    values = {name: dict(points) for name, points in curves.items()}
    every_value = [value for points in values.values() for value in points.values()]
    steps = sorted({step for points in values.values() for step in points})
    stride = -(-len(steps) // WIDTH)
    spans = [steps[start : start + stride] for start in range(0, len(steps), stride)]

    def line(name: str) -> Text:
        shown = [[values[name][step] for step in span if step in values[name]][-1:] for span in spans]
        return Text("".join(cells.sparkline(value, every_value) or " " for value in shown), "cyan")

    columns = [
        Column("RUN", lambda name: name),
        Column(f"ROUNDS {steps[0]}-{steps[-1]}", line, spare=True),
        Column("LAST", lambda name: curves[name][-1][1], right=True),
        Column("IN ROUND", lambda name: curves[name][-1][0], right=True),
        Column("LOWEST", lambda name: min(values[name].values()), right=True, spare=True),
        Column("HIGHEST", lambda name: max(values[name].values()), right=True, spare=True),
    ]
    return Table(columns, list(curves))

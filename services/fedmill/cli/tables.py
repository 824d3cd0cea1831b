"""Tables with one line a row, which never cut a name, a token or a number short."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rich.console import Console, ConsoleOptions, RenderResult
from rich.segment import Segment
from rich.text import Text

from fedmill.cli import cells

GAP = "  "
NARROWEST_PROSE = 24


@dataclass(frozen=True)
class Column:
    title: str
    value: Callable[[Any], Any]
    right: bool = False
    spare: bool = False
    """It may be left out of a narrow terminal."""
    prose: bool = False
    """It wraps. Only the last column can."""


def figure_columns(rows: Iterable[Any], figures: Callable[[Any], Mapping[str, Any] | None]) -> list[Column]:
    """A column for each name among the rows' metrics."""

    def column(name: str) -> Column:
        return Column(name, lambda row: cells.figure((figures(row) or {}).get(name)), right=True, spare=True)

    return [column(name) for name in sorted({name for row in rows for name in figures(row) or ()})]


@dataclass(frozen=True)
class Table:
    """A column that is blank in every row is left out."""

    columns: Sequence[Column]
    rows: Sequence[Any]
    empty: str = ""
    titled: bool = True

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        if not self.rows:
            yield Text(self.empty, "dim", end="\n" if self.empty else "")
            return
        shown: list[tuple[Column, list[Text], int]] = []
        for column in self.columns:
            texts = [cells.cell(column.value(row)) for row in self.rows]
            if any(texts):
                texts = [cells.cell(column.title, "bold")] * self.titled + texts
                shown.append((column, texts, max(text.cell_len for text in texts)))

        def room() -> int:
            needs = (min(width, NARROWEST_PROSE) if column.prose else width for column, _, width in shown)
            return options.max_width - sum(needs) - len(GAP) * (len(shown) - 1)

        left_out: list[str] = []
        while room() < 0 and (spares := [index for index, (column, *_) in enumerate(shown) if column.spare]):
            left_out.insert(0, shown.pop(spares[-1])[0].title)

        for row in zip(*(texts for _, texts, _ in shown), strict=True):
            line = Text()
            for text, (column, _, width) in zip(row, shown, strict=True):
                if column.prose and text.cell_len > (left := options.max_width - len(line)):
                    text = Text("\n" + " " * len(line)).join(text.wrap(console, max(left, NARROWEST_PROSE)))
                padding = " " * (width - text.cell_len)
                line.append_text(Text.assemble(*((padding, text) if column.right else (text, padding)), GAP))
            line.rstrip()
            yield from line.render(console)
            yield Segment.line()
        if left_out:
            yield Text(f"No room for {cells.compact(left_out)[1:-1]}; --json has everything.", "dim")


def facts(values: Mapping[str, Any]) -> Table:
    """Labels with their values. Those with nothing to say are left out."""
    columns = [
        Column("", lambda pair: cells.cell(pair[0], "dim")),
        Column("", lambda pair: pair[1], prose=True),
    ]
    return Table(
        columns, [pair for pair in values.items() if pair[1] not in (None, "", [], {})], titled=False
    )


def section(title: str, table: Table) -> list[Text | Table]:
    return [Text(), cells.cell(title, "bold"), table] if table.rows else []

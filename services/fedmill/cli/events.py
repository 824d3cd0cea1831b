"""The event log."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Annotated

import typer
from rich.text import Text

from fedmill.cli import cells
from fedmill.cli.parameters import OfProject
from fedmill.cli.session import Session, connected
from fedmill_client.errors import Transient
from fedmill_client.operator.records import Event

LOOK_EVERY_SECONDS = 0.5
LOOKS_BACK = 10
_STYLES = {
    "red": ("failed", "cancelled", "differs"),
    "yellow": (
        "rejected",
        "overdue",
        "paused",
        "rolled_back",
        "revoked",
        "refused",
        "declined",
        "withdrawn",
        "dropouts",
        "sites.removed",
    ),
    "green": ("completed", "finished", "confirmed"),
}


@connected
def events(
    session: Session,
    run: Annotated[
        str | None, typer.Argument(metavar="[RUN]", help="Default: everything, tokens too.")
    ] = None,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Go on printing, until the run ends.")
    ] = False,
    tail: Annotated[
        int | None, typer.Option(min=1, max=1000, metavar="N", help="Begin with the last N.")
    ] = None,
    project: OfProject = None,
    before: Annotated[
        int | None, typer.Option(min=1, metavar="ID", help="Of one run: end before the event with this id.")
    ] = None,
) -> None:
    """Print who did what, and when. With --json, one object a line."""
    if run is not None and project is not None:
        raise typer.BadParameter("give a run or --project, not both")
    if run is None and before is not None:
        raise typer.BadParameter("--before needs a run")
    if run is not None:
        found = session.client.runs.get(run).events(before=before, tail=tail, follow=follow)
    else:
        read = partial(session.client.events, project=project)
        found = _follow_all(read, tail) if follow else read(tail=tail)
    for event in found:
        session.stream(event, _line(event, with_run=run is None))


def _follow_all(read: Callable[..., Iterator[Event]], tail: int | None) -> Iterator[Event]:
    """Different runs' events can commit out of the order of their ids, so each look overlaps the last few."""
    newest = 0
    for event in read(tail=tail):
        newest = event.id
        yield event
    cursors = deque([newest], maxlen=LOOKS_BACK)
    seen: set[int] = set()
    while True:
        time.sleep(LOOK_EVERY_SECONDS)
        with suppress(Transient):
            for event in read(after=cursors[0]):
                if event.id not in seen:
                    seen.add(event.id)
                    yield event
            cursors.append(max(seen, default=cursors[-1]))
            seen = {id for id in seen if id > cursors[0]}


def _line(event: Event, with_run: bool) -> Text:
    style = next((style for style, endings in _STYLES.items() if event.kind.endswith(endings)), "")
    detail = {"run": event.run if with_run else None, **event.detail}
    if isinstance(detail.get("sha256"), str):
        detail["sha256"] = f"{detail['sha256'][:8]}…"
    if event.actor not in ("fedmill", f"site:{detail.get('site')}"):
        detail["by"] = event.actor
    line = Text.assemble((cells.clock(event.at), "dim"), "  ", cells.cell(event.kind.ljust(17), style))
    for key, value in detail.items():
        if value is not None:
            shown = repr(value) if isinstance(value, str) and " " in value else value
            line.append_text(Text.assemble(" ", cells.cell(f"{key}=", "dim"), cells.compact(shown)))
    line.rstrip()
    return line

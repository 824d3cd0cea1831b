"""Rounds, their tasks, and verifying them."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated, Any

import typer
from rich.text import Text

from fedmill.cli import cells
from fedmill.cli.exits import BadOutcome
from fedmill.cli.parameters import RoundNumber, RunName, Timeout
from fedmill.cli.session import Session, connected
from fedmill.cli.tables import Column, Table, facts, figure_columns, section
from fedmill_client import Record
from fedmill_client.errors import UnknownRoute

rounds = typer.Typer(help="See what each round, and each site in it, did.", no_args_is_help=True)
_AT_WORK = {"train": "training", "evaluate": "evaluating", "analyse": "computing"}
_BEFORE_UPLOAD = {"offer": "offered", "share": "shared"}


@rounds.command("list")
@connected
def list_rounds(session: Session, run: RunName) -> None:
    """List a run's rounds with their metrics."""
    found = session.client.runs.get(run).rounds()
    session.show(found, round_table(found))


@rounds.command()
@connected
def show(
    session: Session,
    run: RunName,
    number: RoundNumber,
    counted: Annotated[
        bool,
        typer.Option(
            "--counted", help="Under async: the updates that it counted, not the tasks that it gave."
        ),
    ] = False,
) -> None:
    """Show a round, with each site's progress, update, failure or rejection."""
    found = session.client.runs.get(run)
    round, tasks = found.round(number), found.tasks(number, counted=counted)
    absences: Mapping[str, Any] = {"count": 0, "sites": []}
    with suppress(UnknownRoute):  # An older coordinator has no such route.
        absences = found.absences(number)
    phases = {phase: round[f"{phase}_seconds"] for phase in ("waiting", "queued", "aggregating")}
    overview = {
        "Round": cells.cell(f"{round.number} of run {round.run}", "bold"),
        "State": _state(round),
        "Reason": round.reason,
        "Invited": round.invited,
        **_secure_facts(round),
        "Updates": f"{round.accepted:,} of {round.settings['updates_per_round']:,} accepted; "
        f"{cells.count(round.joined, 'site')} joined",
        "Rejected": cells.figures(round.rejections),
        "Model": round.model and f"{round.model}, from {round.base}, on {round.device}",
        "Verified": round.verification and cells.state(round.verification["state"]),
        "Moved": f"{cells.size(round.bytes_uploaded)} up, {cells.size(round.bytes_downloaded)} down",
        "Time": ", ".join(
            f"{cells.span(time)} {phase}" for phase, time in phases.items() if time is not None
        ),
        "Opened": cells.moment(round.opened_at),
        "Deadline": None if round.ended_at else cells.moment(round.deadline_at),
        "Settings": cells.compact({key: value for key, value in round.settings.items() if value is not None})[
            1:-1
        ],
        "Metrics": cells.figures(round.metrics),
    }
    measurements = {
        name: cells.figures(value) if isinstance(value, dict) else cells.figure(value)
        for name, value in round.measurements.items()
    }
    session.show(
        {**round, "tasks": tasks, "absences": absences},
        facts(overview),
        *section("Measurements", facts(measurements)),
        *section("Tasks", task_table(tasks)),
        *section(f"Absent: {absences['count']:,}", _absence_table(absences["sites"])),
    )


@rounds.command()
@connected
def close(session: Session, run: RunName, number: RoundNumber) -> None:
    """Stop waiting for a round's missing sites, and aggregate the updates that it has.

    In a secure round, this closes the present phase.
    """
    round = session.client.runs.get(run).close_round(number)
    if round.state == "open":
        session.show(round, f"Round {number} has gone on to its {round['secure']['phase']} phase.")
    else:
        session.show(round, f"Round {number} is {round.state}, with {round.accepted:,} updates.")


@rounds.command()
@connected
def abandon(session: Session, run: RunName, number: RoundNumber) -> None:
    """Give up a round with its updates, such as a secure one that cannot be opened. The next trains anew."""
    round = session.client.runs.get(run).abandon_round(number)
    session.show(round, f"Round {number} has failed: {round.reason}.")


@connected
def verify(session: Session, run: RunName, number: RoundNumber, timeout: Timeout = None) -> None:
    """Recompute a round from its kept updates, and confirm its model's digest."""
    found = session.client.runs.get(run)
    with session.err.status(f"A worker is recomputing round {number}"):
        result = found.verify(number, timeout)
    model = found.model(found.round(number)["model"])
    if result.state == "confirmed":
        session.show(
            result,
            f"Round {number} is confirmed: its updates give {model.name}.",
            facts({"SHA-256": model.sha256}),
        )
        return
    session.show(result)
    if result.state == "differs":
        raise BadOutcome(f"round {number} gives SHA-256 {result.sha256}, but {model.name} has {model.sha256}")
    raise BadOutcome(f"round {number} could not be recomputed: {result.reason}")


def round_table(found: Sequence[Record]) -> Table:
    columns = [
        Column("ROUND", lambda round: round.number, right=True),
        Column("STATE", _state),
        Column(
            "UPDATES", lambda round: f"{round.accepted:,}/{round.settings['updates_per_round']:,}", right=True
        ),
        Column("REJECTED", lambda round: cells.cell(round.rejected or None, "yellow"), right=True),
        Column("MODEL", lambda round: round.model),
        Column("TIME", time_taken, right=True),
        *figure_columns(found, lambda round: round.metrics),
        Column("REASON", lambda round: round.reason, prose=True, spare=True),
    ]
    return Table(columns, found, "No rounds yet.")


def task_table(tasks: Sequence[Record]) -> Table:
    columns = [
        Column("SITE", lambda task: task.site),
        Column("STATE", lambda task: cells.state(task_state(task))),
        Column("EXAMPLES", lambda task: task.model and task.examples, right=True),
        *figure_columns(tasks, lambda task: task.metrics),
        Column("NOTE", task_note, prose=True),
    ]
    return Table(columns, sorted(tasks, key=lambda task: task.site))


def _absence_table(absences: Sequence[Mapping[str, Any]]) -> Table:
    columns = [
        Column("SITE", lambda absence: absence["site"]),
        Column("CAUSE", lambda absence: cells.state(absence["cause"].replace("_", " "))),
        Column("REASON", lambda absence: absence["reason"], prose=True),
    ]
    return Table(columns, absences)


def task_state(task: Record) -> str:
    if task.state == "answered" and task.get("phase") in _BEFORE_UPLOAD:
        return "refused" if task.rejection else _BEFORE_UPLOAD[task.phase]
    if task.state != "open":
        return str(task.state)
    standing = task.get("standing", "rejected" if task.rejection else "working")
    return {"rejected": "refused", "silent": "silent"}.get(standing, _AT_WORK[task.kind])


def _repeats(times: int) -> str:
    return f" ({times:,} times in all)" if times > 1 else ""


def task_note(task: Record) -> str | None:
    """The most pressing thing that is known of a task."""
    if task.state in ("failed", "declined"):
        field = task.failure["field"]
        return f"{task.failure['reason']}{f' (field {field})' if field else ''}{_repeats(task.get('failures', 0))}"
    if task_state(task) == "silent":
        return f"last heard {cells.relative(task.heard_at)}"
    if task.rejection:
        is_past = task_state(task) in ("answered", *_AT_WORK.values())
        earlier = "refused earlier, " if is_past else ""
        return f"{earlier}{task.rejection['code']}: {task.rejection['detail']}{_repeats(task.get('rejections', 0))}"
    if task.progress and task.state == "open":
        progress = Record(task.progress)
        share = None if progress.fraction is None else f"{progress.fraction:.0%}"
        return " ".join(filter(None, (share, progress.message, f"({cells.relative(progress.at)})")))
    return cells.compact(task["extras"]) if task["extras"] else None


def time_taken(round: Record) -> str:
    return cells.span(max(((round.ended_at or datetime.now(UTC)) - round.opened_at).total_seconds(), 0))


def _state(round: Record) -> Text:
    state = cells.state("overdue" if round.overdue and round.state == "open" else round.state)
    if round.state == "open" and round.get("secure"):
        state.append(f" ({round.secure['phase']})")
    return state


def _secure_facts(round: Record) -> dict[str, object]:
    if not (secure := round.get("secure")):
        return {}
    threshold = f", threshold {secure['threshold']}" if secure["threshold"] else ""
    progress = (
        f"; {secure['sent']} have answered, and it needs {secure['needed']}" if secure["needed"] else ""
    )
    return {
        "Secure": f"{cells.count(secure['offered'], 'offer')}{threshold}",
        "Phase": None if round.state == "completed" else f"{secure['phase']}{progress}",
        "Waits for": ", ".join(secure["awaited"]) or None,
        "Withdrawn": ", ".join(secure["gone"]) or None,
    }

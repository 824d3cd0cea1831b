"""Creating, steering and looking at runs."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Group
from rich.live import Live

from fedmill.cli import cells, change, compare, privacy, watch
from fedmill.cli.exits import BadOutcome
from fedmill.cli.parameters import (
    WEIGHTS_HELP,
    ModelName,
    OfProject,
    RunName,
    Timeout,
    Yes,
    confirm,
)
from fedmill.cli.session import Session, connected
from fedmill.cli.tables import Column, Table, facts, section
from fedmill_client import Run
from fedmill_client.errors import Conflict
from fedmill_client.files.spec_file import read_spec

runs = typer.Typer(help="Create and steer runs.", no_args_is_help=True)
_OF_TRAINING = ("rounds", "aggregator", "optimizer", "buffers", "mode", "device", "keep_updates")


@runs.command()
@connected
def create(
    session: Session,
    spec: Annotated[Path, typer.Argument(metavar="SPEC", help="A YAML or JSON file.")],
    model: Annotated[
        Path | None, typer.Option(metavar="PATH", help=f"The initial model. {WEIGHTS_HELP}")
    ] = None,
    source: Annotated[
        str | None,
        typer.Option(
            "--from", metavar="RUN[:MODEL]", help="Start from another run's model, by default latest."
        ),
    ] = None,
    start: Annotated[bool, typer.Option("--start", help="Start it at once.")] = False,
) -> None:
    """Create a run from its spec."""
    if model and source:
        raise typer.BadParameter("give --model or --from, not both")
    if start and not (model or source or _is_analysis(spec)):
        raise typer.BadParameter("--start needs an initial model; give --model or --from")
    other, _, name = (source or "").partition(":")
    run = session.client.runs.create(
        spec, session.client.runs.get(other).model(name or "latest") if source else model
    )
    _report(session, run.start() if start else run)
    if start:
        session.hint(f"Follow it with `fedmill watch {run.name}`.")
    elif run.latest or run.spec.get("analysis"):
        session.hint(f"Start it with `fedmill runs start {run.name}`.")
    else:
        session.hint(f"Give it one with `fedmill models import {run.name} FILE`.")


@runs.command("list")
@connected
def list_runs(session: Session, project: OfProject = None) -> None:
    """List the runs, with what each is waiting for."""
    found = session.client.runs.list(project=project)
    has_projects = any(run.get("project", "default") != "default" for run in found)
    # A site's token sees only names and states.
    columns = [
        Column("RUN", lambda run: run.name),
        Column("STATE", lambda run: cells.state(run.state)),
        Column("ROUNDS", lambda run: watch.progress(run, "/") if "spec" in run else None, right=True),
        Column("LATEST", lambda run: run.get("latest"), spare=True),
        Column("BEST", lambda run: run.get("best"), spare=True),
        Column("PROJECT", lambda run: run.project if has_projects else None),
        Column("STATUS", lambda run: run.get("waiting_for") or run.get("reason"), prose=True),
    ]
    session.show(found, Table(columns, found, "No runs yet. Create one with `fedmill runs create SPEC`."))


@runs.command()
@connected
def show(session: Session, name: RunName) -> None:
    """Show a run, what it is waiting for, and its spec."""
    run = session.client.runs.get(name)
    overview = {
        "Run": cells.cell(run.name, "bold"),
        "Project": run.get("project"),
        "State": cells.state(run.state),
        "Status": run.waiting_for or run.reason,
        "Rounds": f"{watch.progress(run, ' of ')} completed",
        "Latest": run.latest,
        "Best": run.best,
        "Epsilon": privacy.epsilon(run.epsilon),
        "Epsilon total": _total(run),
        "Created": cells.moment(run.created_at),
        "Started": cells.moment(run.started_at),
        "Ended": cells.moment(run.ended_at),
    }
    counts = {kind: cells.figures(counted) for kind, counted in (run.contract_counts or {}).items()}
    first = {key: run.spec[key] for key in ("rounds", "sites", "config")}
    keys = first | _without_nulls(run.spec) | first
    if run.spec.get("analysis"):
        keys = {key: value for key, value in keys.items() if key not in _OF_TRAINING}
    spec = {
        key: cells.compact(value)
        for key, value in keys.items()
        if key not in ("name", "project") and value != {}
    }
    warnings = [cells.cell(f"Warning: {sentence}", "yellow") for sentence in run.warnings]
    session.show(
        run,
        facts(overview),
        *warnings,
        *section("Declined", facts({one["site"]: one["reason"] for one in run.get("declined", ())})),
        *section("Contract", facts(counts)),
        *section("Spec", facts(spec)),
    )


@runs.command()
@connected
def start(session: Session, name: RunName) -> None:
    """Open a run's first round."""
    _report(session, session.client.runs.get(name).start())


@runs.command()
@connected
def pause(session: Session, name: RunName) -> None:
    """Stop new tasks and the clock. Open tasks can still be answered."""
    _report(session, session.client.runs.get(name).pause())


@runs.command()
@connected
def resume(session: Session, name: RunName) -> None:
    """Go on from a pause."""
    _report(session, session.client.runs.get(name).resume())


@runs.command()
@connected
def cancel(session: Session, name: RunName, yes: Yes = False) -> None:
    """End a run for good. Its models stay."""
    run = session.client.runs.get(name)
    confirm(f"Cancel run {run.name}? It cannot be resumed.", yes)
    _report(session, run.cancel())


@runs.command()
@connected
def rollback(session: Session, name: RunName, model: ModelName) -> None:
    """Make an earlier model the start of a paused run's next round."""
    run = session.client.runs.get(name).rollback(model)
    session.show(run, f"Run {run.name} will go on from {run.latest}.")
    if run.completed_rounds >= run.total_rounds:
        session.hint(
            f"All its rounds are used. To train on, first `fedmill runs change {run.name} --rounds N`."
        )
    session.hint(f"Resume it with `fedmill runs resume {run.name}`.")


@runs.command()
@connected
def finish(session: Session, name: RunName, yes: Yes = False) -> None:
    """End training now, with the latest model and its final evaluation."""
    run = session.client.runs.get(name)
    confirm(f"Finish run {run.name}? The round under way is abandoned.", yes)
    _report(session, run.finish())


@runs.command()
@connected
def extend(
    session: Session, name: RunName, rounds: Annotated[int, typer.Option(metavar="N", help="The new total.")]
) -> None:
    """Take a finished run on to more rounds."""
    _report(session, session.client.runs.get(name).extend(rounds))
    session.hint(
        "Agents go on by themselves. A site's own loop ended with the run, and must be started again."
    )


runs.command()(change.change)
runs.command()(compare.compare)


@runs.command()
@connected
def delete(session: Session, name: RunName, yes: Yes = False) -> None:
    """Delete a run that is not under way, with its models and records."""
    run = session.client.runs.get(name)
    confirm(f"Delete run {run.name} and all its models?", yes)
    run.delete()
    session.show(run, f"Run {run.name} is deleted.")


@runs.command()
@connected
def wait(session: Session, name: RunName, timeout: Timeout = None) -> None:
    """Wait until a run has finished. Fails if it is cancelled, or paused by a failed round."""
    run = session.client.runs.get(name)
    progress = Live(
        get_renderable=lambda: Group(*watch.heading(run)),
        console=session.err,
        transient=True,
        redirect_stdout=False,
    )
    try:
        if session.err.is_interactive:
            progress.start()
        run.wait(timeout)
    except Conflict as error:
        raise BadOutcome(error.detail) from None
    finally:
        progress.stop()
    watch.require_finished(run)
    _report(session, run)


def _is_analysis(file: Path) -> bool:
    return file.is_file() and read_spec(file).get("analysis") is not None


def _report(session: Session, run: Run) -> None:
    if run.ended_at:
        status = f"Completed rounds: {watch.progress(run, ' of ')}{f'; {run.reason}' if run.reason else ''}."
    else:
        status = run["waiting_for"] if run.state != "paused" or run.reason else ""
    session.show(run, f"Run {run.name} is {run.state}. {status}".rstrip())


def _total(run: Run) -> str | None:
    """Said only where the run has an ancestry, of which an older coordinator knows nothing."""
    if gap := run.get("ancestry_gap"):
        return f"none, since {gap}"
    return privacy.epsilon(run.get("epsilon_total")) if run.get("epsilon_total") != run.epsilon else None


def _without_nulls(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _without_nulls(item) for key, item in value.items() if item not in (None, {}, [])}
    return value

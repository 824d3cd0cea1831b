"""``fedmill watch``: a live view of a run on a terminal, and a line for each change anywhere else."""

import re
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime

from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.live import Live
from rich.text import Text

from fedmill.cli import cells, privacy
from fedmill.cli.exits import BadOutcome
from fedmill.cli.parameters import RunName
from fedmill.cli.result import tables
from fedmill.cli.rounds import round_table, task_note, task_state, task_table, time_taken
from fedmill.cli.session import Session, connected
from fedmill.cli.tables import facts
from fedmill_client import Model, Record, Run
from fedmill_client.errors import Transient
from fedmill_client.operator.records import TaskRecord

LOOK_EVERY_SECONDS = 0.5
TREND_ROUNDS = 30
MOST_TASKS_READ = 200
MOST_TRENDS = 3
MOST_ROUNDS_SHOWN = 8
BAR_WIDTH = 24
_URGENCY = (
    "failed",
    "silent",
    "refused",
    "declined",
    "training",
    "computing",
    "offered",
    "shared",
    "closed",
    "answered",
)


@dataclass
class Picture:
    """What is known of a run, kept current with a few small requests."""

    run: Run
    recent: list[Record] = field(default_factory=list)
    """The last rounds that have ended."""
    current: Record | None = None
    tasks: list[TaskRecord] = field(default_factory=list)
    best: Model | None = None
    outage: str | None = None

    def look(self) -> None:
        run = self.run.refresh()
        after = self.recent[-1].number if self.recent else max((run.current_round or 0) - TREND_ROUNDS, 0)
        rounds = run.rounds(after=after)
        self.recent = self.recent[-TREND_ROUNDS:] + [round for round in rounds if round.ended_at]
        self.current = current = next((round for round in rounds if not round.ended_at), None)
        self.tasks = run.tasks(current.number) if current and 0 < current.joined <= MOST_TASKS_READ else []
        self.best = run.model(run.best) if run.best else None

    def follow(self) -> Iterator[None]:
        """Yields after each look, rides out restarts, and ends with the run."""
        while True:
            try:
                self.look()
                self.outage = None
            except Transient as error:
                self.outage = f"{error}; still trying"
            yield
            if self.run.ended_at and not self.outage:
                return
            time.sleep(LOOK_EVERY_SECONDS)

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        top = heading(self.run)
        top += [cells.cell(f"Warning: {sentence}", "yellow") for sentence in self.run.warnings]
        if self.outage:
            top.append(cells.cell(self.outage, "red"))
        if (summary := facts(self._summary())).rows:
            top += [Text(), summary]

        # On a small screen older rounds give way first, and then the sites that need no attention.
        rounds = [*self.recent, *filter(None, [self.current])][-MOST_ROUNDS_SHOWN:]
        tasks = sorted(self.tasks, key=lambda task: _URGENCY.index(task_state(task)))[: console.height]
        while True:
            parts = [*top, Text(), round_table(rounds)] if rounds else [*top]
            parts += [Text(), task_table(tasks)] if tasks else []
            if more := len(self.tasks) - len(tasks):
                parts.append(Text(f"and {cells.count(more, 'more site')}", "dim"))
            excess = len(console.render_lines(Group(*parts), options)) - (console.height - 1)
            if excess <= 0 or (len(rounds) <= 2 and not tasks):
                yield from parts
                return
            if len(rounds) > 2:
                rounds = rounds[-max(len(rounds) - excess, 2) :]
            else:
                tasks = tasks[: -min(excess // 2 + 1, len(tasks))]

    def _summary(self) -> dict[str, object]:
        completed = [round.metrics for round in self.recent[-TREND_ROUNDS:] if round.state == "completed"]
        summary: dict[str, object] = {}
        for name in sorted(completed[-1])[:MOST_TRENDS] if len(completed) > 1 else ():
            values = [metrics[name] for metrics in completed if name in metrics]
            summary[name] = Text.assemble((cells.sparkline(values), "cyan"), f"  {cells.figure(values[-1])}")
        if self.best:
            summary["Best model"] = f"{self.best.name}: {cells.figures(self.best.metrics)}"
        return summary | {
            "Privacy spent": self.run.epsilon and f"epsilon {privacy.epsilon(self.run.epsilon)}"
        }


@connected
def watch(session: Session, run: RunName) -> None:
    """Follow a run until it ends. Ctrl-C leaves it running."""
    picture = Picture(session.client.runs.get(run))
    if session.out.is_interactive and not session.as_json:
        with Live(picture, console=session.out, auto_refresh=False) as live:
            for _ in picture.follow():
                live.refresh()
    else:
        _narrate(session, picture)
    require_finished(picture.run)
    if picture.run.spec.get("analysis") and not session.as_json:
        session.show(None, *tables(picture.run.result()))


def heading(run: Run) -> list[RenderableType]:
    """A progress bar, and the sentence on what the run is waiting for."""
    done = BAR_WIDTH * min(run.completed_rounds, run.total_rounds) // run.total_rounds
    state = cells.state(run.state)
    line = Text("  ").join(
        [
            cells.cell(run.name, "bold"),
            state,
            Text.assemble(("━" * done, state.style), ("─" * (BAR_WIDTH - done), "dim")),
            Text(f"{progress(run, '/')} rounds"),
        ]
    )
    if run.started_at:
        elapsed = ((run.ended_at or datetime.now(UTC)) - run.started_at).total_seconds()
        line.append(f"  {cells.span(max(elapsed, 0))}", "dim")
    status = run.waiting_for or run.reason
    return [line, cells.cell(status)] if status else [line]


def progress(run: Run, between: str) -> str:
    """An analysis does not know how many rounds it will take."""
    is_open_ended = run.spec.get("analysis") and run.state != "finished"
    return f"{run.completed_rounds:,}{between}{'?' if is_open_ended else f'{run.total_rounds:,}'}"


def require_finished(run: Run) -> None:
    if run.state == "finished" and run.spec.get("analysis") and run.reason:
        raise BadOutcome(f"run {run.name!r} has ended, and {run.reason}")
    if run.state != "finished":
        raise BadOutcome(
            f"run {run.name!r} was {run.state} after {cells.count(run.completed_rounds, 'round')}"
        )


def _narrate(session: Session, picture: Picture) -> None:
    def say(kind: str, record: Record, at: datetime, text: str) -> None:
        session.stream({kind: record}, cells.cell(f"{cells.clock(at)}  {text}"))

    run, told, said, outage = picture.run, 0, None, None
    troubles: set[tuple[str, str | None]] = set()
    for sentence in run.warnings:
        session.warn(sentence)
    for _ in picture.follow():
        if picture.outage and picture.outage != outage:
            session.warn(picture.outage)
            said = None  # So that a line says when it is over.
        outage = picture.outage
        for round in picture.recent:
            if round.number > told:
                told = round.number
                say("round", round, round.ended_at, _outcome(round))
        in_trouble = [task for task in picture.tasks if task_state(task) in ("failed", "refused")]
        for task in in_trouble:
            if (task.id, task_note(task)) not in troubles:
                say(
                    "task", task, datetime.now(UTC), f"Site {task.site} {task_state(task)}: {task_note(task)}"
                )
        troubles = {(task.id, task_note(task)) for task in in_trouble}
        status = run.waiting_for or f"Run {run.name} is {run.state}{f': {run.reason}' if run.reason else ''}."
        # A countdown in the sentence is no news.
        if (news := re.sub(r"\d+ (s|min)\b", "", status)) != said and not picture.outage:
            said = news
            say("run", run, datetime.now(UTC), status)


def _outcome(round: Record) -> str:
    if round.state == "failed":
        return f"Round {round.number} failed: {round.reason}."
    verb = f"made {round.model} of" if round.model else "summed"
    made = f"Round {round.number} {verb} {cells.count(round.accepted, 'update')} in {time_taken(round)}"
    return f"{made}: {cells.figures(round.metrics)}." if round.metrics else f"{made}."

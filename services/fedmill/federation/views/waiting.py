"""Builds ``waiting_for``, one sentence on what a run is waiting for."""

from collections import defaultdict
from datetime import datetime, timedelta

from sqlalchemy import select

from fedmill.federation import lookup, workers
from fedmill.federation.access.sites import revoked
from fedmill.federation.jobs import verify
from fedmill.federation.lookup import spec_of
from fedmill.federation.models import evaluations
from fedmill.federation.names import listing
from fedmill.federation.rounds import absence, sampling
from fedmill.federation.runs.kinds import kind_of
from fedmill.federation.states import RoundState, RunState, TaskKind, TaskState
from fedmill.federation.tasks import standing
from fedmill.federation.tasks.standing import Standing
from fedmill.federation.views import secure_waiting
from fedmill.storage.outages import Dependency
from fedmill.storage.store import Transaction
from fedmill.storage.tables import Evaluator, Job, Round, Run, Site, Task, now

MOST_NAMED = 100
"""Beyond this many sites, the sentence gives counts and reads no names."""
_MINUTE = timedelta(minutes=1)
_WORDS = {TaskKind.TRAIN: ("a task", "training"), TaskKind.ANALYSE: ("an analyse task", "computing")}


def sentence(tx: Transaction, run: Run) -> str | None:
    if run.ended_at:
        return None
    text = _for_run(tx, run)
    for dependency in (Dependency.BLOBS, Dependency.DATABASE):
        if (outage := tx.outages.get(dependency)) and run.state != RunState.PAUSED:
            text = f"{text[:-1]}; it waits for the {dependency} ({outage.detail})."
    return text


def quorum_warnings(tx: Transaction, run: Run) -> list[str]:
    """Says so if too few sites are left for the rounds to come."""
    reach, needed = None if run.ended_at else absence.reach(tx, run), spec_of(run).quorum.min_updates
    if reach is None or reach >= needed or kind_of(run).pinned_sites(tx, run):
        return []
    return [
        f"min_updates: {needed:,} is out of reach, since only {reach:,} of its sites can take part; lower it."
    ]


def _for_run(tx: Transaction, run: Run) -> str:
    if run.state == RunState.CREATED:
        return (
            "Waiting to be started."
            if run.latest or spec_of(run).analysis
            else "Waiting for its initial model."
        )
    if run.state == RunState.PAUSED:
        return f"Paused until it is resumed{f', because {run.reason}' if run.reason else ''}."
    live = lookup.live_rounds(tx, run)
    if not live:
        return f"Training is over; {_for_reports(tx, run)}."
    round = live[0]
    if round.state == RoundState.AGGREGATING:
        updates = "update" if round.accepted == 1 else f"{round.accepted:,} updates"
        return f"Round {round.number} has its {updates} and {_for_worker(tx, run)}."
    if round.threshold is not None:
        return "; ".join(secure_waiting.clauses(tx, run, round, _span)) + "."
    parts = [
        f"Round {round.number} {'is overdue with' if round.overdue else 'has'} "
        f"{round.answers:,} of {round.updates_per_round:,} {'offers' if round.phase else 'updates'}",
        *_for_sites(tx, run, round),
        *_for_absent(tx, run, round),
        *_for_clock(round),
    ]
    return "; ".join(parts) + "."


def _for_worker(tx: Transaction, run: Run) -> str:
    of_run = select(Job).where(Job.run_id == run.id, ~Job.done, Job.stage != verify.STAGE)
    pending = tx.scalars(of_run.order_by(Job.id)).all()
    error = next((f" (the last try failed: {job.error})" for job in pending if job.error), "")
    if holders := {job.worker for job in pending if job.worker and job.fence and job.available_at > now()}:
        return f"is being aggregated by {listing(sorted(holders))}{error}"
    device = spec_of(run).device
    if workers.alive(tx, device):
        if tx.outages.get(Dependency.BROKER):
            return f"waits for the broker, which cannot be reached, or for a worker to look by itself{error}"
        return f"waits for a free worker{error}"
    broker = "; the broker cannot be reached either" if tx.outages.get(Dependency.BROKER) else ""
    return (
        f"waits for a worker{' with a CUDA device' if device == 'cuda' else ''}, and none is running{broker}"
    )


def _for_sites(tx: Transaction, run: Run, round: Round) -> list[str]:
    kind = kind_of(run)
    members = kind.pinned_sites(tx, run) or lookup.members_of(run) or frozenset()
    a_task, at_work = _WORDS[kind.task_kind]
    expected = round.invited if round.draws else len(members)
    if not 0 < expected <= MOST_NAMED:
        return [f"{round.joined:,} {'site has' if round.joined == 1 else 'sites have'} taken a task"]
    names = set(sampling.invited(tx, round) if round.draws else members) - absence.out(tx, run)
    names -= set(tx.scalars(absence.answerers(round)))
    enrolled = set(tx.scalars(select(Site.name).where(Site.name.in_(names))))
    held = select(Task).where(Task.run_id == run.id, Task.ended_at.is_(None), Task.kind == kind.task_kind)
    tasks = {task.site: task for task in tx.scalars(held)}
    groups = defaultdict(list)
    for name in sorted(names):
        task = tasks.get(name)
        if task is None:
            status = ("has", "have", f"not asked for {a_task}" if name in enrolled else "not been enrolled")
        else:
            status = _status(task, at_work)
        groups[status].append(name)
    return [
        f"{listing(sites)} {one if len(sites) == 1 else many} {what}"
        for (one, many, what), sites in groups.items()
    ]


def _status(task: Task, at_work: str) -> tuple[str, str, str]:
    """The verb for one site and for several, and what follows it."""
    refused = task.rejection and f"refused ({task.rejection['code']})"
    match standing.of(task):
        case Standing.FAILED:
            return "has", "have", "failed"
        case Standing.REJECTED:
            return "was", "were", str(refused)
        case Standing.SILENT:
            return "has", "have", f"been silent for {(now() - standing.heard_at(task)) // _MINUTE:,} min"
    setback = f"being {refused}" if refused else task.failure and "a failure"
    return "is", "are", f"{at_work} again after {setback}" if setback else at_work


def _for_absent(tx: Transaction, run: Run, round: Round) -> list[str]:
    parts = [
        f"{listing(sorted(sites))} {'has' if len(sites) == 1 else 'have'} {what}"
        for sites, what in (
            (absence.declined(tx, run), "declined"),
            (revoked(tx) & (lookup.members_of(run) or set()), "been revoked"),
            (absence.removed(run), "left the project"),
        )
        if sites
    ]
    if (reach := absence.reach(tx, run, round)) is not None and reach < round.min_updates:
        parts.append(
            f"its quorum of {round.min_updates:,} is out of reach, with at most {reach:,} to be had, "
            "unless the quorum is lowered for this round too"
        )
    return parts


def _for_clock(round: Round) -> list[str]:
    if round.answers >= round.min_updates:
        ends = [instant for instant in (round.deadline_at, round.grace_at) if instant]
        return [f"it closes within {_span(min(ends))}"] if ends else []
    if round.min_updates < round.updates_per_round:
        return [f"it needs at least {round.min_updates:,}"]
    return []


def _for_reports(tx: Transaction, run: Run) -> str:
    awaited = evaluations.awaited(tx, run)
    if not awaited or run.finish_by is None:
        return f"a site's local model {_for_worker(tx, run)}"
    answered = select(Task.id).where(
        Task.evaluation_id == awaited[0].id, Task.site == Evaluator.site, Task.state != TaskState.OPEN
    )
    late = (
        select(Evaluator.site).where(Evaluator.run_id == run.id, ~answered.exists()).order_by(Evaluator.site)
    )
    return f"waiting up to {_span(run.finish_by)} for {listing(tx.scalars(late))} to report on {awaited[0].model}"


def _span(until: datetime) -> str:
    seconds = max(round((until - now()).total_seconds()), 1)
    return f"{seconds} s" if seconds < 120 else f"{round(seconds / 60)} min"

"""Figures for Prometheus, read from the database's running totals.

So every coordinator gives the same answer, a restart resets nothing, and no query reads a run's history.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from importlib.metadata import version

from prometheus_client import CollectorRegistry, Info, Metric, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from sqlalchemy import ColumnElement, func, select

from fedmill.federation import workers
from fedmill.federation.access.authorization import within
from fedmill.federation.access.tokens import ROOT, Caller
from fedmill.federation.states import RunState
from fedmill.storage.store import Store, Transaction
from fedmill.storage.tables import Job, Round, Run, Worker, now
from fedmill_client.errors import Transient

ENDED_RUNS_SHOWN_FOR = timedelta(hours=1)
Figures = Callable[[Transaction], Iterable[Metric]]

_DESCRIPTIONS = {
    "runs": "Runs in each state.",
    "run_state": "1 for the state that the run is in.",
    "run_info": "1, with the project that the run belongs to.",
    "run_planned_rounds": "The rounds that the run will complete.",
    "run_epsilon": "The privacy spent so far.",
    "rounds_total": "Rounds that have ended.",
    "rejections_total": "Refused uploads, by the code of the error.",
    "uploaded_bytes_total": "Bytes of accepted updates.",
    "downloaded_bytes_total": "Bytes of models sent for train tasks.",
    "round_number": "The number of the round under way.",
    "round_joined_sites": "Sites that have taken a task in the round under way.",
    "round_accepted_updates": "Updates that the round under way holds.",
    "round_wanted_updates": "Updates that close the round under way.",
    "round_overdue": "1 if the round under way passed its deadline short of min_updates.",
    "round_age_seconds": "Time since the round under way opened.",
    "jobs": "Unfinished jobs. Those that are queued are the queue's depth.",
    "oldest_queued_job_seconds": "How long the job at the head of the queue has waited.",
    "workers": "Live workers, by the kind of their device.",
    "worker_jobs_total": "Jobs that the worker has done.",
    "worker_job_seconds_total": "Time that the worker's finished jobs took.",
    "worker_written_bytes_total": "Bytes that the worker's jobs stored.",
    "worker_busy": "1 while the worker holds a job.",
    "database_up": "1 if the database answered. If it did not, the figures that come from it are left out.",
}


@dataclass(frozen=True)
class _Database:
    store: Store
    figures: Figures

    def collect(self) -> list[Metric]:
        try:
            with self.store.read() as tx:
                return [*self.figures(tx), _family("database_up", "", [(1,)])]
        except Transient:
            return [_family("database_up", "", [(0,)])]


@dataclass(frozen=True, eq=False)
class _Processes:
    ids: Mapping[int, int]

    def collect(self) -> Iterable[Metric]:
        families: dict[str, Metric] = {}
        for number, pid in self.ids.items():
            for one in ProcessCollector(pid=partial(str, pid), registry=None).collect():
                family = families.setdefault(one.name, Metric(one.name, one.documentation, one.type))
                for sample in one.samples:
                    family.add_sample(sample.name, {"process": str(number)}, sample.value)
        return families.values()


def registry(
    store: Store, figures: Figures, *, with_process: bool = True, processes: Mapping[int, int] | None = None
) -> CollectorRegistry:
    """These figures, read afresh at each scrape, and those of this process or of ``processes``: ids by number."""
    result = CollectorRegistry()
    if with_process and processes:
        result.register(_Processes(processes))
    elif with_process:
        ProcessCollector(registry=result)
    Info("fedmill_build", "The release.", registry=result).info({"version": version("fedmill")})
    result.register(_Database(store, figures))
    return result


def of_installation(tx: Transaction, caller: Caller = ROOT) -> Iterator[Metric]:
    """A token with a project gets no figure that another project's work goes into."""
    scope = within(caller, Run.project)
    yield from _runs(tx, scope)
    yield from _queue(tx, scope)
    alive = workers.alive(tx)
    devices = Counter(worker.device.partition(":")[0] for worker in alive)
    yield _family("workers", "device", [(device, devices[device]) for device in ("cpu", "cuda")])
    if caller.project is None:
        yield from _work(tx, alive)


def of_worker(tx: Transaction, name: str) -> Iterator[Metric]:
    return _work(tx, tx.scalars(select(Worker).where(Worker.name == name)).all())


def _runs(tx: Transaction, scope: ColumnElement[bool]) -> Iterator[Metric]:
    counts = Counter(dict(tx.execute(select(Run.state, func.count()).where(scope).group_by(Run.state)).all()))
    yield _family("runs", "state", [(state, counts[state]) for state in RunState])

    # One statement, so that a round which ends meanwhile has its bytes counted exactly once.
    query = (
        select(Run, Round)
        .outerjoin(Round, (Round.run_id == Run.id) & Round.ended_at.is_(None))
        .where(scope, Run.ended_at.is_(None) | (Run.ended_at > now() - ENDED_RUNS_SHOWN_FOR))
        .order_by(Run.id, Round.number)
    )
    live: dict[Run, list[Round]] = {}
    for run, round in tx.execute(query):
        live.setdefault(run, []).extend([round] if round else [])

    states = [(run.name, state, run.state == state) for run in live for state in RunState]
    yield _family("run_state", "run state", states)
    yield _family("run_info", "run project", [(run.name, run.project, 1) for run in live])
    yield _family("run_planned_rounds", "run", [(run.name, run.round_limit) for run in live])
    yield _family("run_epsilon", "run", [(run.name, run.epsilon) for run in live if run.epsilon is not None])
    completed = [(run.name, "completed", run.completed_rounds) for run in live]
    failed = [(run.name, "failed", run.ended_rounds - run.completed_rounds) for run in live]
    yield _family("rounds_total", "run state", completed + failed)
    rejections = [(run.name, *counted) for run in live for counted in run.rejections.items()]
    yield _family("rejections_total", "run reason", rejections)
    for way in ("uploaded", "downloaded"):
        totals = [(run.name, sum(getattr(row, f"bytes_{way}") for row in (run, *live[run]))) for run in live]
        yield _family(f"{way}_bytes_total", "run", totals)
    yield from _under_way({run.name: rounds[0] for run, rounds in live.items() if rounds})


def _under_way(rounds: dict[str, Round]) -> Iterator[Metric]:
    figures: dict[str, Callable[[Round], float]] = {
        "round_number": lambda round: round.number,
        "round_joined_sites": lambda round: round.joined,
        "round_accepted_updates": lambda round: round.accepted,
        "round_wanted_updates": lambda round: round.updates_per_round,
        "round_overdue": lambda round: round.overdue,
        "round_age_seconds": lambda round: (now() - round.opened_at).total_seconds(),
    }
    for name, figure in figures.items():
        yield _family(name, "run", [(run, figure(round)) for run, round in rounds.items()])


def _queue(tx: Transaction, scope: ColumnElement[bool]) -> Iterator[Metric]:
    jobs = tx.execute(
        select(Job.fence, Job.available_at).join(Run, Run.id == Job.run_id).where(~Job.done, scope)
    ).all()
    time = now()
    waits = [(time - job.available_at).total_seconds() for job in jobs if job.available_at <= time]
    running = sum(job.fence is not None and job.available_at > time for job in jobs)
    counts = {"queued": len(waits), "running": running, "retrying": len(jobs) - len(waits) - running}
    yield _family("jobs", "state", counts.items())
    yield _family("oldest_queued_job_seconds", "", [(max(waits, default=0),)])


def _work(tx: Transaction, rows: Sequence[Worker]) -> Iterator[Metric]:
    busy = set(
        tx.scalars(select(Job.worker).where(~Job.done, Job.fence.is_not(None), Job.available_at > now()))
    )
    figures: dict[str, Callable[[Worker], float]] = {
        "worker_jobs_total": lambda worker: worker.jobs_done,
        "worker_job_seconds_total": lambda worker: worker.job_seconds,
        "worker_written_bytes_total": lambda worker: worker.bytes_written,
        "worker_busy": lambda worker: worker.name in busy,
    }
    for name, figure in figures.items():
        yield _family(name, "worker device", [(row.name, row.device, figure(row)) for row in rows])


def _family(name: str, labels: str, samples: Iterable[tuple[*tuple[str, ...], float]]) -> Metric:
    """Each sample is its labels' values and then its own."""
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(f"fedmill_{name}", _DESCRIPTIONS[name], labels=labels.split())
    for *values, value in samples:
        family.add_metric(values, float(value))
    return family

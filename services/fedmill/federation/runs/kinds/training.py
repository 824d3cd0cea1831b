"""Trains a model for a set number of rounds, and has the sites score the last models."""

from datetime import timedelta

from sqlalchemy import select

from fedmill.federation import tally
from fedmill.federation.closing import close_tasks
from fedmill.federation.jobs import local_model, placement
from fedmill.federation.lookup import spec_of
from fedmill.federation.models import evaluations, inventory, retention
from fedmill.federation.names import listing
from fedmill.federation.privacy import accounts
from fedmill.federation.rounds import transitions
from fedmill.federation.runs import exhaustion
from fedmill.federation.runs.kinds.base import RunKind
from fedmill.federation.spec import Spec
from fedmill.federation.states import TaskKind
from fedmill.storage.store import Transaction
from fedmill.storage.tables import Job, Round, Run, Task, Update, now
from fedmill_client.errors import Conflict


class Training(RunKind):
    has_set_rounds = True

    def applies(self, spec: Spec) -> bool:
        return True

    def require_ready(self, run: Run) -> None:
        if run.latest is None:
            raise Conflict(f"run {run.name!r} has no model yet; PUT /v1/runs/{run.name}/models/initial first")

    def needs_round(self, run: Run, live: list[Round]) -> bool:
        """The budget is checked at every round, and not only when the limit is set."""
        begun = run.completed_rounds + len(live)
        if begun < run.round_limit and accounts.affordable_rounds(run, begun + 1) <= begun:
            run.round_limit = begun
        return begun < run.round_limit

    def open_round(self, tx: Transaction, run: Run) -> None:
        evaluations.stop_waiting(tx, run)
        transitions.open_next(tx, run)

    def queue_job(self, tx: Transaction, run: Run, round: Round, shard_bytes: int) -> None:
        placement.enqueue(tx, run, round, shard_bytes)

    def conclude(self, tx: Transaction, run: Run) -> list[str] | None:
        """The run waits until its last models have been scored."""
        spec = spec_of(run)
        notes = []
        if run.stop_reason:
            notes.append(run.stop_reason)
        elif run.round_limit < spec.planned_rounds:
            notes.append(exhaustion.note(tx, run))
        if spec.evaluate is not None:
            if run.finish_by is None:
                run.finish_by = now() + timedelta(seconds=spec.evaluate.deadline)
                _begin_last_evaluations(tx, run, spec.evaluate.cross_site)
            # Which model is best is known only once the last one has been scored.
            if spec.evaluate.cross_site and run.best and not _is_waiting(tx, run):
                evaluations.require(tx, run, run.best)
            if _is_waiting(tx, run):
                if now() < run.finish_by:
                    return None
                notes.append("evaluate.deadline passed before every site had reported")
            elif not run.evaluators:
                notes.append("no site asked for evaluate tasks")
            elif spec.best and run.best is None:
                last = inventory.get(tx, run.id, run.latest)
                reported = listing(map(repr, tally.means(last.tally))) or "nothing"
                notes.append(
                    f"there is no best, which needs {spec.best.metric!r} from "
                    f"{evaluations.reports_needed(tx, run, last)} sites; they reported {reported}"
                )
        return notes


def _begin_last_evaluations(tx: Transaction, run: Run, cross_site: bool) -> None:
    assert run.latest is not None
    close_tasks(tx, run, Task.kind == TaskKind.TRAIN)
    evaluations.require(tx, run, run.latest)
    if cross_site:
        shared = select(Update).where(
            Update.run_id == run.id, Update.blob.is_not(None), retention.is_shared()
        )
        for one in tx.scalars(shared.order_by(Update.task_id)).all():
            if model := inventory.find(tx, run.id, inventory.local_name(one.site, one.round)):
                evaluations.require(tx, run, model.name)
            else:
                local_model.enqueue(tx, run, one)


def _is_waiting(tx: Transaction, run: Run) -> bool:
    unmade = tx.scalar(select(Job.id).where(local_model.jobs_of(run)).limit(1))
    return unmade is not None or bool(evaluations.awaited(tx, run))

"""Turns a shared update into that site's local model, for the cross-site matrix."""

from typing import NamedTuple

from sqlalchemy import ColumnElement, select

from fedmill.aggregation import records
from fedmill.aggregation.editions import Edition
from fedmill.federation import events, queue
from fedmill.federation.jobs.base import Held, JobKind, Workspace
from fedmill.federation.lookup import edition_of, spec_of
from fedmill.federation.models import evaluations, inventory
from fedmill.federation.queue import Claim
from fedmill.storage.store import Blob, Transaction
from fedmill.storage.tables import Job, Model, Round, Run, Update

STAGE = "local"


class SharedUpdate(NamedTuple):
    update: Update
    base: Model
    frozen: list[str]
    edition: Edition


def jobs_of(run: Run) -> ColumnElement[bool]:
    return (Job.run_id == run.id) & (Job.stage == STAGE)


def enqueue(tx: Transaction, run: Run, shared: Update) -> None:
    """The job's ``item`` is the update's task."""
    if not tx.scalar(select(Job.id).where(jobs_of(run), Job.item == shared.task_id)):
        queue.enqueue(tx, run.id, shared.round, STAGE, [shared.task_id], "cpu")


class LocalModel(JobKind[SharedUpdate, tuple[Blob, str]]):
    stages = (STAGE,)

    def load(self, tx: Transaction, run: Run, round: Round, claim: Claim) -> SharedUpdate:
        shared = tx.get_one(Update, claim.item)
        return SharedUpdate(
            shared, inventory.get(tx, run.id, shared.base), spec_of(run).frozen, edition_of(run)
        )

    def compute(self, given: SharedUpdate, workspace: Workspace) -> tuple[Blob, str]:
        from fedmill.aggregation.engine.aggregation import apply_update

        row, out = given.update, workspace.scratch_file()
        update = records.Update(row.site, workspace.source(row), row.examples, row.delta)
        sha256 = apply_update(workspace.source(given.base), update, given.frozen, out, given.edition)
        return workspace.keep(out), sha256

    def commit(self, tx: Transaction, held: Held, result: tuple[Blob, str]) -> None:
        run, shared, (blob, sha256) = held.run, tx.get_one(Update, held.job.item), result
        name = inventory.local_name(shared.site, shared.round)
        model = Model(run_id=run.id, name=name, site=shared.site, parent=shared.base)
        model.sha256, model.size, model.blob = sha256, blob.size, tx.adopt(blob)
        tx.add(model)
        queue.remove(tx, Job.id == held.job.id)
        events.record(tx, run, "model.added", model=name, sha256=sha256, site=shared.site)
        if run.is_finishing:
            evaluations.require(tx, run, name)

    def give_up(self, tx: Transaction, held: Held, reason: str) -> None:
        site = tx.get_one(Update, held.job.item).site
        events.record(tx, held.run, "local_model.failed", site=site, reason=reason)
        queue.remove(tx, Job.id == held.job.id)

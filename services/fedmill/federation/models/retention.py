"""Deletes the updates, weights and upload parts that nothing needs. Their records stay."""

from sqlalchemy import ColumnElement, delete, false, select, update
from sqlalchemy.orm import aliased

from fedmill.federation import events
from fedmill.federation.lookup import spec_of
from fedmill.federation.models import evaluations, inventory
from fedmill.federation.states import RoundState, TaskState
from fedmill.storage.store import Transaction
from fedmill.storage.tables import Job, Model, Offer, Part, Round, Run, Task, Update


def tidy(tx: Transaction, run: Run) -> None:
    _drop_updates(tx, run)
    _erase_secure_messages(tx, run)
    _drop_parts(tx, run)
    _prune_models(tx, run)


def is_shared() -> ColumnElement[bool]:
    """True of a site's last counted update, if the site agreed to share it."""
    newer = aliased(Update)
    same_site = (newer.run_id == Update.run_id, newer.site == Update.site, newer.round > Update.round)
    superseded = select(newer.task_id).where(*same_site, _counted(newer)).exists()
    return Update.share & _counted(Update) & ~superseded


def _counted(updates: type[Update]) -> ColumnElement[bool]:
    its_round = (Round.run_id == updates.run_id, Round.number == updates.round)
    return select(Round.number).where(*its_round, Round.state == RoundState.COMPLETED).exists()


def _drop_updates(tx: Transaction, run: Run) -> None:
    spec = spec_of(run)
    may_be_shared = spec.evaluate and spec.evaluate.cross_site and run.ended_at is None
    spent = (
        Update.run_id == run.id,
        Update.blob.is_not(None),
        Update.round <= run.ended_rounds - spec.keep_updates,
        Update.round.not_in(select(Job.round).where(Job.run_id == run.id)),
        ~(is_shared() if may_be_shared else false()),
    )
    if keys := tx.scalars(select(Update.blob).where(*spent)).all():
        tx.discard(*keys)
        tx.connection().execute(update(Update).where(*spent).values(blob=None))


def _erase_secure_messages(tx: Transaction, run: Run) -> None:
    """They are kept as long as the masked updates are, whose sum they open."""
    if (spec := spec_of(run)).secure:
        spent = (
            Offer.run_id == run.id,
            Offer.message.is_not(None),
            Offer.round <= run.ended_rounds - spec.keep_updates,
            Offer.round.not_in(select(Job.round).where(Job.run_id == run.id)),
        )
        erased = dict.fromkeys(("message", "figures", "boxes", "confirmation", "shares"))
        tx.connection().execute(update(Offer).where(*spent).values(erased))


def _drop_parts(tx: Transaction, run: Run) -> None:
    # In a secure round the offer has answered the task, and the upload follows.
    may_upload = Task.ended_at.is_(None) | (
        (Task.state == TaskState.ANSWERED) & (Task.round > run.ended_rounds)
    )
    still_open = select(Task.id).where(Task.uid == Part.target, may_upload).exists()
    tx.discard(*tx.scalars(delete(Part).where(Part.run_id == run.id, ~still_open).returning(Part.blob)))


def _prune_models(tx: Transaction, run: Run) -> None:
    keep = spec_of(run).keep_models
    if keep is None:
        return
    kept = select(Model).where(Model.run_id == run.id, Model.blob.is_not(None), Model.site.is_(None))
    older = tx.scalars(kept.order_by(Model.id.desc()).offset(keep)).all()
    needed = needed_models(tx, run) if older else set()
    for model in older:
        if model.name not in needed:
            tx.discard(model.blob, model.state_blob)
            model.blob = model.state_blob = None
            events.record(tx, run, "model.pruned", model=model.name)


def needed_models(tx: Transaction, run: Run) -> set[str | None]:
    """Those that outlast ``keep_models``: they have an alias, or are in use."""
    in_use = {
        *tx.scalars(select(Task.model).where(Task.run_id == run.id, Task.ended_at.is_(None)).distinct()),
        *(evaluation.model for evaluation in evaluations.open_ones(tx, run)),
    }
    # A model in use may yet get reports that sink it, so the best of the others must be there to take over.
    runner_up = tx.scalar(evaluations.ranking(run).where(Model.name.not_in(in_use)).limit(1))
    # A job's round has its updates, so this covers what jobs need too.
    bases = (
        select(Update.base, Round.base).join(Round).where(Update.run_id == run.id, Update.blob.is_not(None))
    )
    return {
        *in_use,
        runner_up,
        *inventory.aliases(tx, run).values(),
        *(name for pair in tx.execute(bases.distinct()) for name in pair),
    }

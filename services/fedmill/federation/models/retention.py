"""Deletes the updates, weights and upload parts that nothing needs. Their records stay."""

from functools import cache

from sqlalchemy import ColumnElement, Executable, Select, bindparam, delete, false, select, update
from sqlalchemy.orm import aliased

from fedmill.federation import events
from fedmill.federation.lookup import spec_of
from fedmill.federation.models import evaluations, inventory
from fedmill.federation.states import RoundState, TaskState
from fedmill.storage.store import Transaction
from fedmill.storage.tables import Job, Model, Offer, Part, Round, Run, Task, Update

# In a secure round the offer has answered the task, and the upload follows.
_MAY_UPLOAD = Task.ended_at.is_(None) | (
    (Task.state == TaskState.ANSWERED) & (Task.round > bindparam("ended"))
)
_DROP_PARTS = (
    delete(Part)
    .where(
        Part.run_id == bindparam("of_run"),
        ~select(Task.id).where(Task.uid == Part.target, _MAY_UPLOAD).exists(),
    )
    .returning(Part.blob)
)


def tidy(tx: Transaction, run: Run) -> None:
    tx.flush()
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


@cache
def _spent_updates(may_be_shared: bool) -> tuple[Select[str | None], Executable]:
    """The statements that find their blobs, and that let go of them."""
    spent = (
        Update.run_id == bindparam("of_run"),
        Update.blob.is_not(None),
        Update.round <= bindparam("up_to"),
        Update.round.not_in(select(Job.round).where(Job.run_id == bindparam("of_run"))),
        ~(is_shared() if may_be_shared else false()),
    )
    return select(Update.blob).where(*spent), update(Update).where(*spent).values(blob=None)


def _drop_updates(tx: Transaction, run: Run) -> None:
    spec = spec_of(run)
    find, let_go = _spent_updates(bool(spec.evaluate and spec.evaluate.cross_site and run.ended_at is None))
    key = {"of_run": run.id, "up_to": run.ended_rounds - spec.keep_updates}
    if blobs := tx.scalars(find, key).all():
        tx.discard(*blobs)
        tx.connection().execute(let_go, key)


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
    tx.discard(*tx.connection().scalars(_DROP_PARTS, {"of_run": run.id, "ended": run.ended_rounds}))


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

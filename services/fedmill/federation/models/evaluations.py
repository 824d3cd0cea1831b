"""Which models are due to be scored, and which is ``best``."""

from collections.abc import Collection, Sequence

from sqlalchemy import Select, bindparam, delete, func, select, update

from fedmill.federation import events, tally, topics
from fedmill.federation.access.sites import revoked
from fedmill.federation.closing import close_tasks
from fedmill.federation.lookup import edition_of, members_of, spec_of
from fedmill.federation.models import inventory
from fedmill.federation.states import RunState, TaskKind
from fedmill.storage.store import Transaction
from fedmill.storage.tables import Decline, Evaluation, Evaluator, Model, Round, Run, Task, now
from fedmill_client.errors import Conflict

MAX_DUE = 8
"""A site that is slow or gone holds no more models than this back from being pruned."""

_OPEN = (
    select(Evaluation)
    .where(Evaluation.run_id == bindparam("run_id"), Evaluation.closed_at.is_(None))
    .order_by(Evaluation.id)
)
_DUE = _OPEN.where(
    ~select(Task.id).where(Task.evaluation_id == Evaluation.id, Task.site == bindparam("site")).exists()
).limit(1)


def open_ones(tx: Transaction, run: Run) -> list[Evaluation]:
    return list(tx.scalars(_OPEN, {"run_id": run.id}))


def register(tx: Transaction, run: Run, site: str) -> None:
    """Notes that the site asks for evaluate tasks, so that the run waits for its last report."""
    if not tx.get(Evaluator, (run.id, site)):
        tx.add(Evaluator(run_id=run.id, site=site))
        run.evaluators += 1
        has_been_here = Task.run_id == run.id, Task.site == site, Task.kind == TaskKind.EVALUATE
        if tx.scalar(select(Task.id).where(*has_been_here).limit(1)):
            _recount(tx, run, open_ones(tx, run))


def unregister(tx: Transaction, run: Run, sites: Collection[str]) -> None:
    """No evaluation waits for these sites any longer."""
    theirs = delete(Evaluator).where(Evaluator.run_id == run.id, Evaluator.site.in_(sites))
    run.evaluators -= len(tx.scalars(theirs.returning(Evaluator.site)).all())
    _recount(tx, run, open_ones(tx, run))


def due(tx: Transaction, run: Run, site: str) -> Evaluation | None:
    """The oldest open evaluation that the site has not been given."""
    return tx.scalar(_DUE, {"run_id": run.id, "site": site})


def schedule(tx: Transaction, run: Run, model: str) -> None:
    """Opens the evaluation of a new model, if it is its turn, and retires those that it supersedes.

    An older one stays due until every site that evaluates has answered it, or it is ``MAX_DUE`` behind.
    """
    evaluate = spec_of(run).evaluate
    if evaluate is None or run.completed_rounds % evaluate.every:
        return
    scheduled = [older for older in open_ones(tx, run) if not older.requested]
    for behind, older in enumerate(reversed(scheduled), 1):
        if behind >= MAX_DUE or older.answered >= max(run.evaluators, 1):
            older.closed_at = now()
    _open(tx, run, model, requested=False)


def require(tx: Transaction, run: Run, model: str) -> None:
    """Makes the run wait for this model's reports before it finishes."""
    query = select(Evaluation).where(Evaluation.run_id == run.id, Evaluation.model == model)
    evaluation = tx.scalar(query.where(~Evaluation.requested)) or _open(tx, run, model, requested=False)
    if not evaluation.final:
        evaluation.final, evaluation.closed_at = True, None
        _recount(tx, run, [evaluation])
        tx.signal(topics.tasks_of(run.name))


def awaited(tx: Transaction, run: Run) -> list[Evaluation]:
    """The evaluations that keep the run from finishing."""
    return [one for one in open_ones(tx, run) if one.final and one.answered < run.evaluators]


def stop_waiting(tx: Transaction, run: Run) -> None:
    """The run has more to train after all, so what was its last model is so no longer."""
    if run.is_finishing or run.ended_at:
        run.finish_by = None
        tx.execute(
            update(Evaluation).where(Evaluation.run_id == run.id, Evaluation.final).values(final=False)
        )


def close(tx: Transaction, run: Run, *, requested_too: bool) -> None:
    """Closes the run's evaluations, and the tasks that belong to them."""
    for evaluation in open_ones(tx, run):
        if requested_too or not evaluation.requested:
            evaluation.closed_at = now()
    remaining = [evaluation.id for evaluation in open_ones(tx, run)]
    close_tasks(tx, run, Task.kind == TaskKind.EVALUATE, Task.evaluation_id.not_in(remaining))


def request(tx: Transaction, run: Run, names: Sequence[str]) -> None:
    """An admin's call for every site to score these models, again if it has before."""
    if run.state == RunState.CANCELLED:
        raise Conflict(f"run {run.name!r} was cancelled, so it gives no more tasks")
    models = {model.name: model for model in (inventory.locate(tx, run, name) for name in names)}
    for model in models.values():
        inventory.weights_key(model)
    for earlier in open_ones(tx, run):
        if earlier.requested and earlier.model in models:
            earlier.closed_at = now()
    for name in models:
        _open(tx, run, name, requested=True)
    tx.signal(topics.RUNS)
    events.record(tx, run, "evaluation.requested", models=list(models))


def note_answer(tx: Transaction, run: Run, task: Task) -> None:
    """Counts a report, or a site's word that it cannot make one."""
    evaluation = tx.get_one(Evaluation, task.evaluation_id)
    evaluation.answered += 1
    _close_if_complete(tx, run, evaluation)


def rescore(tx: Transaction, run: Run, model: Model) -> None:
    """Picks ``best`` anew after a report on this model."""
    spec = spec_of(run)
    if spec.best is None or model.site is not None:
        return
    model.score = None
    values = tally.site_count(model.tally, spec.best.metric)
    model.gaps = model.reports - values if edition_of(run).ranks_gaps else 0
    if values and values + model.gaps >= reports_needed(tx, run, model):
        model.score = tally.means(model.tally)[spec.best.metric] * (-1 if spec.best.mode == "max" else 1)
    best = tx.scalar(ranking(run).limit(1))
    if best != run.best:
        run.best = best
        events.record(tx, run, "best.changed", model=best)


def reports_needed(tx: Transaction, run: Run, model: Model) -> int:
    """Before the model can be ``best``."""
    spec = spec_of(run)
    if spec.best and spec.best.min_reports:
        return min(spec.best.min_reports, len(spec.members)) if spec.members else spec.best.min_reports
    its_round = tx.get(Round, (run.id, model.round or 1)) if spec.follows_enrolment else None
    return (its_round or spec.quorum).min_updates


def ranking(run: Run) -> Select[str]:
    """The names of the scored models that have their weights: fewest gaps first, then best, then oldest."""
    scored = (Model.run_id == run.id, Model.score.is_not(None), Model.blob.is_not(None))
    return select(Model.name).where(*scored).order_by(Model.gaps, Model.score, Model.id)


def _recount(tx: Transaction, run: Run, evaluations: Sequence[Evaluation]) -> None:
    """``answered`` counts only the sites that evaluate now."""
    evaluators = select(Evaluator.site).where(Evaluator.run_id == run.id)
    ended = select(func.count()).where(Task.ended_at.is_not(None), Task.site.in_(evaluators))
    for evaluation in evaluations:
        evaluation.answered = tx.scalars(ended.where(Task.evaluation_id == evaluation.id)).one()
        _close_if_complete(tx, run, evaluation)


def _close_if_complete(tx: Transaction, run: Run, evaluation: Evaluation) -> None:
    if evaluation.requested and (members := members_of(run)) is not None:
        declined = tx.scalars(select(Decline.site).where(Decline.run_id == run.id)) if run.declines else ()
        if evaluation.answered >= len(members) - len(members & {*declined, *revoked(tx)}):
            evaluation.closed_at = now()


def _open(tx: Transaction, run: Run, model: str, *, requested: bool) -> Evaluation:
    evaluation = Evaluation(run_id=run.id, model=model, requested=requested)
    tx.add(evaluation)
    tx.flush()
    tx.signal(topics.tasks_of(run.name))
    return evaluation

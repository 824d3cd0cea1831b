"""What sites send back: updates, reports, failures and word of their progress."""

from dataclasses import dataclass, field

from sqlalchemy import select

from fedmill.federation import events, tally
from fedmill.federation.jobs import analyse
from fedmill.federation.lookup import spec_of
from fedmill.federation.models import evaluations, inventory
from fedmill.federation.rounds import clock
from fedmill.federation.rounds.protocols import protocol_of
from fedmill.federation.runs import lifecycle, stopping
from fedmill.federation.states import TaskKind, TaskState
from fedmill.federation.tasks import assignment, masked_uploads, standing
from fedmill.federation.uploads.admission import BrokenContract, Figures, check_contract
from fedmill.federation.uploads.spool import Upload
from fedmill.storage.store import Transaction
from fedmill.storage.tables import Json, Report, Round, Run, Task, Update, now
from fedmill_client.errors import AlreadyAnswered, Conflict, FedmillError, Invalid, TooLate

MOST_EVENTS = 10
"""Of a task's failures, and of its rejections, only the first so many can make an event. All are counted."""
LONGEST_DETAIL = 4000
_ANSWERS = {
    TaskKind.TRAIN: "an update (task.submit)",
    TaskKind.EVALUATE: "a report (task.report)",
    TaskKind.ANALYSE: "an update of sums (task.analyse)",
}


@dataclass(frozen=True)
class UpdateTerms:
    """What a site says about its update, beside the bytes."""

    examples: int
    delta: bool
    share: bool
    masked: bool = field(default=False, compare=False)


def earlier_update(tx: Transaction, run: Run, task: Task, terms: UpdateTerms | None = None) -> Update | None:
    """The update that the task has already, or None if it can take one. Raises if neither is so."""
    _require_answer(task, "update")
    if terms and terms.share and spec_of(run).site_privacy:
        raise Invalid(
            "share: a site's own model has no noise, so it cannot be shared under site-level privacy"
        )
    if terms and task.kind == TaskKind.ANALYSE and (terms.delta or terms.share):
        raise Invalid("an analysis has no model, so its sums are neither a delta nor to be shared")
    if terms:
        masked_uploads.check_terms(run, terms.masked, terms.share)
    if spec_of(run).secure:
        return masked_uploads.earlier_upload(tx, run, task, terms.examples if terms else None)
    if task.state == TaskState.ANSWERED:
        return tx.get_one(Update, task.id)
    _require_open(run, task)
    return None


def confirm_same(update: Update, terms: UpdateTerms, sha256: str) -> Update:
    if (update.sha256, UpdateTerms(update.examples, update.delta, update.share)) != (sha256, terms):
        raise AlreadyAnswered(f"the task has a different update already, counted in round {update.round}")
    return update


def accept_update(
    tx: Transaction,
    run: Run,
    task: Task,
    terms: UpdateTerms,
    upload: Upload,
    figures: Figures,
    shard_bytes: int,
) -> tuple[Update, bool]:
    """Counts an update and, if it completes the quorum, closes the round. Also says whether it is new."""
    if earlier := earlier_update(tx, run, task, terms):
        tx.discard(upload.blob.key)
        return confirm_same(earlier, terms, upload.sha256), False
    round, staleness = protocol_of(run).round_for(tx, run, task)
    update = Update(
        task_id=task.id,
        run_id=run.id,
        round=round.number,
        site=task.site,
        base=task.model,
        staleness=staleness,
        examples=terms.examples,
        delta=terms.delta,
        share=terms.share,
        sha256=upload.sha256,
        size=upload.blob.size,
        blob=tx.adopt(upload.blob),
        **figures._asdict(),
    )
    tx.add(update)
    assignment.close(task, TaskState.ANSWERED)
    round.accepted += 1
    round.bytes_uploaded += update.size
    round.tally = tally.add(round.tally, figures.metrics, terms.examples)
    _count_call(run, task)
    events.record(tx, run, "update.accepted", round=round.number, site=task.site, sha256=update.sha256)
    clock.start_deadline(run, round)
    protocol_of(run).on_update(tx, run, round, task)
    protocol_of(run).review(tx, run, round)
    if round.closed_at:
        lifecycle.after_round(tx, run, shard_bytes)
    return update, True


def accept_report(tx: Transaction, run: Run, task: Task, examples: int, figures: Figures) -> bool:
    """Counts a report towards its model's metrics, and says whether it is new."""
    _require_answer(task, "report")
    check_contract(spec_of(run), "report", figures)
    metrics, extras = figures
    if task.state == TaskState.ANSWERED:
        same = tx.get_one(Report, task.id)
        if (same.examples, same.metrics, same.extras) != (examples, metrics, extras):
            raise AlreadyAnswered("the task has a different report already")
        return False
    _require_open(run, task)

    model = inventory.get(tx, run.id, task.model)
    by_site = (Report.run_id == run.id, Report.model == model.name, Report.site == task.site)
    if earlier := tx.scalar(select(Report).where(*by_site, ~Report.replaced)):
        earlier.replaced = True
        model.tally = tally.add(model.tally, earlier.metrics, earlier.examples, sign=-1)
    else:
        model.reports += 1
    model.tally = tally.add(model.tally, metrics, examples)
    report = Report(task_id=task.id, run_id=run.id, model=model.name, site=task.site, examples=examples)
    report.metrics, report.extras = metrics, extras
    tx.add(report)
    assignment.close(task, TaskState.ANSWERED)
    _count_call(run, task)
    events.record(tx, run, "report.accepted", model=model.name, site=task.site)
    evaluations.rescore(tx, run, model)
    _evaluation_answered(tx, run, task)
    stopping.apply_patience(tx, run)
    return True


def note_rejection(tx: Transaction, run: Run, task: Task, error: FedmillError) -> None:
    """Counts a refused answer. The task stays open, unless it can never be answered."""
    rejection = {"code": error.code, "detail": error.detail[:LONGEST_DETAIL]}
    is_news = rejection != task.rejection and task.rejections < MOST_EVENTS
    task.rejection, task.rejections = rejection, task.rejections + 1
    standing.note_setback(task, failed=False)
    if isinstance(error, TooLate) and task.state == TaskState.OPEN:
        assignment.close(task)
    if task.round is not None:
        round = tx.get_one(Round, (run.id, task.round))
        round.rejections = _one_more(round.rejections, error.code)
        run.rejections = _one_more(run.rejections, error.code)
    _count_call(run, task, *(error.kinds if isinstance(error, BrokenContract) else ()))
    if is_news:
        kind = f"{TaskKind(task.kind).answer}.rejected"
        events.record(tx, run, kind, round=task.round, model=task.model, site=task.site, **rejection)


def note_failure(
    tx: Transaction, run: Run, task: Task, reason: str, field: str | None, data_changed: bool = False
) -> None:
    """The site cannot do its task. It is offered a train task again later; an evaluation goes on without it."""
    if task.state == TaskState.ANSWERED:
        raise AlreadyAnswered("the task has been answered")
    if task.state != TaskState.OPEN:
        return
    failure = {"reason": reason, "field": field}
    if failure != task.failure and task.failures < MOST_EVENTS:
        events.record(tx, run, "task.failed", round=task.round, model=task.model, site=task.site, **failure)
    task.failure, task.failures = failure, task.failures + 1
    standing.note_setback(task, failed=True)
    if task.kind == TaskKind.EVALUATE:
        assignment.close(task)
        _evaluation_answered(tx, run, task)
    elif task.kind == TaskKind.ANALYSE and data_changed:
        analyse.note_changed_data(tx, run, task.site)


def note_progress(task: Task, fraction: float | None, message: str | None) -> bool:
    """Records that the site is still at work, and says whether its answer is still wanted."""
    wanted = task.state == TaskState.OPEN
    if wanted:
        task.progress = {"fraction": fraction, "message": message, "at": now().isoformat()}
        standing.note_work(task)
    return wanted


def _require_answer(task: Task, answer: str) -> None:
    if TaskKind(task.kind).answer != answer:
        raise Conflict(f"the task's kind is {task.kind}, so its answer is {_ANSWERS[TaskKind(task.kind)]}")


def _require_open(run: Run, task: Task) -> None:
    if task.state == TaskState.OPEN:
        return
    if task.kind == TaskKind.EVALUATE:
        raise TooLate(f"the evaluation of {task.model} has closed for this site")
    raise protocol_of(run).too_late(run, task)


def _evaluation_answered(tx: Transaction, run: Run, task: Task) -> None:
    evaluations.note_answer(tx, run, task)
    if run.is_finishing:
        lifecycle.advance(tx, run)


def _count_call(run: Run, task: Task, *violations: str) -> None:
    if spec_of(run).contract is not None:
        answer = TaskKind(task.kind).answer
        counts = _one_more(run.contract_counts.get(answer, {}), "calls", *violations)
        run.contract_counts = run.contract_counts | {answer: counts}


def _one_more(counts: Json, *keys: str) -> Json:
    return counts | {key: counts.get(key, 0) + 1 for key in keys}

"""What becomes of a job: its result is committed once, under its fence, or it is tried again."""

from dataclasses import dataclass, field

from sqlalchemy import bindparam, select, update

from fedmill.aggregation.stages import stages
from fedmill.federation import (
    course,
    evaluations,
    events,
    inventory,
    jobs,
    lookup,
    retention,
    rounds,
    topics,
    verification,
)
from fedmill.federation.closing import close_tasks
from fedmill.federation.jobs import Claim
from fedmill.federation.lookup import spec_of
from fedmill.federation.states import RoundState, TaskKind
from fedmill.storage.store import Blob, Transaction
from fedmill.storage.tables import BLOB_COLUMNS, Job, Json, Model, Round, Run, Task, Update, Worker

RETRY_SECONDS = 0.25


@dataclass(frozen=True)
class Product:
    """What a job made. A stage before the last makes only ``output``; a verification, only ``sha256``."""

    output: Blob | None = None
    sha256: str | None = None
    state: Json | None = None
    state_output: Blob | None = None
    measurements: Json = field(default_factory=dict)
    weights: dict[str, float | None] = field(default_factory=dict)

    @property
    def blobs(self) -> list[Blob]:
        return [blob for blob in (self.output, self.state_output) if blob]


def commit(tx: Transaction, claim: Claim, product: Product, seconds: float) -> bool:
    """Records a job's product, or drops it if the claim has lapsed, and says which. It may be repeated."""
    held = _hold(tx, claim)
    if held is None:
        # The claim may have lapsed by this very product's commit, if word of that was lost.
        keys = {blob.key for blob in product.blobs}
        for column in BLOB_COLUMNS:
            keys -= set(
                tx.scalars(
                    select(column).where(
                        column.class_.run_id == claim.run_id, column.is_not(None), column.in_(keys)
                    )
                )
            )
        tx.discard(*keys)
        return False
    run, round, job = held
    if job.stage == jobs.VERIFY:
        verification.conclude(tx, run, round, job, product.sha256)
    elif job.stage == jobs.LOCAL:
        _add_local_model(tx, run, job, product)
    else:
        _note_work(round, job, claim)
        if product.sha256 is None:
            _finish_stage(tx, run, round, job, product)
        else:
            _complete(tx, run, round, product)
    tx.execute(
        update(Worker)
        .where(Worker.name == claim.worker)
        .values(
            jobs_done=Worker.jobs_done + 1,
            job_seconds=Worker.job_seconds + seconds,
            bytes_written=Worker.bytes_written + sum(blob.size for blob in product.blobs),
        )
    )
    return True


def postpone(tx: Transaction, claim: Claim, error: str, wait_seconds: float) -> None:
    """The job met a full disk or a service that is down. That is not its fault, and costs no attempt."""
    if job := jobs.held(tx, claim):
        job.attempts -= 1
        jobs.release(job, error, wait_seconds)


def crash(tx: Transaction, claim: Claim, error: str | None = None) -> bool:
    """The job raised ``error``, or has used up its attempts by killing the workers that took it.

    Says whether that counts. Once a claim has lapsed, the job's files may go at any moment.
    """
    if held := _hold(tx, claim):
        run, round, job = held
        if error is not None and job.attempts < jobs.MAX_ATTEMPTS:
            jobs.release(job, error, RETRY_SECONDS * job.attempts)
        else:
            _give_up(
                tx, run, round, claim, f"its job crashed {jobs.MAX_ATTEMPTS} times: {error or job.error}"
            )
    return held is not None


def refuse(tx: Transaction, claim: Claim, reason: str) -> None:
    """The job's result is not finite, which no further attempt would change."""
    if held := _hold(tx, claim):
        _give_up(tx, held[0], held[1], claim, reason)


def _hold(tx: Transaction, claim: Claim) -> tuple[Run, Round, Job] | None:
    run = lookup.lock(tx, claim.run_id)
    job = jobs.held(tx, claim) if run else None
    if run is None or job is None or job.done:
        return None
    return run, tx.get_one(Round, (run.id, job.round)), job


def _note_work(round: Round, job: Job, claim: Claim) -> None:
    round.claimed_at = min(filter(None, (round.claimed_at, job.claimed_at)))
    round.device = ", ".join(sorted({claim.device, *(round.device.split(", ") if round.device else ())}))


def _finish_stage(tx: Transaction, run: Run, round: Round, job: Job, product: Product) -> None:
    """The last shard of a stage to commit queues the next stage, so no worker waits for another."""
    assert product.output is not None
    job.done, job.output, job.output_size = True, tx.adopt(product.output), product.output.size
    if not tx.scalar(
        select(Job.id).where(Job.run_id == run.id, Job.round == round.number, ~Job.done).limit(1)
    ):
        plan = stages(spec_of(run), round.shards)
        stage, count = plan[[name for name, _ in plan].index(job.stage) + 1]
        jobs.enqueue(tx, run.id, round.number, stage, range(count), job.device)


def _complete(tx: Transaction, run: Run, round: Round, product: Product) -> None:
    model = _model_of(tx, product)
    model.round, model.state = round.number, product.state
    if product.state_output:
        model.state_blob, model.state_size = tx.adopt(product.state_output), product.state_output.size
    inventory.add_version(tx, run, model)
    round.model, round.measurements = model.name, product.measurements
    run.completed_rounds += 1
    if spec_of(run).privacy:
        run.epsilon = product.measurements["epsilon"]
    of_site = (Update.run_id == run.id, Update.round == round.number, Update.site == bindparam("of"))
    tx.connection().execute(
        update(Update).where(*of_site).values(weight=bindparam("its_weight")),
        [{"of": site, "its_weight": weight} for site, weight in product.weights.items()],
    )
    rounds.end(tx, run, round, RoundState.COMPLETED)
    events.record(tx, run, "round.completed", round=round.number, model=model.name, sha256=model.sha256)
    if (limit := spec_of(run).max_staleness) is not None:
        close_tasks(
            tx, run, Task.kind == TaskKind.TRAIN, Task.completed_rounds < run.completed_rounds - limit
        )
    evaluations.schedule(tx, run, model.name)
    retention.tidy(tx, run)
    course.advance(tx, run)
    round.run_state = run.state
    tx.signal(topics.tasks_of(run.name))


def _add_local_model(tx: Transaction, run: Run, job: Job, product: Product) -> None:
    shared = tx.get_one(Update, job.shard)
    model = _model_of(tx, product)
    model.run_id, model.name = run.id, inventory.local_name(shared.site, shared.round)
    model.site, model.parent = shared.site, shared.base
    tx.add(model)
    jobs.remove(tx, Job.id == job.id)
    events.record(tx, run, "model.added", model=model.name, sha256=model.sha256, site=model.site)
    if run.finish_by is not None:
        evaluations.require(tx, run, model.name)
    course.advance(tx, run)


def _model_of(tx: Transaction, product: Product) -> Model:
    assert product.output is not None
    return Model(sha256=product.sha256, size=product.output.size, blob=tx.adopt(product.output))


def _give_up(tx: Transaction, run: Run, round: Round, claim: Claim, reason: str) -> None:
    job = tx.get_one(Job, claim.job_id)
    if job.stage == jobs.VERIFY:
        verification.conclude(tx, run, round, job, None, reason)
        return
    if job.stage == jobs.LOCAL:
        events.record(tx, run, "local_model.failed", site=tx.get_one(Update, job.shard).site, reason=reason)
        jobs.remove(tx, Job.id == job.id)
    else:
        _note_work(round, job, claim)
        course.pause(tx, run, f"round {round.number} failed: {reason}")
        rounds.fail(tx, run, round, reason)
        retention.tidy(tx, run)
    course.advance(tx, run)

"""Makes a closed round's model: in one job, or in stages whose shards several workers share."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import bindparam, select, update

from fedmill.aggregation import records
from fedmill.aggregation.editions import Edition
from fedmill.aggregation.masking import Masking
from fedmill.aggregation.stages import STAGES, stages
from fedmill.federation import events, queue, topics
from fedmill.federation.jobs import placement, unmasking
from fedmill.federation.jobs.base import Held, JobKind, Workspace
from fedmill.federation.lookup import edition_of, spec_of
from fedmill.federation.models import evaluations, inventory, retention
from fedmill.federation.privacy import accounts
from fedmill.federation.queue import Claim
from fedmill.federation.rounds import clock, scheduling, transitions
from fedmill.federation.rounds.protocols import protocol_of
from fedmill.federation.spec import Spec
from fedmill.federation.states import RoundState
from fedmill.storage.store import Blob, Transaction
from fedmill.storage.tables import Job, Model, Round, Run, Update

_OF_ROUND = (Update.run_id == bindparam("of_run"), Update.round == bindparam("of_round"))
_UPDATES = select(Update).where(*_OF_ROUND)
_WEIGH = update(Update).where(*_OF_ROUND, Update.site == bindparam("of_site"))
_MODELS = select(Model).where(
    Model.run_id == bindparam("run_id"), Model.name.in_(bindparam("names", expanding=True))
)


@dataclass(frozen=True)
class RoundInput:
    spec: Spec
    edition: Edition
    round: Round
    rounds_spent: int
    may_be_stale: bool
    updates: Sequence[Update]
    models: dict[str | None, Model]
    """The round's base, and the model that each update started from."""
    stage: str
    shard: int
    shards: int
    earlier: dict[str, list[Blob]]
    """The outputs of the round's earlier stages."""
    masking: Masking | None


@dataclass(frozen=True)
class NewModel:
    weights: Blob
    optimizer_state: Blob | None
    result: records.Result


def run_stage(given: RoundInput, workspace: Workspace, out: Path, state_out: Path) -> records.Result | None:
    """Only the last stage has a result."""
    from fedmill.aggregation.engine.aggregation import Aggregation

    source, blobs, base = workspace.source, workspace.store.blobs, given.models[given.round.base]
    starts = {name: source(model) for name, model in given.models.items() if model is not base}
    state_tensors = blobs.source(base.state_blob, base.state_size) if base.state_blob else None
    aggregation = Aggregation(
        given.spec,
        source(base),
        [
            records.Update(
                row.site, source(row), row.examples, row.delta, starts.get(row.base), row.staleness
            )
            for row in given.updates
        ],
        state=None if base.state is None else records.State(base.state, state_tensors),
        device=workspace.device,
        threads=workspace.threads,
        updates_per_round=given.round.updates_per_round,
        rounds_spent=given.rounds_spent,
        asynchronous=given.may_be_stale,
        shards=given.shards,
        edition=given.edition,
        narrowing=given.round.narrowing,
        masking=given.masking,
        is_kept=blobs.keeps_files and given.round.ended_at is None,
    )
    earlier = {
        stage: [blobs.source(one.key, one.size) for one in made] for stage, made in given.earlier.items()
    }
    return aggregation.step(given.stage, given.shard, earlier, out, state_out)


class Aggregate(JobKind[RoundInput, Blob | NewModel]):
    stages = STAGES

    def load(self, tx: Transaction, run: Run, round: Round, claim: Claim) -> RoundInput:
        updates = tx.scalars(_UPDATES, {"of_run": run.id, "of_round": round.number}).all()
        names = list({round.base, *(one.base for one in updates)})
        models = tx.scalars(_MODELS, {"run_id": run.id, "names": names}).all()
        earlier = defaultdict(list)
        if round.shards > 1:
            done = select(Job).where(
                Job.run_id == run.id, Job.round == round.number, Job.stage != claim.stage
            )
            for job in tx.scalars(done.order_by(Job.item)).all():
                if job.output is not None:
                    earlier[job.stage].append(Blob(job.output, job.output_size))
        rounds = round, run.completed_rounds, protocol_of(run).tasks_outlive_rounds
        place = claim.stage, claim.item, round.shards
        return RoundInput(
            scheduling.method_after(spec_of(run), next(one for one in models if one.name == round.base)),
            edition_of(run),
            *rounds,
            updates,
            {one.name: one for one in models},
            *place,
            earlier,
            unmasking.masking_of(tx, run, round),
        )

    def compute(self, given: RoundInput, workspace: Workspace) -> Blob | NewModel:
        out, state_out = workspace.scratch_file(), workspace.scratch_file()
        result, output = run_stage(given, workspace, out, state_out), workspace.keep(out)
        if result is None:
            return output
        return NewModel(output, None if result.state.tensors is None else workspace.keep(state_out), result)

    def commit(self, tx: Transaction, held: Held, result: Blob | NewModel) -> None:
        _note_work(held)
        if isinstance(result, NewModel):
            _complete(tx, held.run, held.round, result)
        else:
            _finish_stage(tx, held, result)

    def avoid_device_fault(self, tx: Transaction, held: Held, error: Exception) -> bool:
        return placement.after_device_fault(tx, held, error)

    def give_up(self, tx: Transaction, held: Held, reason: str) -> None:
        _note_work(held)
        clock.pause(tx, held.run, f"round {held.round.number} failed: {reason}")
        transitions.fail(tx, held.run, held.round, reason)
        retention.tidy(tx, held.run)


def _note_work(held: Held) -> None:
    _, round, job, device = held
    round.claimed_at = min(filter(None, (round.claimed_at, job.claimed_at)))
    round.device = ", ".join(sorted({device, *(round.device.split(", ") if round.device else ())}))


def _finish_stage(tx: Transaction, held: Held, output: Blob) -> None:
    """The last shard of a stage to commit queues the next stage, so no worker waits for another."""
    run, round, job, _ = held
    job.done, job.output, job.output_size = True, tx.adopt(output), output.size
    unfinished = select(Job.id).where(Job.run_id == run.id, Job.round == round.number, ~Job.done)
    if not tx.scalar(unfinished.limit(1)):
        plan = stages(spec_of(run), round.shards)
        stage, count = plan[[name for name, _ in plan].index(job.stage) + 1]
        queue.enqueue(tx, run.id, round.number, stage, range(count), job.device)


def _complete(tx: Transaction, run: Run, round: Round, new: NewModel) -> None:
    result = new.result
    model = Model(sha256=result.sha256, size=new.weights.size, blob=tx.adopt(new.weights))
    model.round, model.state = round.number, result.state.values
    if new.optimizer_state:
        model.state_blob, model.state_size = tx.adopt(new.optimizer_state), new.optimizer_state.size
    run.completed_rounds += 1
    round.measurements = result.measurements | accounts.on_completed(tx, run)
    inventory.add_version(tx, run, model)
    round.model = model.name
    of_round = {"of_run": run.id, "of_round": round.number}
    weights = [{**of_round, "of_site": site, "weight": weight} for site, weight in result.weights.items()]
    tx.connection().execute(_WEIGH, weights)
    transitions.end(tx, run, round, RoundState.COMPLETED)
    events.record(tx, run, "round.completed", round=round.number, model=model.name, sha256=model.sha256)
    protocol_of(run).on_completed(tx, run)
    evaluations.schedule(tx, run, model.name)
    retention.tidy(tx, run)
    tx.signal(topics.tasks_of(run.name))

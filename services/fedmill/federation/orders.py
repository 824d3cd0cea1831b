"""All that a worker needs to know for one job, read from the database."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import select

from fedmill.federation import jobs
from fedmill.federation.jobs import Claim
from fedmill.federation.lookup import spec_of
from fedmill.federation.spec import Spec
from fedmill.storage.store import Blob, Transaction
from fedmill.storage.tables import Job, Model, Round, Run, Update


@dataclass(frozen=True)
class Order:
    run: str
    spec: Spec
    round: Round
    rounds_spent: int
    updates: Sequence[Update]
    models: dict[str | None, Model]
    """The round's base, and the model that each update started from."""
    earlier: dict[str, list[Blob]]
    """The outputs of the round's earlier stages."""


def order_for(tx: Transaction, claim: Claim) -> Order | None:
    """None if the run has been deleted since the claim."""
    run, round = tx.get(Run, claim.run_id), tx.get(Round, (claim.run_id, claim.round))
    if run is None or round is None:
        return None
    of_round = select(Update).where(Update.run_id == run.id, Update.round == round.number)
    updates = tx.scalars(
        of_round.where(Update.task_id == claim.shard) if claim.stage == jobs.LOCAL else of_round
    ).all()
    names = {round.base, *(update.base for update in updates)}
    models = tx.scalars(select(Model).where(Model.run_id == run.id, Model.name.in_(names)))
    earlier = defaultdict(list)
    if round.shards > 1:
        done = select(Job).where(Job.run_id == run.id, Job.round == round.number, Job.stage != claim.stage)
        for job in tx.scalars(done.order_by(Job.shard)).all():
            if job.output is not None:
                earlier[job.stage].append(Blob(job.output, job.output_size))
    by_name: dict[str | None, Model] = {model.name: model for model in models}
    return Order(run.name, spec_of(run), round, run.completed_rounds, updates, by_name, dict(earlier))

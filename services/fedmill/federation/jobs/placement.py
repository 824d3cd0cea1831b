"""Where a round is aggregated: in how many shards, on which kind of device, and where after a GPU has failed it."""

from sqlalchemy import select

from fedmill.aggregation.devices import MOST_NARROWINGS, OutOfDeviceMemory
from fedmill.aggregation.stages import STAGES, stages
from fedmill.federation import events, lookup, queue, workers
from fedmill.federation.jobs.base import Held
from fedmill.federation.lookup import spec_of
from fedmill.storage.store import Store, Transaction
from fedmill.storage.tables import Job, Round, Run

MAX_SHARDS = 64


def enqueue(tx: Transaction, run: Run, round: Round, shard_bytes: int) -> None:
    """Queues a round's first stage, split if the round is large and several workers can share it."""
    device = spec_of(run).device
    round.base = run.latest
    round.shards = min(max(round.bytes_uploaded // shard_bytes, 1), MAX_SHARDS)
    if round.shards > 1:
        alive = workers.alive(tx, device)
        kind = device
        if device == "auto":
            # Kinds differ in the last digit, so a round that mixed them could not be verified.
            gpus = [worker for worker in alive if worker.device.startswith("cuda")]
            kind, alive = ("cuda", gpus) if 2 * len(gpus) >= len(alive) > 0 else ("cpu", alive)
        # Shards beyond the number of workers only add files to write and read.
        round.shards = min(round.shards, max(len(alive), 1))
        device = kind if round.shards > 1 else device
    _queue_first_stage(tx, run, round, device)


def after_device_fault(tx: Transaction, held: Held, error: Exception) -> bool:
    """Begins the round's jobs anew, on smaller tiles or on the CPU. False if neither is called for or allowed."""
    run, round, job, _ = held
    is_memory = isinstance(error, OutOfDeviceMemory)
    if is_memory and round.narrowing < MOST_NARROWINGS:
        _begin_anew(tx, run, round, job.device, round.narrowing + 1, str(error))
    elif spec_of(run).device == "auto" and (is_memory or job.attempts > 1):
        _begin_anew(tx, run, round, "cpu", 0, str(error))
    else:
        return False
    return True


def rescue(store: Store) -> None:
    """Moves to the CPU the rounds that were free to run anywhere, were given to GPUs, and have none left."""
    on_gpus = select(Job.run_id, Job.round).where(Job.device == "cuda", Job.stage.in_(STAGES)).distinct()
    with store.read() as tx:
        if not (found := tx.execute(on_gpus).all()) or workers.alive(tx, "cuda"):
            return
    for run_id, number in found:
        with store.write() as tx:
            run = lookup.lock(tx, run_id)
            if run and spec_of(run).device == "auto" and (run_id, number) in tx.execute(on_gpus).all():
                _begin_anew(
                    tx, run, tx.get_one(Round, (run_id, number)), "cpu", 0, "no GPU worker is running"
                )


def _begin_anew(tx: Transaction, run: Run, round: Round, device: str, narrowing: int, reason: str) -> None:
    queue.remove(tx, Job.run_id == run.id, Job.round == round.number, Job.stage.in_(STAGES))
    # Narrow tiles are for a GPU. A CPU that takes the job uses them too, so that the record holds.
    round.narrowing, round.device = narrowing, None
    events.record(
        tx, run, "round.retried", round=round.number, reason=reason, device=device, narrowing=narrowing
    )
    _queue_first_stage(tx, run, round, device)


def _queue_first_stage(tx: Transaction, run: Run, round: Round, device: str) -> None:
    stage, count = stages(spec_of(run), round.shards)[0]
    queue.enqueue(tx, run.id, round.number, stage, range(count), device)

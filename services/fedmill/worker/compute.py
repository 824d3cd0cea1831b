"""One job's arithmetic: from blobs to blobs, with no database."""

from pathlib import Path

from fedmill.aggregation.engine import Aggregation, Source, State, Update, apply_update
from fedmill.aggregation.stages import stages
from fedmill.federation import jobs
from fedmill.federation.jobs import Claim
from fedmill.federation.orders import Order
from fedmill.federation.outcomes import Product
from fedmill.storage import tables
from fedmill.storage.store import Store


def compute(store: Store, claim: Claim, order: Order, threads: int | None) -> Product:
    with store.scratch_file() as out, store.scratch_file() as state_out:
        if claim.stage == jobs.LOCAL:
            return _local_model(store, order, out)
        verifying = claim.stage == jobs.VERIFY
        base = order.models[order.round.base]
        state_tensors = store.blobs.source(base.state_blob, base.state_size) if base.state_blob else None
        aggregation = Aggregation(
            order.spec,
            _source(store, base),
            [_update(store, order, row, base) for row in order.updates],
            state=None if base.state is None else State(base.state, state_tensors),
            device=claim.device,
            threads=threads,
            updates_per_round=order.round.updates_per_round,
            rounds_spent=order.rounds_spent,
            asynchronous=order.spec.is_async,
            shards=1 if verifying else order.round.shards,
        )
        earlier = {
            stage: [store.blobs.source(blob.key, blob.size) for blob in blobs]
            for stage, blobs in order.earlier.items()
        }
        stage = stages(order.spec, 1)[0][0] if verifying else claim.stage
        result = aggregation.step(stage, claim.shard, earlier, out, state_out)
        if result is None:
            return Product(store.keep(out))
        if verifying:
            return Product(sha256=result.sha256)
        return Product(
            store.keep(out),
            result.sha256,
            result.state.values,
            None if result.state.tensors is None else store.keep(state_out),
            result.measurements,
            result.weights,
        )


def _local_model(store: Store, order: Order, out: Path) -> Product:
    (row,) = order.updates
    base = order.models[row.base]
    sha256 = apply_update(_source(store, base), _update(store, order, row, base), order.spec.frozen, out)
    return Product(store.keep(out), sha256)


def _update(store: Store, order: Order, row: tables.Update, base: tables.Model) -> Update:
    own_base = None if row.base == base.name else _source(store, order.models[row.base])
    return Update(row.site, _source(store, row), row.examples, row.delta, own_base, row.staleness)


def _source(store: Store, row: tables.Model | tables.Update) -> Source:
    if row.blob is None:
        raise FileNotFoundError("a file that the job needs has been removed")
    return store.blobs.source(row.blob, row.size)

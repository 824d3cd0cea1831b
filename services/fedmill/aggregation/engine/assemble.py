"""The end of a round: tiles become the model's file and the optimizer's, and their sums become measurements."""

from collections.abc import Iterable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedmill.aggregation.engine.combine import Combiner, Part
from fedmill.aggregation.engine.reporting import Lazy, report
from fedmill.aggregation.engine.slots import slot_prefix
from fedmill.aggregation.files.deltas import Row
from fedmill.aggregation.files.reading import File
from fedmill.aggregation.files.sources import Local
from fedmill.aggregation.files.tiles import MAX_WIDTH, Group, Tile
from fedmill.aggregation.files.writing import ModelWriter, Writer
from fedmill.aggregation.method.measurements import Evidence
from fedmill.aggregation.records import Result, State
from fedmill_client.wire.header import build_header, in_byte_order


def assemble(
    combiner: Combiner,
    groups: dict[str, Group],
    parts: Iterable[tuple[Tile, Part]],
    model: ModelWriter,
    state_out: Path,
) -> Result:
    method, header = combiner.method, model.index.header
    sites = [update.site for update in combiner.deltas.updates]
    floats = [name for name, group in groups.items() if group in ("weights", "buffers")]
    norms, products = np.zeros(len(sites)), np.zeros(len(sites))
    norm, low, high = 0.0, np.inf, -np.inf
    with ExitStack() as stack, np.errstate(all="ignore"):
        stack.enter_context(model)
        slots = aggregate = None
        if layout := combiner.slots.layout:
            slots = stack.enter_context(Writer(state_out, *build_header(in_byte_order(layout))))
        if floats and "aggregate" in combiner.reads:
            kept = Path(stack.enter_context(TemporaryDirectory(dir=state_out.parent))) / "aggregate"
            layout = {name: ("F64", header.entries[name].shape) for name in floats}
            aggregate = stack.enter_context(Writer(kept, *build_header(layout)))

        for tile, part in parts:
            model.write(tile, part["values"])
            if slots:
                for prefix in map(slot_prefix, combiner.slots.of(tile.group, tile.dtype)):
                    slots.write(tile, part[prefix], prefix)
            if aggregate and tile.is_float:
                aggregate.write(tile, part["aggregate"])
            if "norms" in part:
                norms, products = np.hypot(norms, part["norms"]), products + part.get("products", 0)
            if (extent := part.get("extent")) is not None:
                norm, low, high = np.hypot(norm, extent[0]), min(low, extent[1]), max(high, extent[2])

        def delta(row: Row, name: str) -> NDArray[Any]:
            sent = _tensor(row.file, name)
            if models := row.update.delta + combiner.deltas.from_zero - 1:
                sent += models * _tensor(row.base or combiner.deltas.model, name)
            return sent

        measurements = dict(combiner.plan.measurements)
        if method.measurements:
            index = {site: row for row, site in enumerate(sites)}
            file = (
                File(Local(kept, keep_open=False), aggregate.index, 0) if aggregate else combiner.deltas.model
            )
            weights = {update.site: update.examples for update in combiner.deltas.updates}
            evidence = Evidence(
                deltas=Lazy(
                    sites, lambda site: Lazy(floats, partial(delta, combiner.deltas.rows[index[site]]))
                ),
                weights=weights if method.weighs_examples else None,
                aggregate=Lazy(floats if aggregate else [], partial(_tensor, file)),
                norms=norms,
                products=products,
                extent=(norm, low, high),
            )
            report(method.measurements, evidence, measurements)
        sha256 = model.sha256()

    shares = (
        [None] * len(sites) if combiner.shares is None else (combiner.shares * combiner.discounts).tolist()
    )
    state = State(combiner.plan.state, state_out if slots else None)
    return Result(sha256, measurements, state, dict(zip(sites, shares, strict=True)))


def _tensor(file: File, name: str) -> NDArray[Any]:
    """A whole float tensor, in float64."""
    entry = file.index.header.entries[name]
    values = np.empty(entry.count)
    for start in range(0, entry.count, MAX_WIDTH):
        tile = Tile("weights", "F64")
        tile.add(name, start, min(MAX_WIDTH, entry.count - start))
        file.read(file.index.spans(tile), values[start : start + MAX_WIDTH])
    return values.reshape(entry.shape)

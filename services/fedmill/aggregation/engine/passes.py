"""The passes of one round, strung together in one job or cut into shards by column range."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, closing
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fedmill.aggregation.editions import Edition
from fedmill.aggregation.engine.assemble import assemble
from fedmill.aggregation.engine.combine import Combiner, Part, ranks_integers
from fedmill.aggregation.engine.integers import VALUE_BYTES
from fedmill.aggregation.engine.parallel import in_order, thread_count
from fedmill.aggregation.engine.plan import Plan, make_plan
from fedmill.aggregation.engine.shards import Shard, write_shard
from fedmill.aggregation.engine.slots import Slots
from fedmill.aggregation.engine.survey import Surveyor
from fedmill.aggregation.files.deltas import Deltas
from fedmill.aggregation.files.tiles import (
    MATRIX_BYTES,
    Tile,
    cut,
    divide,
    group_tensors,
    width_for,
)
from fedmill.aggregation.files.writing import ModelWriter, next_header
from fedmill.aggregation.kernels.base import kernels_for
from fedmill.aggregation.method import Method
from fedmill.aggregation.method.rules.base import Middle
from fedmill.aggregation.records import Floats, Json, Result, Source, State

THREAD_BYTES = 48 << 20
"""What a thread holds of a tile that it reads a few rows at a time, with the results that wait their turn."""
FEW_UPDATES = 16
"""With up to so many, tiles are as wide as they get, whatever the rule."""


class Hardware(NamedTuple):
    device: str
    threads: int | None
    narrowing: int
    is_kept: bool
    scratch: Path


class Passes:
    def __init__(
        self,
        method: Method,
        deltas: Deltas,
        state: State,
        hardware: Hardware,
        expected: int,
        edition: Edition,
    ) -> None:
        self._method, self._deltas, self._state, self._edition = method, deltas, state, edition
        self._hardware, self._expected = hardware, expected
        self._threads = 1 if hardware.narrowing else hardware.threads
        self._divisor = 8**hardware.narrowing
        self._count = len(deltas.updates)
        method.check_layout(deltas.model.index.declared.layout)
        self._prefix, declared = next_header(deltas.model.index.declared, edition)
        self._header = declared.as_real()
        self._groups = group_tensors(self._header, method.frozen, method.buffers, method.auxiliary)
        keeps_master = edition.keeps_master and not deltas.from_zero
        self._slots = Slots(
            method.optimizer.slots, keeps_master, self._header, self._groups, deltas, state.tensors
        )

    def whole(self, out: Path, state_out: Path) -> Result:
        totals = None
        if self._method.surveys:
            with self._survey(0, 1) as partials:
                totals = self._surveyor().total(partials)
        combiner = self._combiner(self._plan(totals))
        del totals
        tiles = self._tiles(combiner)
        with self._combine(combiner, tiles) as parts:
            return self._assemble(combiner, zip(tiles, parts, strict=True), out, state_out)

    def survey_shard(self, index: int, shards: int, out: Path) -> None:
        with self._survey(index, shards) as partials:
            write_shard(out, partials)

    def plan_shards(self, surveys: Sequence[Source], out: Path) -> None:
        surveyor = self._surveyor()
        size = 8 * surveyor.shape[0] * surveyor.shape[1]

        def partials() -> Iterator[Floats]:
            for index, source in enumerate(surveys):
                shard = Shard(source, size * len(surveyor.segments(index, len(surveys))))
                for offset in range(0, shard.size, size):
                    yield shard.array(offset, surveyor.shape, np.float64)

        write_shard(out, [np.frombuffer(self._plan(surveyor.total(partials())).to_bytes(), np.uint8)])

    def combine_shard(self, plan: Sequence[Source], index: int, shards: int, out: Path) -> None:
        combiner = self._combiner(self._stored_plan(plan))
        tiles = _share_out(combiner, self._tiles(combiner), shards)[index]
        with self._combine(combiner, tiles) as parts:
            pairs = zip(tiles, parts, strict=True)
            write_shard(out, (part[name] for tile, part in pairs for name in combiner.outputs(tile)))

    def assemble_shards(
        self, plan: Sequence[Source], combined: Sequence[Source], out: Path, state_out: Path
    ) -> Result:
        combiner = self._combiner(self._stored_plan(plan))
        tiles = self._tiles(combiner)
        places: dict[Tile, tuple[Shard, int]] = {}
        for source, share in zip(combined, _share_out(combiner, tiles, len(combined)), strict=True):
            sizes = [
                sum(dtype.itemsize * size for dtype, size in combiner.outputs(t).values()) for t in share
            ]
            shard, offset = Shard(source, sum(sizes)), 0
            for tile, size in zip(share, sizes, strict=True):
                places[tile], offset = (shard, offset), offset + size

        def fetch(tile: Tile) -> Part:
            if tile not in places:
                return combiner.carry_over(tile)
            part = {name: np.empty(size, dtype) for name, (dtype, size) in combiner.outputs(tile).items()}
            shard, offset = places[tile]
            shard.read(offset, part.values())
            return part

        # These threads only wait for reads.
        with in_order(fetch, tiles, 8 if self._deltas.remote else 1) as parts:
            return self._assemble(combiner, zip(tiles, parts, strict=True), out, state_out)

    def _surveyor(self) -> Surveyor:
        gram = self._method.aggregator.needs == "gram"
        tiles = cut(self._header, self._groups, self._width(self._count if gram else 1), width_for(1))
        return Surveyor(self._deltas, tiles, gram, peaks=bool(self._method.filters))

    def _survey(self, index: int, shards: int) -> AbstractContextManager[Iterator[Floats]]:
        surveyor = self._surveyor()
        # A thread has a Gram matrix in hand and two waiting.
        held = 2 * MATRIX_BYTES + 4 * 8 * self._count**2 if surveyor.gram else THREAD_BYTES
        if surveyor.gram:
            self._read_whole_columns()
        threads = self._thread_count(surveyor.tiles, held)
        return closing(
            surveyor.survey(surveyor.segments(index, shards), kernels_for(self._hardware.device), threads)
        )

    def _plan(self, totals: Floats | None) -> Plan:
        values = self._state.values
        if self._slots.layout and not self._slots.stored.issuperset(self._slots.optimizer):
            values = {**values, "steps": 0}
        return self._make_plan(totals, values)

    def _make_plan(self, totals: Floats | None, state: Json) -> Plan:
        return make_plan(self._method, self._deltas.updates, totals, state, self._edition, self._expected)

    def _stored_plan(self, plan: Sequence[Source]) -> Plan:
        if not self._method.surveys:
            return self._plan(None)
        shard = Shard(plan[0])
        return Plan.from_bytes(shard.array(0, (shard.size,), np.uint8).tobytes())

    def _combiner(self, plan: Plan) -> Combiner:
        return Combiner(self._method, self._deltas, plan, self._expected, self._slots, self._edition)

    def _width(self, rows: int) -> int:
        return max(width_for(rows) // self._divisor, 1)

    def _tiles(self, combiner: Combiner) -> list[Tile]:
        floats = self._width(self._count if isinstance(combiner.plan.recipe, Middle) else 1)
        integers = width_for(self._count if ranks_integers(self._method, combiner.plan) else 16, VALUE_BYTES)
        return cut(self._header, self._groups, floats, integers)

    def _combine(self, combiner: Combiner, tiles: list[Tile]) -> AbstractContextManager[Iterator[Part]]:
        held = THREAD_BYTES * (2 if self._slots.layout or combiner.reads else 1)
        if isinstance(combiner.plan.recipe, Middle):
            held += MATRIX_BYTES
            self._read_whole_columns()
        combine = partial(combiner.combine, kernels=kernels_for(self._hardware.device))
        return in_order(combine, tiles, self._thread_count(tiles, held))

    def _read_whole_columns(self) -> None:
        if self._count > FEW_UPDATES:
            self._deltas.read_ahead(self._hardware.scratch)

    def _thread_count(self, tiles: Sequence[Tile], held: int) -> int:
        # Opened here, before any thread asks, and even if no tile would have found a fault in them.
        _ = self._deltas.readers, self._deltas.mapped, self._slots.stored
        return thread_count(self._threads, held, self._count * sum(tile.width for tile in tiles))

    def _assemble(
        self, combiner: Combiner, parts: Iterator[tuple[Tile, Part]], out: Path, state_out: Path
    ) -> Result:
        return assemble(
            combiner,
            self._groups,
            parts,
            ModelWriter(out, self._prefix, self._header, is_kept=self._hardware.is_kept),
            state_out,
        )


def _share_out(combiner: Combiner, tiles: list[Tile], shards: int) -> list[list[Tile]]:
    """Each shard's tiles. What is carried over goes straight from the model to the next."""
    return divide((tile for tile in tiles if not combiner.carried_over(tile)), shards)

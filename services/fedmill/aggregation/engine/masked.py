"""A secure round's passes. The sites have clipped and weighted their deltas, so the opened sum is the aggregate."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedmill.aggregation.engine.combine import Combiner, Part
from fedmill.aggregation.engine.integers import integer_from_total
from fedmill.aggregation.engine.passes import Passes
from fedmill.aggregation.engine.plan import Plan
from fedmill.aggregation.files.columns import Columns
from fedmill.aggregation.files.masked import MaskedDeltas
from fedmill.aggregation.files.tiles import Tile, cut
from fedmill.aggregation.kernels.base import Kernels
from fedmill.aggregation.method.rules.base import Total
from fedmill.aggregation.method.rules.linear import Mean
from fedmill.aggregation.records import Array, Floats, Json


@dataclass(frozen=True)
class MaskedCombiner(Combiner):
    """Buffers and integers take the mean: to clamp or to rank them would need the single values."""

    deltas: MaskedDeltas

    @cached_property
    def shares(self) -> Floats:
        updates = self.deltas.updates
        if not self._takes_mean:
            return np.full(len(updates), 1 / self.updates_per_round if self.method.site_privacy else 1.0)
        weights = np.array(
            [one.examples if self.method.weighs_examples else 1 for one in updates], np.float64
        )
        weights /= weights.sum()
        return weights

    @property
    def _takes_mean(self) -> bool:
        return isinstance(self.method.aggregator, Mean) and not self.method.site_privacy

    def _apply_recipe(self, columns: Columns, kernels: Kernels, scales: Floats) -> Array:
        total = self.deltas.sum.read(columns.tile)
        if self.method.site_privacy:
            total /= self.updates_per_round
        return kernels.put(total)

    def _integers(self, tile: Tile) -> NDArray[Any]:
        divisor = self.deltas.sum.opening.weight if self._takes_mean else 1
        return integer_from_total(self.deltas, tile, self.deltas.sum.read(tile), divisor)


class MaskedPasses(Passes):
    _deltas: MaskedDeltas

    def _make_plan(self, totals: Floats | None, state: Json) -> Plan:
        bound = self._deltas.sum.opening.rounding_bound / (self._expected if self._method.site_privacy else 1)
        measurements = {"rounding_bound": bound}
        if (norm := self._deltas.sum.terms.clip_norm) is not None:
            measurements["clipping_norm"] = norm
        return Plan(np.ones(self._count), Total(), measurements, {"steps": state.get("steps", 0) + 1})

    def _combiner(self, plan: Plan) -> Combiner:
        return MaskedCombiner(self._method, self._deltas, plan, self._expected, self._slots, self._edition)

    def _combine(self, combiner: Combiner, tiles: list[Tile]) -> AbstractContextManager[Iterator[Part]]:
        self._read_whole_columns()
        return super()._combine(combiner, tiles)

    def _tiles(self, combiner: Combiner) -> list[Tile]:
        floats = max(self._deltas.sum.width(floats=True) // self._divisor, 1)
        return cut(self._header, self._groups, floats, self._deltas.sum.width(floats=False))

"""The second pass: for each tile, the recipe, the noise and the optimizer's step."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedmill.aggregation.editions import Edition
from fedmill.aggregation.engine.integers import integer_mean, integer_median, integer_sum
from fedmill.aggregation.engine.plan import Plan
from fedmill.aggregation.engine.slots import MASTER, Slots, slot_prefix, wide_type
from fedmill.aggregation.engine.survey import norms_and_products
from fedmill.aggregation.files.columns import Columns, ValueColumns, require_finite
from fedmill.aggregation.files.deltas import Deltas
from fedmill.aggregation.files.tiles import Tile
from fedmill.aggregation.kernels.base import Kernels
from fedmill.aggregation.method import Method
from fedmill.aggregation.method.rules.base import Average, Middle, Total
from fedmill.aggregation.method.rules.linear import Mean
from fedmill.aggregation.records import Array, Floats
from fedmill_client.wire.dtypes import DTYPES, FLOATS

Part = dict[str, NDArray[Any]]
"""What one tile yields, by the names that ``Combiner.outputs`` gives."""


def ranks_integers(method: Method, plan: Plan) -> bool:
    unfiltered_mean = isinstance(method.aggregator, Mean) and not method.filters
    return not (unfiltered_mean or isinstance(plan.recipe, Total))


@dataclass(frozen=True)
class Combiner:
    method: Method
    deltas: Deltas
    plan: Plan
    updates_per_round: int
    slots: Slots
    edition: Edition

    @cached_property
    def reads(self) -> frozenset[str]:
        return frozenset().union(*(measurement.reads for measurement in self.method.measurements))

    @cached_property
    def shares(self) -> Floats | None:
        """Each row's factor in a linear recipe, before its scale and its staleness."""
        match self.plan.recipe:
            case Average(weights):
                return np.asarray(weights, np.float64) / np.sum(weights, dtype=np.float64)
            case Total():
                return np.full(
                    len(self.plan.scales), 1 / self.updates_per_round if self.method.site_privacy else 1.0
                )
        return None

    @cached_property
    def discounts(self) -> Floats:
        """(1 + staleness)^−½ (Nguyen et al. 2022)."""
        return 1 / np.sqrt([1.0 + update.staleness for update in self.deltas.updates])

    @cached_property
    def unfiltered(self) -> "Combiner":
        """For auxiliary tensors: the same recipe, with no filter's scale and nothing to measure.

        An update that the rule leaves out for having been zeroed stays out, even if all were.
        """
        count, zeroed = len(self.plan.scales), np.flatnonzero(self.plan.scales == 0).tolist()
        scales = np.zeros(count)
        scales[self.method.aggregator.rows_to_judge(count, frozenset(zeroed))] = 1
        method = self.method.model_copy(update={"filters": [], "measurements": []})
        return replace(self, method=method, plan=replace(self.plan, scales=scales))

    def outputs(self, tile: Tile) -> dict[str, tuple[np.dtype[Any], int]]:
        """The type and length of each vector that a tile yields, in the order in which a shard stores them."""
        outputs = {"values": (DTYPES[tile.dtype], tile.width)}
        for slot in self.slots.of(tile.group, tile.dtype):
            outputs[slot_prefix(slot)] = (DTYPES[wide_type(tile.dtype)], tile.width)
        if tile.is_float:
            lengths = {"aggregate": tile.width, "extent": 3, "norms": len(self.plan.scales)}
            lengths["products"] = lengths["norms"]
            outputs |= {name: (DTYPES["F64"], size) for name, size in lengths.items() if name in self.reads}
        return outputs

    def carried_over(self, tile: Tile) -> bool:
        return tile.group == "frozen" or (tile.group == "integers" and self.method.site_privacy is not None)

    def carry_over(self, tile: Tile) -> Part:
        return {"values": self.deltas.model.values(tile, DTYPES[tile.dtype])}

    def combine(self, tile: Tile, kernels: Kernels) -> Part:
        if self.carried_over(tile):
            return self.carry_over(tile)
        return (self.unfiltered if tile.is_auxiliary else self)._combine(tile, kernels)

    def _combine(self, tile: Tile, kernels: Kernels) -> Part:
        if tile.dtype not in FLOATS:
            return {"values": self._integers(tile)}
        with kernels.working():
            if tile.group != "weights" and not isinstance(self.plan.recipe, Total):
                return self._of_values(tile, kernels)
            columns = Columns(self.deltas, tile)
            delta = self._apply_recipe(columns, kernels, self.plan.scales * self.discounts)
            if privacy := self.method.site_privacy:
                delta = delta + kernels.put(
                    privacy.noise(tile.width, self.plan.state) / self.updates_per_round
                )
            part = self._measure(columns, kernels, delta)
            step = self._optimize(tile, kernels, delta, part) if tile.group == "weights" else delta
            if MASTER in self.slots.of(tile.group, tile.dtype):
                start = self.slots.master(tile, columns.model)
                values = part[slot_prefix(MASTER)] = kernels.advance(start, step, np.float32)
            else:
                values = kernels.advance(
                    columns.model, step, np.float32 if tile.dtype == "F32" else np.float64
                )
        return {**part, "values": _stored(values, columns)}

    def _apply_recipe(self, columns: Columns, kernels: Kernels, scales: Floats) -> Array:
        if isinstance(recipe := self.plan.recipe, Middle):
            rows: Sequence[int] = list(range(len(scales)) if recipe.rows is None else recipe.rows)
            return kernels.middle(columns, rows, scales[rows], int(recipe.keep), bool(recipe.nearest))
        assert self.shares is not None
        factors = self.shares * scales
        read = np.flatnonzero(factors)
        return kernels.weighted_sum(columns, read.tolist(), factors[read])

    def _of_values(self, tile: Tile, kernels: Kernels) -> Part:
        columns = ValueColumns(self.deltas, tile, self.plan.scales)
        values = kernels.get(self._apply_recipe(columns, kernels, np.ones(len(self.plan.scales))))
        values = values.clip(columns.low, columns.high)
        part = {}
        if self.reads:
            part = self._measure(Columns(self.deltas, tile), kernels, kernels.put(values - columns.model))
        return {**part, "values": _stored(values, columns)}

    def _integers(self, tile: Tile) -> NDArray[Any]:
        zeroed = frozenset(
            np.flatnonzero(self.plan.scales == 0).tolist() if self.edition.drops_zeroed else ()
        )
        if ranks_integers(self.method, self.plan):
            rows = self.method.aggregator.rows_to_judge(len(self.plan.scales), zeroed)
            return integer_median(self.deltas, tile, rows or sorted(zeroed), zeroed)
        if isinstance(self.plan.recipe, Average):
            return integer_mean(self.deltas, tile, [int(weight) for weight in self.plan.recipe.weights])
        return integer_sum(self.deltas, tile, zeroed)

    def _optimize(self, tile: Tile, kernels: Kernels, delta: Array, part: Part) -> Array:
        """The step. The next slots go into ``part``."""
        optimizer, dtype = self.method.optimizer, DTYPES[wide_type(tile.dtype)]
        slots = {slot: kernels.put(self.slots.read(slot, tile)) for slot in optimizer.slots}
        step, next_slots = optimizer.step(delta, slots, self.plan.state["steps"], kernels.xp)
        if any(vector.shape != delta.shape for vector in (step, *next_slots.values())):
            raise ValueError(
                f"the optimizer {optimizer.type} must return vectors as long as the one it is given"
            )
        for slot in optimizer.slots:
            part[slot_prefix(slot)] = kernels.get(next_slots[slot]).astype(dtype)
            require_finite(part[slot_prefix(slot)], tile, f"the optimizer's {slot}")
        return step

    def _measure(self, columns: Columns, kernels: Kernels, delta: Array) -> Part:
        part = {}
        if "norms" in self.reads:
            moments = norms_and_products(columns, kernels, delta if "products" in self.reads else None)
            part["norms"], part["products"] = moments[0].copy(), moments[2].copy()
        if self.reads & {"extent", "aggregate"}:
            part["aggregate"] = values = kernels.get(delta).copy()
            low, high = values.min(), values.max()
            peak = max(high, -low, np.finfo(np.float64).tiny)
            part["extent"] = np.array([peak * np.sqrt(np.square(values / peak).sum()), low, high])
        return {name: vector for name, vector in part.items() if name in self.reads}


def _stored(values: NDArray[Any], columns: Columns) -> NDArray[Any]:
    """In the model's type, and finite."""
    values = values.astype(DTYPES[columns.tile.dtype], copy=False)
    if not np.isfinite(values).all():
        columns.refuse_non_finite()
        require_finite(values, columns.tile, "the result")
    return values

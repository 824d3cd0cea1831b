"""One round's aggregation, whole or as jobs that different processes can do."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from itertools import pairwise
from numbers import Integral
from pathlib import Path

import numpy as np

from fedmill.aggregation.devices import device_faults
from fedmill.aggregation.editions import CURRENT, Edition
from fedmill.aggregation.engine.integers import integer_mean
from fedmill.aggregation.engine.masked import MaskedPasses
from fedmill.aggregation.engine.passes import Hardware, Passes
from fedmill.aggregation.files.columns import ValueColumns, require_finite
from fedmill.aggregation.files.deltas import Deltas
from fedmill.aggregation.files.masked import MaskedDeltas
from fedmill.aggregation.files.tiles import MAX_WIDTH, cut, group_tensors
from fedmill.aggregation.files.writing import ModelWriter, next_header
from fedmill.aggregation.masking import Masking
from fedmill.aggregation.method import Method
from fedmill.aggregation.records import Ranges, Result, Source, State, Update
from fedmill.aggregation.stages import stages
from fedmill_client.errors import Invalid
from fedmill_client.wire.dtypes import DTYPES

__all__ = ["Aggregation", "Ranges", "Result", "Source", "State", "Update", "apply_update"]


@dataclass(frozen=True)
class Aggregation:
    """``rounds_spent`` counts the earlier rounds that the privacy account is charged for."""

    method: Method
    model: Source
    updates: Sequence[Update]
    _: KW_ONLY
    state: State | None = None
    device: str = "cpu"
    threads: int | None = None
    updates_per_round: int | None = None
    rounds_spent: float = 0
    asynchronous: bool = False
    shards: int = 1
    edition: Edition = CURRENT
    narrowing: int = 0
    """Each step makes the tiles an eighth as wide. All jobs of a round need the same."""
    masking: Masking | None = None
    """Given if the updates are the masked uploads of a secure round."""
    is_kept: bool = False
    """The caller will make the model durable, so it may as well go to the disk while it is computed."""

    def step(
        self, stage: str, index: int, earlier: Mapping[str, Sequence[Source]], out: Path, state_out: Path
    ) -> Result | None:
        """Does one job of ``stages(method, shards)``, given the outputs of the stages before it.

        The last job writes the model to ``out`` and any optimizer tensors to ``state_out``, and returns the
        result. Any other writes only ``out``. A job may be repeated.
        """
        if not 0 <= index < dict(stages(self.method, self.shards)).get(stage, 0):
            raise ValueError(f"a round in {self.shards} shards has no job {index} of a stage {stage!r}")
        with device_faults(self.device), self._deltas() as deltas:
            expected = self.updates_per_round or len(self.updates)
            passes = (MaskedPasses if self.masking else Passes)(
                self.method,
                deltas,
                self.state or State(),
                Hardware(self.device, self.threads, self.narrowing, self.is_kept, out.parent),
                expected,
                self.edition,
            )
            plan, result = earlier.get("plan", ()), None
            match stage:
                case "survey":
                    passes.survey_shard(index, self.shards, out)
                case "plan":
                    passes.plan_shards(earlier["survey"], out)
                case "combine":
                    passes.combine_shard(plan, index, self.shards, out)
                case "assemble":
                    result = passes.assemble_shards(plan, earlier["combine"], out, state_out)
                case "whole":
                    result = passes.whole(out, state_out)
        if result and self.method.site_privacy:
            result.measurements["epsilon"] = self.method.site_privacy.epsilon(self.rounds_spent + 1)
        return result

    def _deltas(self) -> Deltas:
        updates, frozen = self._checked_updates(), self.method.frozen
        if self.masking:
            return MaskedDeltas(self.model, updates, frozen, self.masking)
        return Deltas(self.model, updates, frozen, from_zero=self.method.sums_uploads)

    def _checked_updates(self) -> list[Update]:
        """In order of site name."""
        updates = sorted(self.updates, key=lambda update: update.site)
        if not updates:
            raise Invalid("there are no updates to aggregate")
        for first, second in pairwise(updates):
            if first.site == second.site:
                raise Invalid(f"two updates are from {first.site!r}")
        for update in updates:
            examples: object = update.examples
            if isinstance(examples, bool) or not isinstance(examples, Integral) or update.examples < 1:
                raise Invalid(f"the examples of {update.site!r} must be a positive integer, not {examples!r}")
            if update.staleness < 0 or (
                not self.asynchronous and (update.staleness or update.base is not None)
            ):
                raise Invalid(f"the update of {update.site!r} can be stale only in an asynchronous round")
        count = len(updates)
        self.method.check(min_updates=count, updates_per_round=count, asynchronous=self.asynchronous)
        return updates


def apply_update(
    model: Source, update: Update, frozen: Sequence[str], out: Path, edition: Edition = CURRENT
) -> str:
    """Writes the site's own model, in the types of ``model`` and with its frozen tensors. Returns the SHA-256."""
    with Deltas(model, [update], frozen) as deltas, np.errstate(all="ignore"):
        prefix, declared = next_header(deltas.model.index.declared, edition)
        header = declared.as_real()
        with ModelWriter(out, prefix, header) as writer:
            for tile in cut(header, group_tensors(header, frozen, ()), MAX_WIDTH, MAX_WIDTH):
                if tile.group == "frozen":
                    values = deltas.model.values(tile, DTYPES[tile.dtype])
                elif tile.group == "integers":
                    values = integer_mean(deltas, tile, [1])
                else:
                    (values,) = ValueColumns(deltas, tile, np.ones(1)).read([0], np.empty((1, tile.width)))
                    values = values.astype(DTYPES[tile.dtype])
                    require_finite(values, tile, f"the model of {update.site!r}")
                writer.write(tile, values)
            return writer.sha256()

"""The optimizer's file: its slots beside each weight, and a float32 master of each half-precision weight."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedmill.aggregation.files.deltas import Deltas
from fedmill.aggregation.files.reading import File, Opener
from fedmill.aggregation.files.tiles import Group, Tile
from fedmill.aggregation.records import Source
from fedmill_client.errors import TensorMismatch
from fedmill_client.wire.dtypes import DTYPES
from fedmill_client.wire.header import Header, Layout

MASTER = "__master__"
HALF = ("F16", "BF16")


def slot_prefix(slot: str) -> str:
    """What precedes a weight's name in the optimizer's file."""
    return f"{slot}/"


def wide_type(dtype: str) -> str:
    """The type in which a tensor's slots are kept."""
    return "F64" if dtype == "F64" else "F32"


@dataclass(frozen=True)
class Slots:
    """``source`` is the file that the last round left, if any."""

    optimizer: tuple[str, ...]
    keeps_master: bool
    model: Header
    groups: dict[str, Group]
    deltas: Deltas
    source: Source | None

    def of(self, group: Group, dtype: str) -> tuple[str, ...]:
        """The slots of a tensor or a tile."""
        if group != "weights":
            return ()
        return (*self.optimizer, MASTER) if self.keeps_master and dtype in HALF else self.optimizer

    @cached_property
    def layout(self) -> Layout:
        return {
            slot_prefix(slot) + name: (wide_type(entry.dtype), entry.shape)
            for name, entry in self.model.entries.items()
            for slot in self.of(self.groups[name], entry.dtype)
        }

    @cached_property
    def stored(self) -> frozenset[str]:
        """The slots that go on from the last round. An optimizer that lacks any of its own starts afresh."""
        if self._file is None:
            return frozenset()
        found = self._file.index.header.layout
        present = {name.partition("/")[0] for name in found}
        usable = {MASTER} & present | set(self.optimizer if present.issuperset(self.optimizer) else ())
        for name, form in self.layout.items():
            if name.partition("/")[0] in usable and found.get(name) != form:
                raise TensorMismatch(
                    f"the optimizer's state: tensor {name!r} is missing or does not fit this model and optimizer",
                    tensor=name,
                )
        return frozenset(usable)

    def read(self, slot: str, tile: Tile) -> NDArray[Any]:
        if self._file is None or slot not in self.stored:
            return np.zeros(tile.width)
        return self._file.values(tile, DTYPES[wide_type(tile.dtype)], slot_prefix(slot))

    def master(self, tile: Tile, model: NDArray[Any]) -> NDArray[Any]:
        """The model's values in full precision. One that its master does not round to has been changed by hand."""
        if MASTER not in self.stored:
            return model
        master = self.read(MASTER, tile)
        return np.where(master.astype(DTYPES[tile.dtype]).astype(model.dtype) == model, master, model)

    @cached_property
    def _file(self) -> File | None:
        if self.source is None or not self.layout:
            return None
        return self.deltas.open("the optimizer's state", self.source, Opener())

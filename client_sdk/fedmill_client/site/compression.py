"""Compresses an update: deltas in bfloat16, or in int8 with a scale for each block.

What rounding leaves out is added to the site's next delta (error feedback: Seide et al. 2014), so it is
late rather than lost. That residual is kept on disk under its task's id, and the next task says which
task's update counted, so it stays in step through crashes and late updates.
"""

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedmill_client.errors import MalformedFile
from fedmill_client.records import TaskFields
from fedmill_client.transport.downloads import RESIDUAL, Cache
from fedmill_client.wire import tensors
from fedmill_client.wire.blocks import BLOCK, block_count, scale_name
from fedmill_client.wire.dtypes import COMPLEX, DTYPES, FLOATS, FROZEN_ONLY
from fedmill_client.wire.header import build_header
from fedmill_client.wire.patterns import matches

Array = NDArray[Any]
KINDS: dict[str, Any] = {
    **dict.fromkeys(DTYPES, np.int64),
    **dict.fromkeys(FLOATS, np.float64),
    COMPLEX: np.complex64,
}
"""The type in which a delta that is not compressed travels."""


def compress(task: TaskFields, weights: Mapping[str, Any], is_delta: bool, cache: Cache) -> dict[str, Any]:
    """The tensors to upload with ``delta=true``. One that does not fit is left for the coordinator to refuse."""
    with cache.model_of(task) as file:
        model = tensors.load(file)
        return _compress(task, weights, is_delta, model, Residuals(file.parent, task.last_accepted, task.id))


def _compress(
    task: TaskFields,
    weights: Mapping[str, Any],
    is_delta: bool,
    model: Mapping[str, Array],
    residuals: "Residuals",
) -> dict[str, Any]:
    result = dict(weights)
    lossy = {}
    for name, value in weights.items():
        dtype, shape = tensors.describe(name, value)
        base = model.get(name)
        if (
            base is None
            or (KINDS.get(dtype), shape) != (KINDS.get(tensors.describe(name, base)[0]), base.shape)
            or dtype in FROZEN_ONLY
        ):
            continue
        if dtype in FLOATS and not matches(name, task.buffers):
            lossy[name] = ("F32", shape)
        elif not is_delta:
            # Counters and running variances are small and must stay exact.
            exact = KINDS[dtype]
            result[name] = np.asarray(tensors.to_numpy(value).astype(exact) - base.astype(exact))
    if not lossy:
        return result

    earlier = residuals.load()
    prefix, header = build_header(lossy)
    draft = residuals.next.with_suffix(".draft")
    with draft.open("wb") as residual_file, np.errstate(all="ignore"):
        residual_file.write(prefix)
        for name, entry in header.entries.items():
            value = tensors.to_numpy(weights[name]).reshape(-1)
            wide = np.float64 if value.itemsize == 8 else np.float32
            delta = np.subtract(value, 0 if is_delta else model[name].reshape(-1), dtype=wide).astype(
                np.float32, copy=False
            )
            if name in earlier:
                delta += earlier[name].reshape(-1)
            if task.compression == "int8":
                rounded, result[scale_name(name)], restored = _to_int8(delta)
            else:
                rounded = delta.astype(DTYPES["BF16"])
                restored = rounded.astype(np.float32)
            result[name] = rounded.reshape(entry.shape)
            residual_file.write((delta - restored).data)
    draft.replace(residuals.next)
    return result


def _to_int8(delta: Array) -> tuple[Array, Array, Array]:
    """The integers, their blocks' scales, and the values that the two stand for."""
    blocks = np.pad(delta, (0, block_count(delta.size) * BLOCK - delta.size)).reshape(-1, BLOCK)
    scales = np.abs(blocks).max(axis=1, keepdims=True) / np.float32(127)
    integers = np.clip(np.rint(blocks / np.where(scales > 0, scales, np.float32(1))), -127, 127)
    restored = integers * scales
    return (
        integers.astype(np.int8).reshape(-1)[: delta.size],
        scales.reshape(-1),
        restored.reshape(-1)[: delta.size],
    )


class Residuals:
    """The residual that the site's last counted update left, and the file for this task's."""

    def __init__(self, folder: Path, last_task: str | None, this_task: str) -> None:
        self._last, self.next = (
            folder / f"{hashlib.sha256(str(task).encode()).hexdigest()[:24]}{RESIDUAL}"
            for task in (last_task, this_task)
        )
        for stale in {*folder.glob(f"*{RESIDUAL}"), *folder.glob("*.draft")} - {self._last, self.next}:
            stale.unlink()

    def load(self) -> dict[str, Array]:
        """Empty on a site's first task, and after a power cut that left the file short."""
        with suppress(FileNotFoundError, MalformedFile):
            return tensors.load(self._last)
        return {}

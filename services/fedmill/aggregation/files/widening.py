"""Narrow types to wide ones, exactly. NumPy's own casts of half precision are several times slower."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedmill.aggregation.jit import compiled
from fedmill_client.wire.blocks import BLOCK
from fedmill_client.wire.dtypes import DTYPES

Vector = NDArray[Any]


def widen(raw: Vector, out: Vector) -> None:
    if raw.dtype == DTYPES["BF16"]:
        _from_bfloat16(raw.view(np.uint16), out)
    elif raw.dtype == DTYPES["F16"]:
        _from_float16(raw.view(np.uint16), out)
    else:
        out[:] = raw


@compiled()
def _from_bfloat16(bits: Vector, out: Vector) -> None:
    for j in range(len(out)):
        out[j] = np.uint32(np.uint32(bits[j]) << np.uint32(16)).view(np.float32)


@compiled()
def _from_float16(bits: Vector, out: Vector) -> None:
    for j in range(len(out)):
        magnitude = np.int32(bits[j] & 0x7FFF)
        bias = np.int32(224 << 23) if magnitude >= 0x7C00 else np.int32(112 << 23)
        value = np.int32((magnitude << 13) + bias).view(np.float32)
        value = np.float32(magnitude) * np.float32(2.0**-24) if magnitude < 0x400 else value
        out[j] = -value if bits[j] & 0x8000 else value


@compiled()
def widen_blocks(raw: Vector, scales: Vector, skip: int, out: Vector) -> None:
    """The int8 form. ``raw`` begins ``skip`` values into the block of ``scales[0]``."""
    for block in range(len(scales)):
        start, stop = max(0, block * BLOCK - skip), (block + 1) * BLOCK - skip
        source, target, scale = raw[start:stop], out[start:stop], scales[block]
        for j in range(len(target)):
            target[j] = np.float32(source[j]) * scale

"""An update as the journal holds it: its differences from the model, which are checked and measured on the way.

The scales are known only once all offers are in, and by then the site's code has its tensors back.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from fedmill_client.errors import NotFinite
from fedmill_client.wire.dtypes import BITS, DTYPES
from fedmill_client.wire.header import Layout, Shape, build_header
from fedmill_client.wire.secure.encoding import EXACT_LIMIT
from fedmill_client.wire.secure.rings import Ring
from fedmill_client.wire.secure.terms import Group, Terms
from fedmill_client.wire.tensors import to_numpy

TILE = 1 << 15
"""Values. A tile and its temporaries stay in the L2 cache."""
INTEGERS = Ring(128)
"""Holds the difference of any two 64-bit integers."""
SAFE = 1 << 61
"""Sums of a few values below this do not overflow int64."""
CLIP_MARGIN = 1 - 2.0**-46
"""Keeps a clipped delta within the norm, though that is measured in floating point."""

Tensors = Mapping[str, Any]


@dataclass(frozen=True)
class Magnitude:
    clip: float
    """The factor by which clipping shrinks the float deltas that are not auxiliary."""
    exponents: dict[str, int]


class Deltas:
    """``model`` may be empty if the terms need none. ``magnitude`` is known once ``chunks`` has been read."""

    def __init__(
        self, terms: Terms, layout: Layout, tensors: Tensors, model: Tensors, is_delta: bool
    ) -> None:
        self._terms, self._layout, self._tensors, self._model = terms, layout, tensors, model
        self._is_delta = is_delta
        self._sign = is_delta - (not terms.from_zero)
        """The model's factor in what is summed."""
        self._peaks: dict[str, float] = {}
        self._norms: list[float] = []

    def chunks(self) -> Iterator[bytes | memoryview]:
        """The bytes of a safetensors file. Each chunk is good until the next is asked for."""
        prefix, header = build_header({name: self._stored(name) for name in self._layout})
        yield prefix
        scratch = np.empty(8 * TILE, np.uint8)
        for name, entry in header.entries.items():
            sent = _flat(self._tensors[name])
            model = _flat(self._model[name]) if self._sign else sent
            for start in range(0, len(sent), TILE):
                tiles = sent[start : start + TILE], model[start : start + TILE]
                if entry.dtype == "U64":
                    yield INTEGERS.stored(INTEGERS.of_integers(self._integers(name, *tiles)))
                else:
                    out = scratch.view(DTYPES[entry.dtype])[: len(tiles[0])]
                    yield self._floats(name, *tiles, out).view(np.uint8).data

    def magnitude(self) -> Magnitude:
        norm, limit = math.hypot(*self._norms), (self._terms.clip_norm or math.inf) * CLIP_MARGIN
        clip = limit / norm if norm > limit else 1.0
        exponents: dict[str, int] = {}
        for name, peak in self._peaks.items():
            group = self._group(name)
            clipped = peak if group == "auxiliary" else peak * clip
            if self._terms.rule == "sum" and clipped >= EXACT_LIMIT:
                raise NotFinite(
                    f"tensor {name!r} holds a value beyond {EXACT_LIMIT:.1e}, which could wrap a secure sum",
                    tensor=name,
                )
            if self._terms.rule == "mean" and clipped:
                exponent = math.frexp(clipped)[1]
                exponents[group] = max(exponent, exponents.get(group, exponent))
        return Magnitude(clip, exponents)

    def _group(self, name: str) -> Group:
        return self._terms.group(name, self._layout[name][0])

    def _stored(self, name: str) -> tuple[str, Shape]:
        group, shape = self._group(name), self._layout[name][1]
        if group == "integers":
            return "U64", (math.prod(shape), INTEGERS.bits // 64)
        return "F32" if group == "weights" and self._terms.rule != "sum" else "F64", (math.prod(shape),)

    def _floats(self, name: str, sent: NDArray[Any], model: NDArray[Any], out: NDArray[Any]) -> NDArray[Any]:
        dtype = DTYPES[self._layout[name][0]]
        with np.errstate(all="ignore"):
            if self._sign:
                exact = np.float64 if np.float64 in (sent.dtype, out.dtype) else np.float32
                (np.add if self._sign > 0 else np.subtract)(sent, model, out=out, dtype=exact)
            else:
                np.copyto(out, sent, casting="unsafe")
            peak = _peak(out)
            largest = float(ml_dtypes.finfo(dtype).max)  # type: ignore[no-untyped-call]
            if not math.isfinite(peak) or (sent.dtype != dtype and _peak(sent) > largest):
                raise NotFinite(f"tensor {name!r} holds {_fault(sent, dtype)}", tensor=name)
        self._peaks[name] = max(peak, self._peaks.get(name, 0.0))
        if self._terms.clip_norm and peak and self._group(name) != "auxiliary":
            relative = np.divide(out, peak, dtype=np.float64)
            self._norms.append(peak * math.sqrt(np.square(relative, out=relative).sum()))
        return out

    def _integers(self, name: str, sent: NDArray[Any], model: NDArray[Any]) -> NDArray[Any]:
        code = self._layout[name][0]
        low, high = (0, 1) if code == "BOOL" else (np.iinfo(DTYPES[code]).min, np.iinfo(DTYPES[code]).max)
        values = widened(sent) + self._sign * widened(model) if self._sign else widened(sent)
        fits = self._is_delta or low <= int(sent.min()) <= int(sent.max()) <= high
        if not fits or max(int(values.max()), -int(values.min())) >> BITS[code]:
            raise NotFinite(
                f"tensor {name!r} holds a value beyond the range of the model's type, {DTYPES[code].name}",
                tensor=name,
            )
        return values


def widened(integers: NDArray[Any], factor: int = 1) -> NDArray[Any]:
    """In a type in which they can be multiplied by ``factor``, and a few of them added."""
    largest = max(1, int(integers.max()), -int(integers.min()))
    return integers.astype(np.int64 if largest * factor < SAFE else object)


def _flat(tensor: Any) -> NDArray[Any]:
    values = to_numpy(tensor).reshape(-1)
    return values.view(np.float32) if values.dtype == np.complex64 else values


def _peak(values: NDArray[Any]) -> float:
    """NaN if any value is."""
    return max(float(values.max()), -float(values.min()))


def _fault(sent: NDArray[Any], dtype: np.dtype[Any]) -> str:
    peak = _peak(sent.astype(np.float64))
    if math.isfinite(peak):
        return f"a value, or a difference from the model, beyond the range of the model's type, {dtype.name}"
    return "NaN" if math.isnan(peak) else "infinity"

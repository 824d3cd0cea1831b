"""Checking a safetensors file chunk by chunk: its header first, then every value as it passes."""

from collections import deque
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from fedmill.federation.uploads.header_limits import HeaderLimit
from fedmill_client.errors import MalformedFile, NotFinite
from fedmill_client.wire.blocks import SCALE_PREFIX
from fedmill_client.wire.dtypes import DTYPES, FLOATS
from fedmill_client.wire.header import PREFIX_BYTES, Entry, Header, header_length, parse_header

Bounds = dict[str, str]
"""For each tensor whose values are checked, the type whose range they must lie in."""


class Scan:
    """``admit`` is given the header. It raises if the file is not wanted, or says which values to check.

    ``pay`` is told the number of JSON values in the header before that is parsed, and may raise too.
    """

    def __init__(
        self,
        admit: Callable[[Header], Bounds],
        limit: HeaderLimit | None = None,
        pay: Callable[[int], None] = lambda _: None,
    ) -> None:
        self._admit, self._limit, self._pay = admit, limit or HeaderLimit(), pay
        self._start = bytearray()
        self._header: Header | None = None
        self._unchecked: deque[tuple[Entry, str]] = deque()
        self._split_value = b""
        self._position = 0

    def feed(self, chunk: bytes) -> None:
        if self._header is None:
            self._start += chunk
            if not self._read_header():
                return
            chunk, self._start = bytes(self._start), bytearray()
        assert self._header is not None
        start, self._position = self._position, self._position + len(chunk)
        if self._position > self._header.size:
            raise MalformedFile(
                f"the file goes on past the {self._header.size} bytes that its header describes"
            )
        while self._unchecked and self._unchecked[0][0].start < self._position:
            entry, bound = self._unchecked[0]
            self._check(entry, bound, memoryview(chunk)[max(entry.start - start, 0) : entry.end - start])
            if entry.end > self._position:
                break
            self._unchecked.popleft()

    def finish(self) -> Header:
        if self._header is None:
            if not self._start:
                raise MalformedFile("the body is empty; send the bytes of a safetensors file")
            raise MalformedFile(f"the file is cut off inside its header, after {len(self._start)} bytes")
        if self._position < self._header.size:
            raise MalformedFile(f"the file is cut off after {self._position} of {self._header.size} bytes")
        return self._header

    def _read_header(self) -> bool:
        if len(self._start) < PREFIX_BYTES:
            return False
        end = PREFIX_BYTES + header_length(bytes(self._start[:PREFIX_BYTES]))
        self._limit.check_size(end - PREFIX_BYTES)
        if len(self._start) < end:
            return False
        self._limit.check(text := bytes(self._start[PREFIX_BYTES:end]), self._pay)
        bounds = self._admit(header := parse_header(text))
        self._header = replace(header, metadata={})  # It may be large, and the upload may take long.
        entries = self._header.as_real().entries.values()
        self._unchecked.extend((entry, bounds[entry.name]) for entry in entries if entry.name in bounds)
        return True

    def _check(self, entry: Entry, bound: str, data: memoryview) -> None:
        dtype = DTYPES[entry.dtype]
        if self._split_value:
            missing = dtype.itemsize - len(self._split_value)
            self._split_value, data = self._split_value + data[:missing], data[missing:]
            if len(self._split_value) < dtype.itemsize:
                return
            check_values(entry.name, np.frombuffer(self._split_value, dtype), entry.dtype, bound)
        whole = len(data) - len(data) % dtype.itemsize
        self._split_value = bytes(data[whole:])
        if whole:
            check_values(entry.name, np.frombuffer(data[:whole], dtype), entry.dtype, bound)


def check_values(name: str, values: NDArray[Any], dtype: str, bound: str) -> None:
    """Raises unless every value is finite and within the range of the type ``bound``."""
    if dtype in FLOATS:
        # Floats of one sign order as their bits do, with infinity and NaN on top. So the largest signed
        # integer is the largest positive value, and the largest unsigned one the most negative.
        width = values.itemsize
        # An int8 block's scale must leave room for the largest integer that it multiplies.
        headroom = 128 if name.startswith(SCALE_PREFIX) else 1
        sign, limit = 1 << (8 * width - 1), _largest_bits(dtype, bound, headroom)
        if values.view(f"i{width}").max() <= limit and int(values.view(f"u{width}").max()) - sign <= limit:
            return
        with np.errstate(invalid="ignore"):
            wide = values.astype(np.float64)
        if not np.isfinite(wide).all():
            raise NotFinite(
                f"tensor {name!r} holds {'NaN' if np.isnan(wide).any() else 'infinity'}", tensor=name
            )
    else:
        numbers = values.view(np.uint8) if dtype == "BOOL" else values
        low, high = (0, 1) if bound == "BOOL" else (np.iinfo(DTYPES[bound]).min, np.iinfo(DTYPES[bound]).max)
        if low <= int(numbers.min()) and int(numbers.max()) <= high:
            return
    raise NotFinite(
        f"tensor {name!r} holds a value beyond the range of the model's type, {DTYPES[bound].name}",
        tensor=name,
    )


@cache
def _largest_bits(dtype: str, bound: str, headroom: int) -> int:
    """The bits of the largest value of one float type that the other's range holds."""
    limit = min(float(ml_dtypes.finfo(FLOATS[one]).max) for one in (dtype, bound))  # type: ignore[no-untyped-call]
    limit /= headroom
    nearest = np.array(limit).astype(FLOATS[dtype])
    return int(nearest.view(f"u{nearest.itemsize}")) - (float(nearest) > limit)

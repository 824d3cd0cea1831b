"""The integers modulo 2³², 2⁶⁴ or a higher power of 2⁶⁴, as flat arrays that are added in place.

A wide number is held as 32-bit digits in 64-bit lanes, so that its carries can wait until the sum is complete.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Lanes = NDArray[Any]


@dataclass(frozen=True)
class Ring:
    bits: int

    @property
    def width(self) -> int:
        """The bytes of one number, which are little-endian."""
        return self.bits // 8

    @property
    def is_wide(self) -> bool:
        return self.bits > 64

    def digits(self, stored: Any) -> Lanes:
        """A view of stored numbers that can be added to lanes."""
        return np.frombuffer(stored, "<u8" if self.bits == 64 else "<u4")

    def zeros(self, count: int) -> Lanes:
        if self.is_wide:
            return np.zeros(count * self.bits // 32, np.int64)
        return np.zeros(count, f"<u{self.width}")

    def stored(self, lanes: Lanes) -> memoryview:
        if self.is_wide:
            rows = lanes.reshape(-1, self.bits // 32)
            for place in range(1, rows.shape[1]):
                rows[:, place] += rows[:, place - 1] >> 32
            lanes = lanes.astype("<u4")
        return lanes.view(np.uint8).data

    def of_integers(self, values: NDArray[Any]) -> Lanes:
        """From int64 or Python's integers, in two's complement."""
        if values.dtype == object:
            stored = b"".join(int(value).to_bytes(self.width, "little", signed=True) for value in values)
            return self.digits(stored).astype(self.zeros(0).dtype)
        if not self.is_wide:
            return values.astype(f"<u{self.width}")
        lanes = self.zeros(len(values))
        lanes[0 :: self.bits // 32], lanes[1 :: self.bits // 32] = values & 0xFFFFFFFF, values >> 32
        return lanes

    def of_whole_floats(self, values: NDArray[np.float64]) -> Lanes:
        """Into a wide ring, exactly: each digit is cut from the magnitude by steps that do not round."""
        rows, rest = np.empty((len(values), self.bits // 32), np.int64), np.abs(values)
        for place in range(rows.shape[1]):
            higher = np.floor(rest * 2.0**-32)
            rows[:, place], rest = rest - higher * 2.0**32, higher
        rows[values < 0] *= -1
        return rows.reshape(-1)

    def integers(self, stored: memoryview) -> NDArray[Any]:
        """The signed values of stored numbers: in a NumPy type if they all fit one, else as Python's integers."""
        if not self.is_wide:
            return np.frombuffer(stored, f"<i{self.width}")
        words = np.frombuffer(stored, "<i8").reshape(-1, self.bits // 64)
        if (words[:, 1:] == words[:, :1] >> 63).all():
            return words[:, 0].copy()
        content = bytes(stored)
        cuts = range(0, len(content), self.width)
        return _objects(
            int.from_bytes(content[cut : cut + self.width], "little", signed=True) for cut in cuts
        )


def _objects(values: Iterable[int]) -> NDArray[Any]:
    return np.array(list(values), object)

"""Bounds a safetensors header before it is parsed, which takes some fifty times its size in memory at worst."""

from collections.abc import Callable
from dataclasses import dataclass

from fedmill_client.errors import TooLarge
from fedmill_client.wire.header import MAX_HEADER_BYTES, MAX_TENSORS, Layout
from fedmill_client.wire.strict_json import count_values

METADATA_BYTES = 4 << 20
"""Room for the largest extras, escaped twice."""
SPARE_TENSORS = 10_000
"""So that an update from the wrong network is told which tensors are wrong."""
VALUES_A_TENSOR = 20


@dataclass(frozen=True)
class HeaderLimit:
    size: int = MAX_HEADER_BYTES
    tensors: int = MAX_TENSORS

    @classmethod
    def of_update(cls, layout: Layout) -> "HeaderLimit":
        """Each tensor may come with its int8 scales, and with every letter of its name escaped."""
        size = METADATA_BYTES + sum(2 * (512 + 12 * len(name)) for name in layout)
        return cls(min(size, MAX_HEADER_BYTES), min(2 * len(layout) + SPARE_TENSORS, MAX_TENSORS))

    def check_size(self, size: int) -> None:
        if size > self.size:
            raise TooLarge(f"the header has {size} bytes; for this model the limit is {self.size}")

    def check(self, text: bytes, pay: Callable[[int], None]) -> None:
        """``pay`` is told how many values the parsing will make, and may refuse."""
        pay(count_values(text))
        bare = text.replace(b"\\\\", b"").replace(b'\\"', b"")
        most = VALUES_A_TENSOR * self.tensors
        if bare.count(b'"') <= most:
            outside_strings = b"".join(bare.split(b'"')[::2])
            if outside_strings.count(b"{") <= self.tensors + 2 and count_values(outside_strings) <= most:
                return
        raise TooLarge(f"the header describes more than {self.tensors} tensors, the limit for this upload")

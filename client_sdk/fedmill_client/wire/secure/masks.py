"""Masks: AES-256-CTR keystreams that lie over a masked file's data, and can be read from any byte on."""

import threading
from collections.abc import Iterable

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, CipherContext, algorithms, modes

from fedmill_client.wire.secure.rings import Lanes, Ring

BLOCK_BYTES = 16
CHUNK_BYTES = 1 << 17
"""A chunk of keystream, the zeros that it is made from and the lanes that it is added to all stay in the L2 cache."""
_ZEROS = memoryview(bytes(CHUNK_BYTES))


class Masks:
    """Several masks, each with its key and its sign. Any number of threads may apply them at once."""

    def __init__(self, masks: Iterable[tuple[bytes, int]]) -> None:
        self._streams = _Streams(list(masks))

    def apply(self, ring: Ring, lanes: Lanes, offset: int) -> None:
        """Adds them to the numbers that begin at that byte of the data."""
        streams = self._streams
        streams.seek(offset)
        chunk = ring.digits(streams.buffer[:CHUNK_BYTES])
        for start in range(0, len(lanes), len(chunk)):
            part = lanes[start : start + len(chunk)]
            mask = chunk[: len(part)]
            zeros = _ZEROS[: mask.nbytes]
            for cipher, combine in streams.ciphers:
                cipher.update_into(zeros, streams.buffer)
                combine(part, mask, out=part)
        streams.offset = offset + len(lanes) * chunk.itemsize


class _Streams(threading.local):
    """One thread's ciphers, which all stand at ``offset``."""

    def __init__(self, masks: list[tuple[bytes, int]]) -> None:
        self.ciphers: list[tuple[CipherContext, np.ufunc]] = [
            (
                Cipher(algorithms.AES256(key), modes.CTR(bytes(BLOCK_BYTES))).encryptor(),
                np.add if sign > 0 else np.subtract,
            )
            for key, sign in masks
        ]
        self.buffer = np.empty(CHUNK_BYTES + BLOCK_BYTES, np.uint8).data
        self.offset: int | None = 0

    def seek(self, offset: int) -> None:
        """Leaves ``offset`` unknown until the caller has read, so that a read that breaks off misleads no other."""
        if offset != self.offset:
            block, skipped = divmod(offset, BLOCK_BYTES)
            counter = block.to_bytes(BLOCK_BYTES)
            for cipher, _ in self.ciphers:
                cipher.reset_nonce(counter)
                if skipped:
                    cipher.update(_ZEROS[:skipped])
        self.offset = None

"""Writing a safetensors file a tile at a time. Nothing is mapped, so a full disk is an ordinary ``OSError``."""

import hashlib
import os
from pathlib import Path
from typing import Any, Self

from numpy.typing import NDArray

from fedmill.aggregation.editions import Edition
from fedmill.aggregation.files.reading import TensorIndex
from fedmill.aggregation.files.sources import bytes_of
from fedmill.aggregation.files.tiles import Tile
from fedmill_client.files.write_back import WriteBack
from fedmill_client.wire.header import Header, build_header, in_byte_order

CHUNK_BYTES = 1 << 18


def next_header(model: Header, edition: Edition) -> tuple[bytes, Header]:
    """What ``build_header`` gives for a model that follows this one."""
    if edition.keeps_order:
        return build_header(model.layout, model.marks)
    return build_header(in_byte_order(model.layout))


class Writer:
    """``prefix`` and ``header`` are what ``build_header`` gives."""

    def __init__(self, path: Path, prefix: bytes, header: Header) -> None:
        self._path, self._prefix, self.index = path, prefix, TensorIndex(header)

    def __enter__(self) -> Self:
        self._descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT | os.O_TRUNC, 0o666)
        try:
            self._write(memoryview(self._prefix), 0)
        except OSError:
            os.close(self._descriptor)
            raise
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self._descriptor)

    def write(self, tile: Tile, values: NDArray[Any], prefix: str = "") -> None:
        for span in self.index.spans(tile, prefix):
            self._write(bytes_of(values[span.column : span.column + span.size]), span.offset)

    def _write(self, data: memoryview, offset: int) -> None:
        while data:
            count = os.pwrite(self._descriptor, data, offset)
            data, offset = data[count:], offset + count


class ModelWriter(Writer):
    """Takes tiles in the order in which they were cut, and hashes the file as it fills.

    One that ``is_kept`` will be made durable, so the disk gets each part as soon as it is whole.
    """

    def __init__(self, path: Path, prefix: bytes, header: Header, *, is_kept: bool = False) -> None:
        super().__init__(path, prefix, header)
        self._write_back = WriteBack() if is_kept else None
        self._digest, self._hashed = hashlib.sha256(prefix), len(prefix)

    def write(self, tile: Tile, values: NDArray[Any], prefix: str = "") -> None:
        super().write(tile, values, prefix)
        first = self.index.spans(tile)[0]
        # Whatever precedes a tile's first value belongs to earlier tiles.
        self._hash_written(first.offset)
        self._digest.update(bytes_of(values[: first.size]))
        self._hashed += first.size * first.dtype.itemsize
        if self._write_back:
            self._write_back.advance(self._descriptor, self._hashed)

    def sha256(self) -> str:
        self._hash_written(self.index.header.size)
        return self._digest.hexdigest()

    def _hash_written(self, end: int) -> None:
        for offset in range(self._hashed, end, CHUNK_BYTES):
            self._digest.update(os.pread(self._descriptor, min(CHUNK_BYTES, end - offset), offset))
        self._hashed = end

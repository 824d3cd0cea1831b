"""The files that pass between a round's stages: a format line, then vectors of known sizes."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedmill.aggregation.files.sources import MAX_REQUEST_BYTES, bytes_of, open_source
from fedmill.aggregation.records import Source
from fedmill_client.errors import MalformedFile

MARK = b"fedmill shard 1\n"


def write_shard(path: Path, vectors: Iterable[NDArray[Any]]) -> None:
    with path.open("wb") as file:
        file.write(MARK)
        file.writelines(bytes_of(vector.reshape(-1)) for vector in vectors)


class Shard:
    """``size`` is the number of bytes expected after the mark."""

    def __init__(self, source: Source, size: int | None = None) -> None:
        self._reader = open_source(source)
        self.size = self._reader.size - len(MARK)
        if self.size < 0 or size not in (None, self.size) or self._reader.read(0, len(MARK)) != MARK:
            raise MalformedFile("an earlier job's output is damaged, or is from another round or release")

    def read(self, offset: int, vectors: Iterable[NDArray[Any]]) -> None:
        """Fills vectors that follow one another from ``offset``."""
        requests = []
        offset += len(MARK)
        for vector in vectors:
            data = bytes_of(vector.reshape(-1))
            for start in range(0, len(data), MAX_REQUEST_BYTES):
                requests.append((offset + start, data[start : start + MAX_REQUEST_BYTES]))
            offset += len(data)
        self._reader.fill(requests)

    def array(self, offset: int, shape: tuple[int, ...], dtype: Any) -> NDArray[Any]:
        out = np.empty(shape, dtype)
        self.read(offset, [out])
        return out

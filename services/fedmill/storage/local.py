"""Blobs as files in a directory."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

CHUNK_BYTES = 1 << 20


class LocalStore:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._durable_folders: set[Path] = set()
        self.scratch = root / "scratch"
        self.scratch.mkdir(parents=True, exist_ok=True)

    def put(self, key: str, file: Path) -> None:
        target = self._root / key
        if target.parent not in self._durable_folders:
            target.parent.mkdir(exist_ok=True)
            _sync(self._root)
            _sync(self._root.parent)
            self._durable_folders.add(target.parent)
        # No row names the blob yet, so it can take its name first. One journal commit then covers both.
        file.rename(target)
        _sync(target)
        _sync(target.parent)

    def source(self, key: str, size: int) -> Path:
        return self._root / key

    def stream(self, key: str, start: int, end: int) -> Iterator[bytes]:
        with (self._root / key).open("rb") as file:
            file.seek(start)
            for offset in range(start, end, CHUNK_BYTES):
                yield file.read(min(CHUNK_BYTES, end - offset))

    def delete(self, keys: Iterable[str]) -> None:
        for key in keys:
            (self._root / key).unlink(missing_ok=True)

    def keys(self, folder: str) -> Iterator[str]:
        return (f"{folder}/{path.name}" for path in (self._root / folder).glob("*"))


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)

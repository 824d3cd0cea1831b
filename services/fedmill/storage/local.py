"""Blobs as files in a directory."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path

from fedmill_client.files.write_back import start_writing_back

CHUNK_BYTES = 1 << 20
_NEW_FILE = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)


class LocalStore:
    keeps_files = True

    def __init__(self, root: Path) -> None:
        self._root = root
        self._durable_folders: set[Path] = set()
        self.scratch = root / "scratch"
        self.scratch.mkdir(parents=True, exist_ok=True)

    def put(self, key: str, file: Path) -> None:
        folder, target = self._folder_of(key), self._root / key
        # No row names the blob yet, so it can take its name first. One journal commit then covers both.
        file.rename(target)
        _sync(target)
        _sync(folder)

    def put_small(self, files: Mapping[str, bytes]) -> None:
        folder, unsynced = self._folder_of(next(iter(files))), []
        # All are on their way before the first is waited for, so they share the journal's commit.
        with ExitStack() as stack:
            for key, content in files.items():
                unsynced.append(descriptor := os.open(f"{self._root}/{key}", _NEW_FILE, 0o666))
                stack.callback(os.close, descriptor)
                rest = memoryview(content)
                while rest:
                    rest = rest[os.write(descriptor, rest) :]
                start_writing_back(descriptor, 0, 0)
            for descriptor in unsynced:
                os.fsync(descriptor)
        _sync(folder)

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

    def _folder_of(self, key: str) -> Path:
        """It is made durably if it is new."""
        if (folder := self._root / key.partition("/")[0]) not in self._durable_folders:
            folder.mkdir(exist_ok=True)
            _sync(self._root)
            _sync(self._root.parent)
            self._durable_folders.add(folder)
        return folder


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)

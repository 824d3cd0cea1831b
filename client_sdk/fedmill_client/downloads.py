"""Fetching models into a cache on disk, from where a download stopped, and checked by digest."""

import hashlib
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from filelock import FileLock

from fedmill_client import progress
from fedmill_client.connection import Connection, path
from fedmill_client.errors import DigestMismatch, Invalid, Transient

MODELS_KEPT = 2
"""A site that also evaluates goes back and forth between two."""


class Cache:
    """One folder for each coordinator, run and site."""

    def __init__(self, root: Path, connection: Connection) -> None:
        self._root = root
        self._connection = connection
        self._checked: set[Path] = set()

    def folder(self, run: str, site: str | None) -> Path:
        # Hashed, so that no name from the coordinator ever becomes a path.
        return self._root / hashlib.sha256(f"{self._connection.url} {run} {site}".encode()).hexdigest()[:24]

    def clear(self, run: str, site: str | None) -> None:
        shutil.rmtree(self.folder(run, site), ignore_errors=True)

    @contextmanager
    def locked(self, run: str, site: str | None) -> Iterator[Path]:
        """The folder, which no other process changes meanwhile."""
        folder = self.folder(run, site)
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with FileLock(folder / "lock"):
                yield folder
        except OSError as error:
            raise Invalid(
                f"cannot use {folder}: {error.strerror}; make room, or set FEDMILL_CACHE_DIR"
            ) from error

    @contextmanager
    def model(
        self, run: str, site: str | None, name: str, sha256: str, size: int, patience: float
    ) -> Iterator[Path]:
        """The model's file, which is downloaded unless it is here. An operator's is removed afterwards."""
        if not re.fullmatch("[0-9a-f]{64}", sha256):
            raise Invalid(f"the coordinator gave {sha256[:80]!r} as a digest")
        with self.locked(run, site) as folder:
            file = folder / f"{sha256}.model"
            if file not in self._checked or not file.exists():
                others = sorted(
                    set(folder.glob("*.model")) - {file}, key=lambda other: -other.stat().st_mtime
                )
                for stale in others[MODELS_KEPT - 1 :]:
                    self._remove(stale)
                route = path("runs", run, "models", name, "weights")
                self._connection.retry(lambda: self._complete(route, file, size), patience)
                self._checked.add(file)
            yield file
            if site is None:
                self._remove(file)

    def _remove(self, file: Path) -> None:
        self._checked.discard(file)
        with suppress(PermissionError):  # Windows keeps a file that is mapped.
            file.unlink()

    def _complete(self, route: str, target: Path, size: int) -> None:
        """Whatever the file holds so far counts, if the whole then has the digest that is its name."""
        with target.open("a+b") as file, progress.transfer("downloading", size) as show:
            file.seek(0)
            digest = hashlib.file_digest(file, "sha256")
            while (before := file.tell()) < size:
                try:
                    self._append(route, file, digest.update, show)
                except Transient:
                    if file.tell() == before:
                        raise
        if digest.hexdigest() != target.stem:
            target.unlink()
            raise DigestMismatch(f"the download of {route} does not have the digest {target.stem}")

    def _append(
        self, route: str, file: IO[bytes], digest: Callable[[bytes], None], show: Callable[[int], None]
    ) -> None:
        have = file.tell()
        headers = {"Accept-Encoding": "identity", **({"Range": f"bytes={have}-"} if have else {})}
        with self._connection.stream("GET", route, headers=headers) as response:
            skip = 0 if response.status_code == 206 else have  # A proxy may drop the range.
            for chunk in response.iter_raw():
                fresh, skip = chunk[skip:], max(skip - len(chunk), 0)
                file.write(fresh)
                digest(fresh)
                show(file.tell())
        if file.tell() == have:
            raise DigestMismatch(f"{route} is shorter than its record says")

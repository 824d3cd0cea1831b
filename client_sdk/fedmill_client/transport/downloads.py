"""Fetching models into a cache on disk, from where a download stopped, and checked by digest."""

import hashlib
import io
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from fedmill_client.errors import DigestMismatch, Invalid, Pruned, Transient
from fedmill_client.records import TaskFields
from fedmill_client.transport import progress
from fedmill_client.transport.connection import ENDLESS, Connection, path

MODELS_KEPT = 2
"""A site that also evaluates goes back and forth between two."""
FINISHED_KEPT = 4
"""How many of a site's finished runs keep what compression has yet to send, in case they are extended."""
RESIDUAL = ".residual"


class Cache:
    """One folder for each coordinator, run and site."""

    def __init__(self, root: Path, connection: Connection) -> None:
        self._root = root
        self._connection = connection
        self._checked: set[Path] = set()
        self._arrived: dict[str, bytes] = {}
        self.latest: list[str] = []
        """The digests of the models that were fetched last."""

    def expect(self, sha256: str, content: bytes) -> None:
        """Takes a model that came with its task, and is about to be asked for. A damaged one will be downloaded."""
        self._arrived = {sha256: content} if hashlib.sha256(content).hexdigest() == sha256 else {}

    def folder(self, run: str, site: str | None) -> Path:
        # Hashed, so that no name from the coordinator ever becomes a path.
        return self._root / f"{_hashed(f'{run} {site}')}-{_hashed(self._connection.url)}"

    def clear(self, run: str, site: str | None) -> None:
        shutil.rmtree(self.folder(run, site), ignore_errors=True)

    def retire(self, run: str, site: str) -> None:
        """For a run that has finished: only its residuals stay, until later runs have finished too."""
        if not any(self.folder(run, site).glob(f"*{RESIDUAL}")):
            self.clear(run, site)
            return
        # Another process of the site may be doing the same.
        with suppress(OSError, Invalid):
            self.drop_models(run, site)
            (self.folder(run, site) / _finished(site)).touch()
            marks = sorted(self._root.glob(f"*/{_finished(site)}"), key=lambda mark: -mark.stat().st_mtime_ns)
            for mark in marks[FINISHED_KEPT:]:
                shutil.rmtree(mark.parent, ignore_errors=True)

    def drop_models(self, run: str, site: str | None) -> None:
        """Makes room, and keeps what compression has yet to send."""
        with self.locked(run, site) as folder:
            for file in folder.glob("*.model"):
                self._remove(file)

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
            (folder / _finished(site)).unlink(missing_ok=True)
            file = folder / f"{sha256}.model"
            if file not in self._checked or not file.exists():
                others = sorted(
                    set(folder.glob("*.model")) - {file}, key=lambda other: -other.stat().st_mtime
                )
                for stale in others[MODELS_KEPT - 1 :]:
                    self._remove(stale)
                content = self._arrived.pop(sha256, None)
                # One that is there may be mapped, and so is only ever added to.
                if content and not file.exists():
                    file.write_bytes(content)
                else:
                    if not file.exists():
                        self._take_over(file)
                    self._complete(path("runs", run, "models", name, "weights"), file, size, patience)
                self._checked.add(file)
                self.latest = [sha256, *self.latest][:MODELS_KEPT]
            yield file
            if site is None:
                self._remove(file)

    def model_of(self, task: TaskFields) -> AbstractContextManager[Path]:
        return self.model(task.run, task.site, task.model, task.model_sha256, task.model_size, ENDLESS)

    def _remove(self, file: Path) -> None:
        self._checked.discard(file)
        with suppress(PermissionError):  # Windows keeps a file that is mapped.
            file.unlink()

    def _take_over(self, file: Path) -> None:
        """Starts from what this site has fetched of the same model through another address."""
        run_and_site = file.parent.name.partition("-")[0]
        with suppress(FileNotFoundError):
            if others := list(self._root.glob(f"{run_and_site}-*/{file.name}")):
                shutil.copyfile(max(others, key=lambda other: other.stat().st_size), file)

    def _complete(self, route: str, target: Path, size: int, patience: float) -> None:
        """Whatever the file holds so far counts, if the whole then has the digest that is its name.

        ``patience`` bounds each outage, not the whole download.
        """

        def attempt() -> None:
            with target.open("a+b") as file, progress.transfer("downloading", size) as show:
                download = _Download(self._connection, route, target.stem, file, show)
                while file.tell() < size:
                    self._connection.retry(download.advance, patience)
            if download.digest.hexdigest() != target.stem:
                target.unlink()
                raise DigestMismatch(f"the download of {route} does not have the digest {target.stem}")

        with suppress(DigestMismatch):
            attempt()
            return
        self._connection.retry(attempt, patience)


class _Download:
    def __init__(
        self,
        connection: Connection,
        route: str,
        sha256: str,
        file: io.BufferedRandom,
        show: Callable[[int], None],
    ) -> None:
        self._connection, self._route, self._sha256 = connection, route, sha256
        self._file, self._show = file, show
        file.seek(0)
        self.digest = hashlib.file_digest(file, "sha256")

    def advance(self) -> None:
        """One request. That it breaks off is no failure if it has brought something."""
        have = self._file.tell()
        try:
            self._append(have)
        except Transient:
            if self._file.tell() == have:
                raise
        if self._file.tell() == have:
            raise DigestMismatch(f"{self._route} is shorter than its record says")

    def _append(self, have: int) -> None:
        headers = {"Accept-Encoding": "identity", **({"Range": f"bytes={have}-"} if have else {})}
        with self._connection.stream("GET", self._route, headers=headers) as response:
            offered = re.search("[0-9a-f]{64}", response.headers.get("etag", ""))
            if offered and offered[0] != self._sha256:
                raise Pruned(f"{self._route} is now another model: its run was restored or made anew")
            skip = 0 if response.status_code == 206 else have  # A proxy may drop the range.
            for chunk in response.iter_raw():
                fresh, skip = chunk[skip:], max(skip - len(chunk), 0)
                self._file.write(fresh)
                self.digest.update(fresh)
                self._show(self._file.tell())


def _finished(site: str | None) -> str:
    """The name of the file that marks a finished run's folder. Several sites may share a cache."""
    return f"finished-{_hashed(str(site))}"


def _hashed(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]

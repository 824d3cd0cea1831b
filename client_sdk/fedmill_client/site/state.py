"""The state directory: what a site must not lose, in private files that are whole or absent after a crash."""

import hashlib
import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import platformdirs
from filelock import FileLock, Timeout

from fedmill_client.errors import Conflict, Invalid

VERSION = 1
DRAFT = ".draft"
"""The suffix of a file that is still being written."""

Relative = str | Path


def safe_name(text: str) -> str:
    """A name from the coordinator as one part of a path: readable, and its own even where case is ignored."""
    readable = re.sub(r"[^a-z0-9]+", "-", text.lower()).strip("-")[:40]
    return f"{readable}-{hashlib.sha256(text.encode(errors='replace')).hexdigest()[:12]}".lstrip("-")


def default_folder(url: str) -> Path:
    """Holds a state directory for each of this user's sites at that coordinator."""
    return platformdirs.user_state_path("fedmill") / safe_name(url)


class StateDirectory:
    """Made when it is first written to. A ``scratch`` one ends with its process, so it waits for no disk."""

    def __init__(self, path: str | os.PathLike[str], *, scratch: bool = False) -> None:
        self.path, self.is_scratch = Path(path).expanduser().absolute(), scratch

    def folder(self, *parts: Relative) -> Path:
        folder = self.path.joinpath(*parts)
        with self.explaining():
            if not self._has_version():
                self._make(self.path)
                self._replace(self.path / "version", [b"%d\n" % VERSION])
            self._make(folder)
        return folder

    def write(self, name: Relative, content: bytes | Iterable[bytes | memoryview]) -> None:
        """Replaces the file at once, and durably."""
        file = self.folder(Path(name).parent) / Path(name).name
        with self.explaining():
            self._replace(file, [content] if isinstance(content, bytes) else content)

    def append(self, name: Relative, line: bytes) -> None:
        """Adds a line durably. What a crash or a full disk left of the one before stays on a line of its own."""
        file = self.path / name
        with self.lock(file.name), self.explaining():
            self.folder(Path(name).parent)
            with open(file, "a+b", opener=lambda path, flags: os.open(path, flags, 0o600)) as stream:
                size = stream.seek(0, os.SEEK_END)
                stream.seek(max(size - 1, 0))
                is_torn = stream.read(1) not in (b"", b"\n")
                stream.write(b"\n" * is_torn + line + b"\n")
                stream.flush()
                self.sync(stream.fileno())
            if not size:
                self.sync_folder(file.parent)

    def find(self, name: Relative) -> Path | None:
        """The file or folder, if there is one. Creates nothing."""
        with self.explaining():
            self._has_version()
            return self.path / name if (self.path / name).exists() else None

    def read(self, name: Relative) -> bytes | None:
        with self.explaining():
            file = self.find(name)
            return None if file is None else file.read_bytes()

    def remove(self, name: Relative) -> None:
        with self.explaining():
            if file := self.find(name):
                file.unlink(missing_ok=True)
                self.sync_folder(file.parent)

    @contextmanager
    def lock(self, name: str, *, wait: bool = True) -> Iterator[None]:
        """Keeps out other processes and threads that ask for the same name. A process that dies lets go."""
        lock = FileLock(self.folder("locks") / name, mode=0o600, thread_local=False)
        with ExitStack() as held:
            with self.explaining():
                try:
                    held.enter_context(lock.acquire(blocking=wait, poll_interval=0.01))
                except Timeout:
                    raise Conflict(f"another process holds {name!r} in {self.path}") from None
            yield

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """Turns a fault of the disk into an error that names the directory."""
        try:
            yield
        except OSError as error:
            raise Invalid(
                f"cannot use the state directory {self.path}: {error}; "
                "mend that, or choose another with state_dir or FEDMILL_STATE_DIR"
            ) from error

    def _has_version(self) -> bool:
        try:
            found = (self.path / "version").read_text(errors="replace").strip()
        except FileNotFoundError:
            return False
        if found != str(VERSION):
            raise Invalid(
                f"the state directory {self.path} has version {found[:20]!r}, and this release reads {VERSION}; "
                "upgrade fedmill, or choose another directory"
            )
        return True

    def _make(self, folder: Path) -> None:
        if not folder.is_dir():
            self._make(folder.parent)
            folder.mkdir(mode=0o700, exist_ok=True)
            self.sync_folder(folder.parent)

    def _replace(self, file: Path, chunks: Iterable[bytes | memoryview]) -> None:
        descriptor, draft = tempfile.mkstemp(DRAFT, dir=file.parent)
        try:
            with os.fdopen(descriptor, "wb") as stream:
                stream.writelines(chunks)
                stream.flush()
                self.sync(descriptor)
            Path(draft).replace(file)
        finally:
            Path(draft).unlink(missing_ok=True)
        self.sync_folder(file.parent)

    def sync(self, descriptor: int) -> None:
        if not self.is_scratch:
            os.fsync(descriptor)

    def sync_folder(self, folder: Path) -> None:
        if os.name == "posix":  # Windows cannot open a folder, and journals its entries by itself.
            descriptor = os.open(folder, os.O_RDONLY)
            try:
                self.sync(descriptor)
            finally:
                os.close(descriptor)

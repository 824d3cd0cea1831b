"""The releases that are guarded: one folder each, named for its version."""

import io
import os
import subprocess
import tarfile
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
DATABASES = ("sqlite", "postgres")


@dataclass(frozen=True)
class Release:
    version: str

    def __str__(self):
        return self.version

    @property
    def folder(self):
        return HERE / self.version

    @property
    def number(self):
        return tuple(map(int, self.version.split(".")))

    def export(self, directory):
        """Its source, from the repository's history. Raises ``LookupError`` if that lacks its commit."""
        commit = (self.folder / "commit").read_text().strip()
        archive = subprocess.run(["git", "archive", commit], cwd=ROOT, capture_output=True)
        if archive.returncode:
            raise LookupError(
                f"the history lacks {commit}, which is release {self}; use a clone, and if it is shallow, "
                f"`git fetch --unshallow` ({archive.stderr.decode().strip()})"
            )
        with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as tar:
            tar.extractall(directory, filter="data")
        return Source(Path(directory))


@dataclass(frozen=True)
class Source:
    """A tree of fedmill's source, which a child process can be made to run in place of the installed one."""

    root: Path

    @property
    def packages(self):
        return {"fedmill": self.root / "services", "fedmill_client": self.root / "client_sdk"}

    def environment(self, imports):
        """Under this, each process notes in the file ``imports`` where it found the two packages."""
        path = [*self.packages.values(), HERE / "python_path"]
        return {"PYTHONPATH": os.pathsep.join(map(str, path)), "NOTE_IMPORTS_IN": str(imports)}

    def check(self, imports):
        """Fails unless the processes that noted their imports in this file all ran this source."""
        noted = [line.split(" ", 1) for line in imports.read_text().splitlines()]
        assert noted, f"{imports} notes no import"
        for package, origin in noted:
            assert Path(origin).is_relative_to(self.packages[package]), f"ran {origin}, not {self.root}"


TODAY = Source(ROOT)
RELEASES = sorted((Release(file.parent.name) for file in HERE.glob("*/commit")), key=lambda one: one.number)

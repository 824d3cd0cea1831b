"""A model of a run's inventory."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from fedmill_client.errors import DigestMismatch
from fedmill_client.files import folders, weight_files
from fedmill_client.operator.context import Context
from fedmill_client.operator.records import ModelFields, TaskRecord
from fedmill_client.records import Record
from fedmill_client.site import modules
from fedmill_client.site.auxiliary import patterns_of, without
from fedmill_client.site.modules import Module
from fedmill_client.transport.connection import BRIEF, PathLike, path
from fedmill_client.wire import side_files, tensors
from fedmill_client.wire.tensors import Framework, TensorFile


class Model(ModelFields):
    """A version, or a site's local model. Its weights are downloaded when they are asked for."""

    def __init__(
        self, fields: Mapping[str, Any], run: str, spec: Mapping[str, Any], context: Context
    ) -> None:
        super().__init__(fields)
        self.run = run
        self._local, self._auxiliary, self._context = spec["local"], patterns_of(spec), context

    @property
    def contributors(self) -> list[Record]:
        """The updates that it was made of: each ``site`` with its ``weight`` and ``sha256``."""
        if "contributors" not in self:
            self._fields = self._context.connection.call("GET", path("runs", self.run, "models", self.name))
        return [Record(item) for item in self["contributors"]]

    def tasks(self) -> list[TaskRecord]:
        """Its evaluate tasks, with each site's report or failure."""
        return self._context.task_records(path("runs", self.run, "models", self.name, "tasks"))

    def weights(self, framework: Framework = "numpy") -> dict[str, Any]:
        with self._file() as file:
            return tensors.load(file, framework)

    def load_into(self, net: Module) -> None:
        """Copies the weights into a ``torch.nn.Module``, as ``Task.load_into`` does."""
        never_send = self._context.outlet.never_send
        modules.load_into(net, self.weights("torch"), self._local, never_send, auxiliary=self._auxiliary)

    def save(self, destination: PathLike) -> None:
        """Writes a file in the format that its suffix names, or a folder with the run's side files.

        The ``auxiliary`` tensors are left out.
        """
        if folders.is_folder(destination):
            with self._export() as file:
                folders.write_folder(file, self._side_files(), Path(destination))
            return
        weight_files.check_suffix(Path(destination))
        with self._export() as file:
            weight_files.write_weights(file, Path(destination))

    @contextmanager
    def _export(self) -> Iterator[Path]:
        with self._file() as file:
            if not self._auxiliary:
                yield file
                return
            network = without(tensors.load(file), self._auxiliary)
            export = file.with_name("export")
            try:
                TensorFile(network, tensors.map_file(file)[1].marks).save(export)
                yield export
            finally:
                export.unlink(missing_ok=True)

    def _side_files(self) -> dict[str, bytes]:
        connection = self._context.connection
        listed = list(connection.items(path("runs", self.run, "files")))
        side_files.check({file["name"]: file["size"] for file in listed})

        def fetch(name: str, sha256: str) -> bytes:
            content = connection.send("GET", path("runs", self.run, "files", name)).content
            if hashlib.sha256(content).hexdigest() != sha256:
                raise DigestMismatch(f"the download of {name} does not have the digest {sha256}")
            return content

        return {
            file["name"]: connection.retry(partial(fetch, file["name"], file["sha256"])) for file in listed
        }

    def _file(self) -> AbstractContextManager[Path]:
        return self._context.cache.model(self.run, None, self.name, self.sha256, self.size, BRIEF)

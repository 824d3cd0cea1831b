"""A model of a run's inventory."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from fedmill_client.files import weight_files
from fedmill_client.operator.context import Context
from fedmill_client.operator.records import ModelFields, TaskRecord
from fedmill_client.records import Record
from fedmill_client.transport.connection import BRIEF, PathLike, path
from fedmill_client.wire import tensors
from fedmill_client.wire.tensors import Framework


class Model(ModelFields):
    """A version, or a site's local model. Its weights are downloaded when they are asked for."""

    def __init__(self, fields: Mapping[str, Any], run: str, context: Context) -> None:
        super().__init__(fields)
        self.run = run
        self._context = context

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

    def save(self, destination: PathLike) -> None:
        """Writes it as ``.safetensors``, ``.pt`` or ``.npz``, by the suffix."""
        weight_files.check_suffix(Path(destination))
        with self._file() as file:
            weight_files.write_weights(file, Path(destination))

    def _file(self) -> AbstractContextManager[Path]:
        return self._context.cache.model(self.run, None, self.name, self.sha256, self.size, BRIEF)

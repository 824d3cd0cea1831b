"""Creating and finding runs."""

import builtins
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from fedmill_client.errors import FedmillError, Invalid, InvalidSpec, Transient
from fedmill_client.files.spec_file import read_spec
from fedmill_client.operator import comparison
from fedmill_client.operator.context import Context, with_marked_config
from fedmill_client.operator.models import Model
from fedmill_client.operator.run import InitialModel, Run, as_checkpoint
from fedmill_client.records import Record
from fedmill_client.transport.connection import PathLike, path


class Runs:
    def __init__(self, context: Context) -> None:
        self._context = context

    def create(
        self,
        spec: Mapping[str, Any] | PathLike,
        model: InitialModel | None = None,
        *,
        auxiliary: Mapping[str, Any] | None = None,
    ) -> Run:
        """Creates a run from a spec, or a YAML or JSON file of one, and gives it its initial model.

        ``auxiliary`` adds the first values of the spec's auxiliary tensors to that model.
        If the model is refused, the run is removed again, so that the same call can be mended and repeated.
        """
        if isinstance(spec, str | os.PathLike):
            spec = with_marked_config(read_spec(Path(spec)))
        if not isinstance(spec, Mapping):
            raise InvalidSpec(f"a spec is a dict or the path of a file, not a {type(spec).__name__}")
        if model is None and auxiliary:
            raise Invalid(
                "auxiliary tensors are part of the initial model; give both, here or to set_initial_model"
            )
        if model is not None and not isinstance(model, Model):
            model = as_checkpoint(model)
        body = self._context.with_encoded_config(spec)
        run = Run(self._context.connection.call("POST", path("runs"), body, repeatable=False), self._context)
        run._log_warnings()
        if model is not None:
            try:
                run.set_initial_model(model, auxiliary=auxiliary)
            except Transient:
                raise  # The parts that arrived stay, and set_initial_model goes on from them.
            except FedmillError:
                with suppress(FedmillError):
                    run.delete()
                raise
        return run

    def get(self, name: str) -> Run:
        return Run(self._context.connection.call("GET", path("runs", name)), self._context)

    def list(self, *, project: str | None = None) -> builtins.list[Run]:
        """The runs that the token can see. A site gets an outline of those that it may take part in."""
        return [
            Run(item, self._context) for item in self._context.connection.items(path("runs"), project=project)
        ]

    def compare(self, *names: str) -> Record:
        """``differences`` has each run's value of every spec key on which they differ.

        ``curves`` has, for each metric and run, pairs of a model's place in the run's lineage and its value.
        """
        if len(set(names)) < 2:
            raise Invalid("name at least two different runs to compare")
        return comparison.compare([self.get(name) for name in dict.fromkeys(names)])

"""A shared model together with what the site has kept for it."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from copy import deepcopy
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from fedmill_client.errors import Invalid
from fedmill_client.records import Record
from fedmill_client.site import modules
from fedmill_client.site.auxiliary import only, patterns_of, without
from fedmill_client.site.backend import TaskBackend
from fedmill_client.site.kept import Kept
from fedmill_client.site.modules import Module, ModuleState
from fedmill_client.wire import tensors
from fedmill_client.wire.patterns import first_of, matches
from fedmill_client.wire.tensors import Framework
from fedmill_client.wire.values import ValueType

log = logging.getLogger("fedmill_client")


class PersonalModel(Record):
    """What a task and a run's result have in common."""

    def __init__(self, fields: Mapping[str, Any], backend: TaskBackend, types: Sequence[ValueType]) -> None:
        super().__init__(fields)
        self._backend, self._types = backend, types
        self._net: Module = None
        self._first_values: dict[str, Any] = {}
        """The local tensors of ``_net`` for which nothing was kept, as they were when it was loaded."""

    @cached_property
    def site_state(self) -> dict[str, Any] | None:
        """What this site gave to ``submit`` in its last task that went into the model, or None."""
        state: dict[str, Any] | None = self._kept.site_state(self._types) if self._kept else None
        return state

    @cached_property
    def auxiliary(self) -> dict[str, Any]:
        """The model's ``auxiliary`` tensors: NumPy arrays, which ``load_into`` turns into torch tensors."""
        return only(self.weights(), patterns) if (patterns := patterns_of(self)) else {}

    def weights(self, framework: Framework = "numpy", *, local: bool = False) -> dict[str, Any]:
        """The model's tensors, which are mapped from the cache and are yours to change.

        With ``local``, also the site's own ``local`` tensors, if it has kept any for this model.
        """
        with self._file() as file:
            shared = tensors.load(file, framework)
        return shared | (self._own(framework) if local else {})

    def load_into(self, net: Module) -> None:
        """Copies the model into a ``torch.nn.Module``, which keeps its devices, types and ties.

        Its ``local`` tensors become those that the site kept for this model; with none kept, they stay as they are.
        The ``auxiliary`` ones are left out. Any other tensor that is missing, extra or misshapen raises
        ``TensorMismatch``, and nothing is changed.
        """
        weights, own, patterns = self.weights("torch"), self._own("torch"), patterns_of(self)
        unrestored = modules.load_into(net, weights, self["local"], self._backend.never_send, own, patterns)
        vars(self).setdefault("auxiliary", only(weights, patterns))
        for name, value in self.auxiliary.items():
            if isinstance(value, np.ndarray):
                self.auxiliary[name] = tensors.to_framework(value, "torch")
        self._net = net
        self._first_values = {
            name: tensors.to_numpy(value).copy() for name, value in unrestored.items() if _is_keepable(value)
        }

    def _file(self) -> AbstractContextManager[Path]:
        return self._backend.model(self)

    @cached_property
    def _kept(self) -> Kept | None:
        return self._backend.kept(self)

    def _own(self, framework: Framework) -> dict[str, Any]:
        kept = self._kept.local if self["local"] and self._kept else {}
        return {name: tensors.to_framework(deepcopy(value), framework) for name, value in kept.items()}

    def _to_keep(self, weights: Mapping[str, Any] | Module, is_delta: bool, site_state: Any) -> Kept | None:
        """The state that goes with an update. None if the site neither has one nor looks for one."""
        if not self["local"] and site_state is None and "site_state" not in vars(self):
            return None
        return Kept.of(
            self._trained_locals(weights, is_delta) if self["local"] else {}, site_state, self._types
        )

    def _trained_locals(self, weights: Mapping[str, Any] | Module, is_delta: bool) -> dict[str, Any]:
        """Those that a dict leaves out are taken from the module that was loaded, or else stay as they were."""
        if modules.is_module(weights):
            return self._local_among(weights)
        # Looking for the earlier state warns if it is gone, which is news only to a site that goes on from it.
        earlier = self._kept.local if (is_delta or "_kept" in vars(self)) and self._kept else {}
        given = self._local_among(weights)
        others = {**earlier, **(self._local_among(self._net) if self._net is not None else {})}
        if not is_delta:
            return others | given
        start = {**earlier, **self._first_values}
        known = [name for name in given if name in start and tuple(given[name].shape) == start[name].shape]
        if unknown := [name for name in given if name not in known and name not in others]:
            log.warning(
                "site %s cannot keep the local tensor %s: under delta=True it is a difference from a value that "
                "fedmill has not seen; use load_into, or keep the tensor in site_state",
                self["site"],
                first_of(unknown),
            )
        return others | {name: _plus(start[name], tensors.to_numpy(given[name])) for name in known}

    def _local_among(self, source: Mapping[str, Any] | Module) -> dict[str, Any]:
        entries = source
        if modules.is_module(source):
            entries = ModuleState(source, without(self.weights(), patterns_of(self))).entries
        local = {
            name: value
            for name, value in entries.items()
            if matches(str(name), self["local"])
            and (tensors.is_torch(value) or isinstance(value, np.ndarray | np.generic))
        }
        if lost := [name for name, value in local.items() if not _is_keepable(value)]:
            log.warning(
                "site %s cannot keep the local tensor %s: it is sparse, or of a rare type",
                self["site"],
                first_of(lost),
            )
        return {name: value for name, value in local.items() if name not in lost}


def _plus(start: Any, difference: Any) -> Any:
    wide = np.complex128 if start.dtype.kind == "c" else np.int64 if start.dtype.kind in "biu" else np.float64
    return np.asarray(start.astype(wide) + difference.astype(wide)).astype(start.dtype)


def _is_keepable(value: Any) -> bool:
    try:
        tensors.describe("", value)
    except Invalid:
        return False
    return str(getattr(value, "layout", "torch.strided")) == "torch.strided"

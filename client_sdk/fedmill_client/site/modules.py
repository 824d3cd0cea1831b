"""Moves weights in and out of a ``torch.nn.Module``, under the names that the run's model has for them."""

import logging
import sys
from collections import OrderedDict
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Literal

from fedmill_client.errors import Invalid, TensorMismatch
from fedmill_client.site import hugging_face
from fedmill_client.site.auxiliary import without
from fedmill_client.wire import tensors
from fedmill_client.wire.patterns import first_of, matches, unmatched, unwrapped

Module = Any
"""A ``torch.nn.Module``. The SDK imports torch only once the user has."""

_WRAPPERS = {
    "DataParallel": "module",
    "DistributedDataParallel": "module",
    "DifferentiallyPrivateDistributedDataParallel": "module",
    "OptimizedModule": "_orig_mod",
    "AbstractGradSampleModule": "_module",
}
"""Each wrapper's class, and the attribute that holds what it wraps."""

log = logging.getLogger("fedmill_client")


def is_module(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.nn.Module)


class ModuleState:
    """A module's ``entries`` by their bare names. Of a PEFT model they are the adapter's, as PEFT saves them.

    ``model`` is the names in the run's model, or None for a module that is to become that model.
    """

    def __init__(self, net: Module, model: Collection[str] | None = None) -> None:
        if not is_module(net):
            raise Invalid(f"expected a torch.nn.Module, not a {type(net).__name__}")
        while attribute := _wrapped_in(net):
            net = getattr(net, attribute)
        self._net, self._state = net, net.state_dict()
        self._keys = {_bare_name(net, key): key for key in self._state}
        self._is_adapter = "PeftModel" in _classes(net) and not (model and self._keys.keys() >= set(model))
        shared = self._adapter(model) if self._is_adapter else self._state
        if self._is_adapter:
            self._keys = {_bare_name(net, key): key for key in shared}
        self.entries = {name: shared[key] for name, key in self._keys.items()}
        for name, value in self.entries.items():
            if tensors.is_torch(value) and (value.is_meta or "UninitializedTensorMixin" in _classes(value)):
                raise Invalid(
                    f"tensor {name!r} has no values yet; build the module fully, or run it once", tensor=name
                )

    def match(self, model: Collection[str], kept_here: Sequence[str]) -> dict[str, str]:
        """For each of the model's names, the module's. Raises for a tensor that only one of the two has."""
        self._refuse_adapter_name(kept_here)
        found, extra = self._find({name: name for name in model})
        if extra:
            found, extra = self._find(hugging_face.renamed(self._net, model))
        if extra:
            raise TensorMismatch(
                f"tensor {first_of(extra)} of the run's model is not in the module", tensor=extra[0]
            )
        used = set(found.values())
        groups = [group for group in tensors.tied_names(self.entries) if used.isdisjoint(group)]
        if lacking := [group[0] for group in groups if not any(matches(name, kept_here) for name in group)]:
            raise TensorMismatch(
                f"tensor {first_of(lacking)} of the module is not in the run's model, and is not local",
                tensor=lacking[0],
            )
        return found

    def load(self, weights: Mapping[str, Any]) -> None:
        """``weights`` go by the module's names."""
        if self._is_adapter:
            import peft

            adapter = {self._keys[name]: value for name, value in (self.entries | dict(weights)).items()}
            peft.set_peft_model_state_dict(self._net, adapter, self._net.active_adapter)
            return
        state: Any = OrderedDict((self._keys[name], value) for name, value in weights.items())
        state._metadata = getattr(self._state, "_metadata", None)
        self._net.load_state_dict(state, strict=False)

    def _find(self, wanted: Mapping[str, str]) -> tuple[dict[str, str], list[str]]:
        """From the name to look for under each of the model's: the module's names, and those with no place in it."""
        own = {unwrapped(name): name for name in self.entries}
        # A Hugging Face file may have been saved from the network without its head, and so without this prefix.
        if prefix := getattr(self._net, "base_model_prefix", None):
            own = {name.removeprefix(f"{prefix}."): key for name, key in own.items()} | own
        keys = {name: new if new in self.entries else own.get(unwrapped(new)) for name, new in wanted.items()}
        absent = [name for name, key in keys.items() if not key]
        ignored = set(hugging_face.leftovers(absent, self._net.modules()))
        return {name: key for name, key in keys.items() if key}, [
            name for name in absent if name not in ignored
        ]

    def _refuse_adapter_name(self, patterns: Sequence[str]) -> None:
        """A pattern taken from ``named_parameters()`` has the adapter's name in it, which PEFT drops on saving."""
        if not self._is_adapter:
            return
        mark = f".{self._net.active_adapter}."
        for pattern in (one for one in patterns if not any(matches(name, [one]) for name in self.entries)):
            if key := next((key for key in self._state if mark in key and matches(key, [pattern])), None):
                raise TensorMismatch(
                    f"the pattern {pattern!r} matches no tensor, because {key!r} travels under the name that PEFT "
                    "saves it by, without the adapter's; write the pattern for that name",
                    tensor=key,
                )

    def _adapter(self, model: Collection[str] | None) -> dict[str, Any]:
        import peft

        def saved(embeddings: bool | Literal["auto"]) -> dict[str, Any]:
            return dict(
                peft.get_peft_model_state_dict(
                    self._net, None, self._net.active_adapter, save_embedding_layers=embeddings
                )
            )

        # Left to decide, PEFT asks the Hub whether the vocabulary has grown. A site follows the run's model instead.
        if model is None:
            return saved("auto")
        adapter = saved(False)
        if {_bare_name(self._net, key) for key in adapter} >= set(model):
            return adapter
        return adapter | {
            key: value for key, value in saved(True).items() if _bare_name(self._net, key) in model
        }


def load_into(
    net: Module,
    weights: Mapping[str, Any],
    local: Sequence[str],
    never_send: Sequence[str] = (),
    kept: Mapping[str, Any] | None = None,
    auxiliary: Sequence[str] = (),
) -> dict[str, Any]:
    """Checks everything, and only then changes the module.

    ``kept`` are the site's own local tensors, by the module's names. Returns the local tensors that stay as they were.
    """
    weights = without(weights, auxiliary)
    state = ModuleState(net, weights)
    unmatched("local", local, state.entries, whole=True)
    names = state.match(weights, [*local, *never_send, *auxiliary])
    by_key = {key: name for name, key in names.items()}
    # One that was kept from a dict may have a wrapper's prefix.
    own = {unwrapped(name): value for name, value in (kept or {}).items()}
    loaded: dict[str, Any] = {}
    for group in tensors.tied_names(state.entries):
        if sources := [by_key[key] for key in group if key in by_key]:
            refuse_tied("local", local, group, sources[0])
            _require_fit(sources, weights, state.entries[group[0]])
            loaded |= dict.fromkeys(group, weights[sources[0]])
            continue
        value = next((own[unwrapped(key)] for key in group if unwrapped(key) in own), None)
        if (
            value is not None
            and tensors.is_torch(first := state.entries[group[0]])
            and value.shape == first.shape
        ):
            loaded |= dict.fromkeys(group, value)
    state.load(loaded)
    others = {
        name: value for name, value in state.entries.items() if matches(name, local) and name not in loaded
    }
    if own and (unfit := [name for name, value in others.items() if tensors.is_torch(value)]):
        log.warning(
            "the local tensor %s is not restored: what the site kept lacks it in this shape", first_of(unfit)
        )
    return others


def refuse_tied(key: str, patterns: Sequence[str], group: Sequence[str], shared: str) -> None:
    """A tensor cannot stay at the site under one name, and be in the run's model under another."""
    if kept := next((name for name in group if name != shared and matches(name, patterns)), None):
        raise TensorMismatch(
            f"{key} covers {kept!r}, which is the same tensor as {shared!r} of the run's model; "
            "untie the two, or make both local",
            tensor=shared,
        )


def _require_fit(names: Sequence[str], weights: Mapping[str, Any], own: Any) -> None:
    name, value = names[0], weights[names[0]]
    if tensors.describe(name, own)[1] != tensors.describe(name, value)[1]:
        raise TensorMismatch(
            f"tensor {name!r} has shape {list(value.shape)} in the run's model, and {list(own.shape)} in the module",
            tensor=name,
        )
    if (own.is_floating_point(), own.is_complex()) != (value.is_floating_point(), value.is_complex()):
        raise TensorMismatch(
            f"tensor {name!r} is {value.dtype} in the run's model, and {own.dtype} in the module", tensor=name
        )
    if other := next((other for other in names[1:] if not weights[other].equal(value)), None):
        raise TensorMismatch(
            f"tensors {name!r} and {other!r} are tied in the module, but differ in the run's model",
            tensor=other,
        )


def _bare_name(net: Module, key: str) -> str:
    """The key without what wrappers of inner modules have added."""
    parts = []
    for part in key.split("."):
        # Activation checkpointing leaves its own name out of the key.
        while "ActivationWrapper" in _classes(net):
            net = net._checkpoint_wrapped_module
        if part != _wrapped_in(net):
            parts.append(part)
        children = getattr(net, "_modules", {})
        net = children[part] if part in children else None  # noqa: SIM401 (TorchScript's has no get)
    return ".".join(parts)


def _wrapped_in(net: Module) -> str | None:
    return next((_WRAPPERS[name] for name in _classes(net) if name in _WRAPPERS), None)


def _classes(value: object) -> list[str]:
    return [kind.__name__ for kind in type(value).__mro__]

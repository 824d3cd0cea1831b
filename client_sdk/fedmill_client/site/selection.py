"""Chooses which tensors of a module, a dict or a checkpoint go into an upload."""

import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fedmill_client.errors import Invalid, TensorMismatch
from fedmill_client.files.weight_files import Checkpoint, reading
from fedmill_client.records import TaskFields
from fedmill_client.site import auxiliary, hugging_face, modules
from fedmill_client.site.modules import Module, ModuleState
from fedmill_client.wire import tensors
from fedmill_client.wire.patterns import matches, unmatched

Tensors = Mapping[str, Any]

log = logging.getLogger("fedmill_client")


@dataclass(frozen=True)
class Selector:
    never_send: Sequence[str]
    warned: set[tuple[str, str, str]] = field(default_factory=set)

    def initial(
        self, run: str, checkpoint: Checkpoint, local: Sequence[str], frozen: Sequence[str]
    ) -> Tensors:
        entries, kept_here = checkpoint.entries, [*local, *self.never_send]
        self._check_patterns(run, local, entries)
        unmatched("frozen", frozen, list(map(str, entries)), whole=True)
        groups = tensors.tied_names(entries) if checkpoint.merges_ties else [[name] for name in entries]
        # A tied tensor goes by its first name, unless the spec freezes it under another.
        names = [
            min(group, key=lambda name: not matches(str(name), frozen))
            for group in groups
            if not any(matches(str(name), kept_here) for name in group)
        ]
        with reading(checkpoint.path):
            for name in names:
                tensors.describe(name, entries[name])
        return {name: entries[name] for name in names}

    def update(
        self,
        task: TaskFields,
        weights: Tensors | Module,
        is_delta: bool,
        read_model: Callable[[], Tensors],
        others: Collection[str],
        beside: Tensors | None = None,
    ) -> Tensors:
        """``others`` are the names among the extras, and ``beside`` is what the site gave as ``auxiliary=``.

        The task's model is read only if its names are needed.
        """
        patterns = auxiliary.patterns_of(task)
        given = auxiliary.checked(beside, patterns)
        if modules.is_module(weights):
            if is_delta:
                raise Invalid("a module holds weights, not differences; pass a dict with delta=True")
            chosen = self._of_module(task, weights, read_model(), others)
        else:
            chosen = self._of_dict(task, as_entries(weights), is_delta, read_model, others)
        # The outlet takes out what never_send covers, and records that.
        left_out = [*task.frozen, *task.local]
        sent = {
            name: value for name, value in {**chosen, **given}.items() if not matches(str(name), left_out)
        }
        if patterns:
            auxiliary.require_all(
                auxiliary.only(sent, patterns), auxiliary.only(read_model(), patterns), left_out
            )
        return sent

    def _of_module(self, task: TaskFields, net: Module, whole: Tensors, others: Collection[str]) -> Tensors:
        """An auxiliary tensor is taken from the module only if that holds one of its very name."""
        patterns = auxiliary.patterns_of(task)
        model = auxiliary.without(whole, patterns)
        state = ModuleState(net, model)
        self._check_patterns(task.run, task.local, {*state.entries, *model}, others)
        names = state.match(model, [*task.local, *self.never_send, *patterns])
        names |= {name: name for name in whole if name not in model and name in state.entries}
        self._refuse_tied(task, state.entries, names)
        return {**model, **{name: state.entries[own] for name, own in names.items()}}

    def _of_dict(
        self,
        task: TaskFields,
        weights: Tensors,
        is_delta: bool,
        read_model: Callable[[], Tensors],
        others: Collection[str],
    ) -> Tensors:
        # A site may have left its local tensors out of a dict.
        self._check_patterns(task.run, task.local, weights, others, whole=False)
        for pattern in task.frozen:
            try:
                unmatched("frozen", [pattern], list(map(str, weights)))
            except TensorMismatch:
                # Where it misses in the model too, the run was made before that was refused, and goes on.
                if any(matches(name, [pattern]) for name in read_model()):
                    raise
        groups = tensors.tied_names(weights)
        if len(groups) == len(weights):
            return weights
        model, kept_here, chosen = read_model(), [*task.local, *self.never_send], dict(weights)
        for group in groups:
            if spare := [name for name in group if name not in model and not matches(name, kept_here)]:
                if len(group) > 1 and (shared := {name: name for name in group if name in model}):
                    self._refuse_tied(task, weights, shared)
                elif not any(matches(name, kept_here) for name in group):
                    continue
                for name in spare:
                    del chosen[name]
        for name in hugging_face.leftovers(
            model.keys() - chosen.keys(), hugging_face.imported_architectures()
        ):
            chosen[name] = np.zeros_like(model[name]) if is_delta else model[name]
        return chosen

    def _refuse_tied(self, task: TaskFields, entries: Tensors, sent: Mapping[str, str]) -> None:
        """``sent`` gives the entry for each of the model's names."""
        by_entry = {entry: name for name, entry in sent.items()}
        for group in tensors.tied_names(entries):
            for name in (by_entry[entry] for entry in group if entry in by_entry):
                modules.refuse_tied("local", task.local, group, name)
                modules.refuse_tied("never_send", self.never_send, group, name)

    def _check_patterns(
        self,
        run: str,
        local: Sequence[str],
        entries: Collection[Any],
        others: Collection[str] = (),
        *,
        whole: bool = True,
    ) -> None:
        """Only this end sees the tensors that stay here, so only it can tell that a pattern misses them."""
        names = list(map(str, entries))
        for key, patterns in (("local", local), ("never_send", self.never_send)):
            for pattern in unmatched(key, patterns, names, whole=whole):
                is_for_extras = key == "never_send" and any(matches(name, [pattern]) for name in others)
                if not is_for_extras and (run, key, pattern) not in self.warned:
                    self.warned.add((run, key, pattern))
                    log.warning(
                        "%s: the pattern %r matches no tensor, so it keeps none back in run %s",
                        key,
                        pattern,
                        run,
                    )


def as_entries(weights: object) -> Tensors:
    if not isinstance(weights, Mapping):
        raise Invalid(
            f"weights must be a torch.nn.Module or map names to tensors, and not be a {type(weights).__name__}"
        )
    return weights

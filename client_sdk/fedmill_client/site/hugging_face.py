"""Where the names in a Hugging Face file differ from those of the module that ``from_pretrained`` makes of it."""

import re
import sys
from collections.abc import Collection, Iterable
from typing import Any

from fedmill_client.errors import TensorMismatch

_ONCE_SAVED = frozenset({"position_ids", "inv_freq"})
"""Buffers that transformers used to save, and that a module now computes for itself."""


def renamed(net: Any, names: Collection[str]) -> dict[str, str]:
    """For each of a file's names, what transformers calls it on loading, as ``LayerNorm.weight`` for ``gamma``."""
    loading = sys.modules.get("transformers.core_model_loading")
    if loading is None or not isinstance(net, sys.modules["transformers"].PreTrainedModel):
        return {name: name for name in names}
    from transformers.conversion_mapping import get_model_conversion_mapping

    steps = get_model_conversion_mapping(net)
    renamings = [step for step in steps if isinstance(step, loading.WeightRenaming)]
    converters = [step for step in steps if isinstance(step, loading.WeightConverter)]
    found = {}
    # In the library's own order, since a renaming may depend on the names before it.
    for name in sorted(names, key=loading.dot_natural_key):
        found[name], converter = loading.rename_source_key(name, renamings, converters)
        if converter is not None:
            raise TensorMismatch(
                f"tensor {name!r} of the run's model is not in the module, because transformers rearranges it on "
                "loading; create the run from the module, and not from its files",
                tensor=name,
            )
    return found


def leftovers(names: Iterable[str], owners: Iterable[Any]) -> list[str]:
    """The tensors that old Hugging Face files have, and that one of these modules or classes says it does without."""
    patterns: set[str] = set()
    for owner in owners:
        patterns.update(getattr(owner, "_keys_to_ignore_on_load_unexpected", None) or ())
        unsaved = _ONCE_SAVED.intersection(getattr(owner, "_non_persistent_buffers_set", ()))
        patterns.update(rf"(^|\.){buffer}$" for buffer in unsaved)
    return [name for name in names if any(re.search(pattern, name) for pattern in patterns)]


def imported_architectures() -> list[type]:
    """For a ``state_dict()``, which does not say whose it is."""
    library = sys.modules.get("transformers.modeling_utils")
    found = [library.PreTrainedModel] if library else []
    for architecture in found:
        found.extend(architecture.__subclasses__())
    return found

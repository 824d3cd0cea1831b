"""What a site keeps of one task, as one safetensors file: its local tensors and its ``site_state``."""

import json
import sys
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np

from fedmill_client.errors import Invalid, MalformedFile
from fedmill_client.wire import tensors, values
from fedmill_client.wire.tensors import TensorFile
from fedmill_client.wire.values import ValueType

_DOCUMENT, _LOCAL, _STATE = "site_state", "local:", "site_state:"
_ARRAY, _TENSOR = "fedmill.array", "fedmill.tensor"


@dataclass(frozen=True)
class Kept:
    local: Mapping[str, Any] = field(default_factory=dict)
    document: Any = None
    """``site_state`` in its JSON form, where a number stands for each of ``arrays``, so that these have no limit."""
    arrays: Sequence[Any] = ()

    @classmethod
    def of(cls, local: Mapping[str, Any], site_state: Any, types: Sequence[ValueType]) -> Self:
        if site_state is not None and not isinstance(site_state, Mapping):
            raise Invalid(f"site_state must be a dict, not a {type(site_state).__name__}")
        arrays: list[Any] = []

        def set_aside(array: Any) -> int:
            arrays.append(array)
            return len(arrays) - 1

        kinds = [ValueType(np.ndarray, _ARRAY, set_aside, int)]
        if torch := sys.modules.get("torch"):
            kinds.append(ValueType(torch.Tensor, _TENSOR, set_aside, int))
        document = values.encode(site_state, [*types, *kinds], "site_state")
        for array in arrays:
            if isinstance(array, np.ma.MaskedArray):
                raise Invalid("site_state holds a masked array; keep its data and its mask as two arrays")
            tensors.describe("site_state", array)
        return cls(local, document, arrays)

    @classmethod
    def load(cls, path: Path) -> Self:
        found = tensors.load(path)
        local = {name.removeprefix(_LOCAL): value for name, value in found.items() if name.startswith(_LOCAL)}
        try:
            document = json.loads(found.pop(_DOCUMENT).tobytes())
            return cls(
                local, document, [found[f"{_STATE}{number}"] for number in range(len(found) - len(local))]
            )
        except (KeyError, ValueError):
            raise MalformedFile(f"{path} is not a site's kept state") from None

    def file(self) -> TensorFile:
        local = {_LOCAL + name: value for name, value in self.local.items()}
        arrays = {f"{_STATE}{number}": array for number, array in enumerate(self.arrays)}
        return TensorFile(
            {_DOCUMENT: np.frombuffer(json.dumps(self.document).encode(), np.uint8), **local, **arrays}
        )

    def site_state(self, types: Sequence[ValueType]) -> Any:
        """Of a state that was loaded. The answer shares no memory with it."""

        def array(number: int) -> Any:
            return deepcopy(self.arrays[number])

        kinds = [
            ValueType(np.ndarray, _ARRAY, int, array),
            ValueType(object, _TENSOR, int, lambda number: tensors.to_framework(array(number), "torch")),
        ]
        return values.decode(self.document, [*types, *kinds], "site_state")

"""NumPy arrays and torch tensors to safetensors bytes and back, without a second copy of the weights."""

import mmap
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from fedmill_client.errors import Invalid, MalformedFile
from fedmill_client.wire.dtypes import BY_NAME, DTYPES
from fedmill_client.wire.header import Shape, build_header, read_header

Framework = Literal["numpy", "torch"]
CHUNK_BYTES = 1 << 20


def is_torch(value: object) -> bool:
    """Whether this is a torch tensor. Never imports torch."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def describe(name: str, value: Any) -> tuple[str, Shape]:
    """A tensor's safetensors type and its shape."""
    if not isinstance(name, str):
        raise Invalid(f"tensor names must be strings, not {name!r}")
    if isinstance(value, np.ndarray | np.generic):
        dtype = value.dtype.name
    elif is_torch(value):
        dtype = str(value.dtype).removeprefix("torch.")
    else:
        raise Invalid(f"{name!r} is a {type(value).__name__}, not a NumPy array or a torch tensor")
    if dtype not in BY_NAME:
        raise Invalid(f"tensor {name!r} has type {dtype}; use one of {', '.join(BY_NAME)}")
    return BY_NAME[dtype], tuple(value.shape)


def to_numpy(value: Any) -> NDArray[Any]:
    """The values that the user sees, in row-major order and native byte order; a view where possible."""
    if is_torch(value):
        import torch

        value = value.detach().to_dense()
        if value.dtype == torch.bfloat16:
            value = value.view(torch.int16).numpy(force=True).view(DTYPES["BF16"])
        else:
            value = value.numpy(force=True)
    return np.asarray(value, dtype=value.dtype.newbyteorder("="), order="C")


def to_framework(array: NDArray[Any], framework: Framework) -> Any:
    """A writable array as the framework's tensor, sharing its memory."""
    if framework == "numpy":
        return array
    if framework != "torch":
        raise Invalid(f"unknown framework {framework!r}; use 'numpy' or 'torch'")
    import torch

    if array.dtype == DTYPES["BF16"]:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


class TensorFile:
    """Named tensors seen as one safetensors file, whose bytes can be read any number of times.

    A tensor that is strided or on a GPU is copied only while its own bytes are being read.
    """

    def __init__(self, tensors: Mapping[str, Any], metadata: Mapping[str, str] | None = None) -> None:
        self._tensors = tensors
        layout = {name: describe(name, value) for name, value in tensors.items()}
        self._prefix, self.header = build_header(layout, metadata)
        self.size = self.header.size

    def chunks(self, start: int = 0, end: int | None = None) -> Iterator[memoryview]:
        """The file's bytes from ``start`` up to ``end``."""
        end = self.size if end is None else end
        if start < len(self._prefix):
            yield memoryview(self._prefix)[start:end]
        for entry in self.header.entries.values():
            first, last = max(start, entry.start) - entry.start, min(end, entry.end) - entry.start
            if first < last:
                data = to_numpy(self._tensors[entry.name]).reshape(-1).view(np.uint8).data
                for offset in range(first, last, CHUNK_BYTES):
                    yield data[offset : min(offset + CHUNK_BYTES, last)]

    def save(self, path: Path) -> None:
        with path.open("wb") as file:
            file.writelines(self.chunks())


def load(path: Path, framework: Framework = "numpy") -> dict[str, Any]:
    """A safetensors file's tensors, mapped copy-on-write: read on demand, and safe to write to."""
    with path.open("rb") as file:
        if path.stat().st_size == 0:
            raise MalformedFile(f"{path} is empty")
        data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
    header = read_header(lambda offset, length: data[offset : offset + length], len(data))
    tensors = {}
    for name, entry in header.entries.items():
        array = np.frombuffer(data, DTYPES[entry.dtype], entry.count, entry.start).reshape(entry.shape)
        # An empty tensor would have its neighbour's address, which torch.save takes for shared storage.
        tensors[name] = to_framework(array if array.flags.aligned and array.size else array.copy(), framework)
    return tensors

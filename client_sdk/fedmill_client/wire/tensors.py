"""NumPy arrays and torch tensors to safetensors bytes and back, without a second copy of the weights."""

import mmap
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fedmill_client.errors import Invalid, MalformedFile
from fedmill_client.wire.dtypes import ARRAY_DTYPES, BY_NAME, FLOAT8, PACKED_BITS
from fedmill_client.wire.header import Header, Shape, build_header, read_header

Framework = Literal["numpy", "torch"]
CHUNK_BYTES = 1 << 20


_CODES = {dtype.name: code for code, dtype in ARRAY_DTYPES.items()}
_BORROWED = {"bfloat16": "int16", **{dtype.name: "uint8" for dtype in FLOAT8.values()}}
"""The types that torch and NumPy cannot hand to each other, and the integers as which they can."""
_TORCH_FLOAT4 = "float4_e2m1fn_x2"


class Packed(NamedTuple):
    """A tensor whose values are narrower than a byte, which no NumPy type stands for."""

    dtype: str
    shape: Shape
    data: NDArray[np.uint8]


def is_torch(value: object) -> bool:
    """Whether this is a torch tensor. Never imports torch."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def describe(name: str, value: Any) -> tuple[str, Shape]:
    """A tensor's safetensors type and its shape."""
    if not isinstance(name, str):
        raise Invalid(f"tensor names must be strings, not {name!r}")
    if isinstance(value, MalformedFile):
        raise value  # It stands for an entry of a file that could not be read.
    if isinstance(value, Packed):
        return value.dtype, value.shape
    if not (isinstance(value, np.ndarray | np.generic) or is_torch(value)):
        raise Invalid(
            f"{name!r} is a {type(value).__name__}, not a NumPy array or a torch tensor", tensor=name
        )
    dtype, shape = _dtype_name(value), tuple(value.shape)
    if dtype == _TORCH_FLOAT4:
        return "F4", (*shape[:-1], 2 * shape[-1])
    if dtype not in _CODES:
        raise Invalid(
            f"tensor {name!r} has type {dtype}; use one of {', '.join(BY_NAME)} or complex64", tensor=name
        )
    return _CODES[dtype], shape


def _dtype_name(value: Any) -> str:
    return str(value.dtype).removeprefix("torch.") if is_torch(value) else str(value.dtype.name)


def to_numpy(value: Any) -> NDArray[Any]:
    """The values that the user sees, in row-major order and native byte order; a view where possible."""
    if isinstance(value, Packed):
        return value.data
    if is_torch(value):
        import torch

        value, dtype = value.detach().to_dense(), _dtype_name(value)
        if dtype == _TORCH_FLOAT4:
            value = value.view(torch.uint8).numpy(force=True)
        elif dtype in _BORROWED:
            value = value.view(getattr(torch, _BORROWED[dtype])).numpy(force=True).view(dtype)
        else:
            value = value.numpy(force=True)
    return np.asarray(value, dtype=value.dtype.newbyteorder("="), order="C")


def to_framework(array: NDArray[Any] | Packed, framework: Framework) -> Any:
    """A writable array as the framework's tensor, sharing its memory."""
    if framework == "numpy":
        return array
    if framework != "torch":
        raise Invalid(f"unknown framework {framework!r}; use 'numpy' or 'torch'")
    import torch

    if isinstance(array, Packed):
        if array.dtype != "F4" or array.shape[-1] % 2:
            return array
        pairs = array.data.reshape(*array.shape[:-1], array.shape[-1] // 2)
        return torch.from_numpy(pairs).view(getattr(torch, _TORCH_FLOAT4))
    if (name := array.dtype.name) in _BORROWED:
        return torch.from_numpy(array.view(_BORROWED[name])).view(getattr(torch, name))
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
    data, header = map_file(path)
    tensors = {}
    for name in header.order:
        entry = header.entries[name]
        if entry.dtype in PACKED_BITS:
            array: Any = Packed(
                entry.dtype, entry.shape, np.frombuffer(data, np.uint8, entry.end - entry.start, entry.start)
            )
        else:
            array = np.frombuffer(data, ARRAY_DTYPES[entry.dtype], entry.count, entry.start).reshape(
                entry.shape
            )
            # An empty tensor would have its neighbour's address, which torch.save takes for shared storage.
            array = array if array.flags.aligned and array.size else array.copy()
        tensors[name] = to_framework(array, framework)
    return tensors


def map_file(path: Path) -> tuple[mmap.mmap, Header]:
    with path.open("rb") as file:
        if path.stat().st_size == 0:
            raise MalformedFile(f"{path} is empty")
        data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
    return data, read_header(lambda offset, length: data[offset : offset + length], len(data))


def tied_names(tensors: Mapping[str, Any]) -> list[list[str]]:
    """The names in groups, each of all the names that one torch tensor goes by."""
    groups: dict[object, list[str]] = {}
    for name, value in tensors.items():
        key: object = name
        if is_torch(value) and str(value.layout) == "torch.strided" and value.numel() and value.data_ptr():
            key = (value.device, value.data_ptr(), value.dtype, value.shape, value.stride())
        groups.setdefault(key, []).append(name)
    return list(groups.values())

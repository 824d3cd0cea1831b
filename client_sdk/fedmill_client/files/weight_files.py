"""Reads and writes one file of weights: safetensors, torch's pickles, or NumPy's ``.npz``."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from fedmill_client.errors import Invalid, MalformedFile
from fedmill_client.files.npz import npz_members, write_npz
from fedmill_client.wire import tensors

TORCH_SUFFIXES = (".pt", ".pth", ".bin", ".ckpt")
SUFFIXES = (".safetensors", *TORCH_SUFFIXES, ".npz")


@dataclass(frozen=True)
class Checkpoint:
    """Weights as they were found. Entries are not checked yet, because those that are local need not be tensors."""

    entries: Mapping[str, Any]
    marks: Mapping[str, str] = field(default_factory=dict)
    side_files: Mapping[str, Path] = field(default_factory=dict)
    merges_ties: bool = False
    """Whether a tensor that has several names is stored once."""
    path: Path | None = None


def check_suffix(path: Path) -> str:
    """The path's suffix in lower case, if this installation can read and write that format."""
    suffix = ".pth" if path.name.lower().endswith(".pth.tar") else path.suffix.lower()
    if suffix not in SUFFIXES:
        raise Invalid(
            f"{path} must end in one of {', '.join(SUFFIXES)}, which says its format, or be a folder"
        )
    if suffix in TORCH_SUFFIXES:
        try:
            import torch  # noqa: F401
        except ImportError:
            raise Invalid(f"{path} needs torch, which is not installed; use .safetensors or .npz") from None
    return suffix


def read_weights(path: Path) -> Checkpoint:
    suffix = check_suffix(path)
    with reading(path):
        if suffix == ".safetensors":
            return Checkpoint(tensors.load(path), tensors.map_file(path)[1].marks, path=path)
        if suffix == ".npz":
            found = Checkpoint({name: _array(name, read) for name, read in npz_members(path)}, path=path)
        else:
            from fedmill_client.files.torch_files import read_torch

            # A .pt file gives the bytes that it gave in the first release: every name, and no mark.
            marks = {} if suffix == ".pt" else {"format": "pt"}
            found = Checkpoint(read_torch(path), marks, merges_ties=suffix in (".bin", ".ckpt"), path=path)
        if not found.entries:
            raise MalformedFile("it holds no tensors")
        return found


@contextmanager
def reading(path: Path | None) -> Iterator[None]:
    """Has errors name the file, if there is one."""
    try:
        yield
    except OSError as error:
        raise Invalid(f"cannot read {error.filename or path}: {error.strerror}") from error
    except Invalid as error:
        if path is None:
            raise
        raise type(error)(f"cannot read {path}: {error.detail}", tensor=error.tensor) from error.__cause__


def _array(name: str, read: Callable[[], NDArray[Any]]) -> NDArray[Any] | MalformedFile:
    try:
        array = read()
    except MalformedFile as error:
        return error
    if array.dtype in ("V1", "V2"):
        return MalformedFile(f"{name!r} has lost its type, as bfloat16 does in .npz; save it as .safetensors")
    return array


def write_weights(safetensors_file: Path, destination: Path) -> None:
    """Writes a model in the format of ``destination``."""
    suffix = check_suffix(destination)
    with replacing(destination) as draft:
        _convert(safetensors_file, draft, suffix)


@contextmanager
def replacing(destination: Path) -> Iterator[Path]:
    """A path to write to, which then replaces ``destination`` whole, or not at all."""
    try:
        with tempfile.TemporaryDirectory(prefix=".fedmill-", dir=destination.parent) as directory:
            yield (draft := Path(directory, "draft"))
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
            draft.replace(destination)
    except OSError as error:
        raise Invalid(f"cannot write {destination}: {error.strerror}") from error


def _convert(source: Path, draft: Path, suffix: str) -> None:
    if suffix == ".safetensors":
        shutil.copyfile(source, draft)
        return
    weights = tensors.load(source, "numpy" if suffix == ".npz" else "torch")
    for name, value in weights.items():
        if isinstance(value, tensors.Packed) or (suffix == ".npz" and value.dtype.type.__module__ != "numpy"):
            raise Invalid(f"tensor {name!r} is {value.dtype}, which {suffix} cannot hold; use .safetensors")
    if suffix == ".npz":
        write_npz(weights, draft)
    else:
        import torch

        with draft.open("wb") as file:
            torch.save({"state_dict": weights} if suffix == ".ckpt" else weights, file)

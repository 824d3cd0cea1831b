"""Reads and writes weights as safetensors, torch's ``.pt`` and NumPy's ``.npz``."""

import os
import pickle
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from fedmill_client.errors import Invalid, MalformedFile
from fedmill_client.files.npz import npz_members, write_npz
from fedmill_client.wire import tensors
from fedmill_client.wire.dtypes import DTYPES

SUFFIXES = (".safetensors", ".pt", ".pth", ".npz")


def check_suffix(path: Path) -> str:
    """The path's suffix in lower case, if this installation can read and write that format."""
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise Invalid(f"{path} must end in one of {', '.join(SUFFIXES)}, which says its format")
    if suffix in (".pt", ".pth"):
        try:
            import torch  # noqa: F401
        except ImportError:
            raise Invalid(f"{path} needs torch, which is not installed; use .safetensors or .npz") from None
    return suffix


def read_weights(path: Path) -> Mapping[str, Any]:
    """A file's tensors by name. No code in the file is ever run."""
    suffix = check_suffix(path)
    try:
        if suffix == ".safetensors":
            return tensors.load(path)
        weights = (
            {name: read() for name, read in npz_members(path)} if suffix == ".npz" else _read_torch(path)
        )
        if not weights:
            raise MalformedFile("it holds no tensors")
        for name, value in weights.items():
            if isinstance(value, np.ndarray) and value.dtype == "V2":
                raise MalformedFile(
                    f"{name!r} has lost its type, as bfloat16 does in .npz; save it as .safetensors"
                )
            tensors.describe(name, value)
    except OSError as error:
        raise Invalid(f"cannot read {path}: {error.strerror}") from error
    except Invalid as error:
        raise type(error)(f"cannot read {path}: {error.detail}", tensor=error.tensor) from error.__cause__
    return weights


def _read_torch(path: Path) -> Mapping[str, Any]:
    import torch

    remedy = "save the weights alone, with torch.save(net.state_dict(), path)"
    with path.open("rb") as file:
        try:
            content = torch.load(file, map_location="cpu", weights_only=True)
        except pickle.UnpicklingError as error:
            raise MalformedFile(
                f"it holds pickled objects, such as a whole module, or is not a torch file; {remedy}"
            ) from error
        except Exception as error:
            # A damaged file fails in any of a dozen ways inside the unpickler.
            raise MalformedFile(f"it is not a whole torch file of weights; {remedy}") from error
    if not isinstance(content, Mapping):
        raise Invalid(f"it holds a {type(content).__name__}, not tensors by name; {remedy}")
    for key, value in content.items():
        if isinstance(value, Mapping) and value and all(map(tensors.is_torch, value.values())):
            raise Invalid(
                f"it is a checkpoint with tensors nested under {key!r}; "
                f"save those alone, with torch.save(torch.load(path)[{key!r}], new_path)"
            )
    return content


def write_weights(safetensors_file: Path, destination: Path) -> None:
    """Writes a model in the format of ``destination``, which is replaced whole or not at all."""
    suffix = check_suffix(destination)
    try:
        with tempfile.TemporaryDirectory(prefix=".fedmill-", dir=destination.parent) as directory:
            draft = Path(directory, "weights")
            _convert(safetensors_file, draft, suffix)
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
            draft.replace(destination)
    except OSError as error:
        raise Invalid(f"cannot write {destination}: {error.strerror}") from error


def _convert(source: Path, draft: Path, suffix: str) -> None:
    if suffix == ".safetensors":
        shutil.copyfile(source, draft)
    elif suffix == ".npz":
        arrays = tensors.load(source)
        for name, array in arrays.items():
            if array.dtype == DTYPES["BF16"]:
                raise Invalid(f"tensor {name!r} is bfloat16, which .npz cannot hold; use .safetensors or .pt")
        write_npz(arrays, draft)
    else:
        import torch

        with draft.open("wb") as file:
            torch.save(tensors.load(source, "torch"), file)

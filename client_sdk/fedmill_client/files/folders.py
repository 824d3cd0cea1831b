"""Reads and writes a Hugging Face folder: weights, whole or in shards, and side files."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fedmill_client.errors import Invalid, MalformedFile
from fedmill_client.files.weight_files import Checkpoint, read_weights, reading, replacing, write_weights
from fedmill_client.wire import side_files

INDEX = ".index.json"
WEIGHTS = ("adapter_model.safetensors", "adapter_model.bin", "model.safetensors", "pytorch_model.bin")
"""In the order in which ``from_pretrained`` looks. Each may instead be an index of shards."""


def is_folder(destination: str | os.PathLike[str]) -> bool:
    """Whether a path to write to means a folder. The ``.1`` of ``t5-v1.1`` is no file's suffix."""
    path = Path(destination)
    return path.is_dir() or str(destination).endswith(("/", os.sep)) or not path.suffix[1:2].isalpha()


def read_folder(folder: Path) -> Checkpoint:
    with reading(folder):
        present = sorted(path.name for path in folder.iterdir() if path.is_file())
        name = next((one for stem in WEIGHTS for one in (stem, stem + INDEX) if one in present), None)
        if name is None:
            raise Invalid(
                f"it has none of {', '.join(WEIGHTS)}, nor an index of shards; name the file of weights"
            )
        beside = {name: _inside(folder, name) for name in present if side_files.is_name(name)}
        side_files.check({name: path.stat().st_size for name, path in beside.items()})
        homes = _weight_map(_inside(folder, name)) if name.endswith(INDEX) else {}
        files = {file: _inside(folder, file) for file in dict.fromkeys(homes.values()) or [name]}
    shards = {file: read_weights(path) for file, path in files.items()}
    entries = {} if homes else dict(shards[name].entries)
    for tensor, file in homes.items():
        if tensor not in shards[file].entries:
            raise MalformedFile(
                f"{folder / name} puts tensor {tensor!r} in {file}, which lacks it", tensor=tensor
            )
        entries[tensor] = shards[file].entries[tensor]
    for file, shard in shards.items():
        if stray := next((tensor for tensor in shard.entries if tensor not in entries), None):
            raise MalformedFile(
                f"{folder / file} holds tensor {stray!r}, which {name} does not list", tensor=stray
            )
    marks = next(iter(shards.values())).marks or {"format": "pt"}
    return Checkpoint(entries, marks, beside, merges_ties=True, path=folder)


def write_folder(safetensors_file: Path, beside: Mapping[str, bytes], folder: Path) -> None:
    side_files.check({name: len(content) for name, content in beside.items()})
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise Invalid(f"cannot write {folder}: {error.strerror}") from error
    name = "adapter_model.safetensors" if "adapter_config.json" in beside else "model.safetensors"
    write_weights(safetensors_file, folder / name)
    for name, content in beside.items():
        with replacing(folder / name) as draft:
            draft.write_bytes(content)


def _weight_map(index: Path) -> dict[str, str]:
    try:
        homes: Any = json.loads(index.read_bytes())["weight_map"]
    except (ValueError, KeyError, TypeError, RecursionError):
        homes = None
    if not (homes and isinstance(homes, dict) and all(isinstance(file, str) for file in homes.values())):
        raise MalformedFile(f"{index.name} must be JSON whose weight_map gives each tensor's file")
    return homes


def _inside(folder: Path, name: str) -> Path:
    """A file of the folder. It may be a link only within it, or to the blobs of Hugging Face's cache."""
    path, real = folder / name, folder.resolve()
    if name == Path(name).name and name.isprintable():
        # Only the first link is followed into the cache, whose blobs may be links in turn.
        home = (real / path.readlink()).parent.resolve() if path.is_symlink() else real
        if Path(os.path.realpath(path)).is_relative_to(real) or (
            real.parent.name == "snapshots" and home == real.parent.parent / "blobs"
        ):
            return path
    raise Invalid(f"{name[:200]!r} leads outside the folder; put the file itself there")

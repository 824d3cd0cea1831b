"""The built-in backend: files under the site's data root, read by their suffix."""

import importlib
import os
import re
import stat
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from fedmill_client.data.declared import DataType
from fedmill_client.errors import DataError, MalformedFile
from fedmill_client.files.npz import npz_members
from fedmill_client.wire import tensors

SUFFIXES = (".csv", ".tsv", ".parquet", ".npz", ".safetensors")


def scheme_of(uri: str) -> str:
    """The scheme in lower case. A bare path, with or without a drive's letter, is a file."""
    found = re.match(r"([A-Za-z][A-Za-z0-9+.\-]+):", uri)
    return found[1].lower() if found else "file"


def path_of(uri: str) -> str:
    """The path in a file URI. There are no other hosts, so ``file://a/b.csv`` is the relative ``a/b.csv``."""
    path = unquote(re.sub(r"(?i)^file:(//(localhost(?=/))?)?", "", uri))
    if Path(path).suffix.lower() not in SUFFIXES or "\0" in path:
        raise DataError(f"{uri!r} must name a file that ends in one of {', '.join(SUFFIXES)}")
    return path


@dataclass(frozen=True)
class DataFile:
    """A file as it was when it was located. It is no longer equal to that once it has been written to."""

    uri: str
    path: Path
    stamp: tuple[int, ...]

    def read(self, declared: DataType, *, may_be_empty: bool = False) -> dict[str, Any]:
        """Those of the declared fields that the file has."""
        suffix = Path(path_of(self.uri)).suffix.lower()
        if suffix == ".npz":
            return self._read_npz(declared)
        if suffix == ".safetensors":
            return self._read_safetensors(declared)
        try:
            importlib.import_module("pyarrow")
        except ImportError:
            raise DataError(f"for {suffix} files the site needs: pip install 'fedmill[tables]'") from None
        from fedmill_client.data import csv_file, parquet_file

        if suffix == ".parquet":
            return parquet_file.read(self.path, declared)
        return csv_file.read(self.path, declared, may_be_empty=may_be_empty)

    def _read_npz(self, declared: DataType) -> dict[str, Any]:
        arrays, name = {}, None
        try:
            for name, read in npz_members(self.path):
                if name in declared:
                    arrays[name] = read()
        except MalformedFile as error:
            raise DataError(f"{self.uri!r} cannot be read: {error.detail}", name) from error
        return arrays

    def _read_safetensors(self, declared: DataType) -> dict[str, Any]:
        try:
            mapped = tensors.load(self.path)
        except MalformedFile as error:
            # Its text may quote the first bytes of whatever the file really is.
            raise DataError(f"{self.uri!r} is not a whole safetensors file") from error
        # Copied, because a mapping changes or crashes when the site rewrites the file.
        return {name: mapped[name].copy() for name in declared if name in mapped}


def locate(uri: str, root: Path | None) -> DataFile:
    """The regular file that a URI names, if it lies inside the root once every link has been followed."""
    if root is None:
        raise DataError(
            "this site has named no data root, so it reads no files; "
            "set FEDMILL_DATA_ROOT or pass Client(data=SiteData(root))"
        )
    if not root.is_dir():
        raise DataError("this site's data root is not a directory")
    real_root = root.resolve()
    # ".." is settled before the disk is touched, so the answer never tells what exists outside the root.
    named = Path(os.path.normpath(root / path_of(uri)))
    inside = named.is_relative_to(os.path.normpath(root)) or named.is_relative_to(real_root)
    if not inside or not (path := Path(os.path.realpath(named))).is_relative_to(real_root):
        raise DataError(f"{uri!r} leads outside this site's data root; name a path relative to the root")
    try:
        status = path.stat()
    except OSError as error:
        raise DataError(f"{uri!r} cannot be opened in this site's data root: {error.strerror}") from error
    if not stat.S_ISREG(status.st_mode):
        raise DataError(f"{uri!r} is not a regular file")
    return DataFile(uri, path, (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))

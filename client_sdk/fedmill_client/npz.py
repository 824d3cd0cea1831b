"""NumPy's ``.npz`` archives, read and written without pickle."""

import zipfile
import zlib
from collections.abc import Container, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedmill_client.errors import MalformedFile


def read_npz(path: Path, names: Container[str] | None = None) -> dict[str, NDArray[Any]]:
    """The archive's arrays, or those among ``names``. An error's text quotes nothing but an array's name."""
    arrays = {}
    try:
        with zipfile.ZipFile(path) as archive:
            for member in archive.namelist():
                name = member.removesuffix(".npy")
                if names is None or name in names:
                    arrays[name] = _read_member(archive, member, name)
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise MalformedFile("it is not a whole .npz archive") from error
    return arrays


def _read_member(archive: zipfile.ZipFile, member: str, name: str) -> NDArray[Any]:
    with archive.open(member) as file:
        try:
            return np.lib.format.read_array(file, allow_pickle=False)
        except ValueError as error:
            raise MalformedFile(f"{name!r} holds pickled objects, or is not a whole array") from error


def write_npz(arrays: Mapping[str, NDArray[Any]], path: Path) -> None:
    """Unlike ``np.savez``, takes arrays named ``file`` or ``allow_pickle``, and leaves the suffix alone."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                np.lib.format.write_array(file, array, allow_pickle=False)

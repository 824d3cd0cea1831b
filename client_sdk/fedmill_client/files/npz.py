"""NumPy's ``.npz`` archives, read and written without pickle."""

import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedmill_client.errors import MalformedFile


def npz_members(path: Path) -> Iterator[tuple[str, Callable[[], NDArray[Any]]]]:
    """Each array's name, and a function that reads it. An error's text quotes nothing but such a name."""
    try:
        archive = zipfile.ZipFile(path)
    except zipfile.BadZipFile as error:
        raise MalformedFile("it is not a whole .npz archive") from error
    with archive:
        for member in archive.namelist():
            yield member.removesuffix(".npy"), partial(_read_member, archive, member)


def _read_member(archive: zipfile.ZipFile, member: str) -> NDArray[Any]:
    try:
        with archive.open(member) as file:
            return np.lib.format.read_array(file, allow_pickle=False)
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        name = member.removesuffix(".npy")
        raise MalformedFile(f"{name!r} holds pickled objects, or is not a whole array") from error


def write_npz(arrays: Mapping[str, NDArray[Any]], path: Path) -> None:
    """Unlike ``np.savez``, takes arrays named ``file`` or ``allow_pickle``, and leaves the suffix alone."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                np.lib.format.write_array(file, array, allow_pickle=False)

"""Immutable files of tensors, behind one interface for local disk and S3."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Protocol
from urllib.parse import urlsplit
from urllib.request import url2pathname

from fedmill.storage.local import LocalStore
from fedmill_client.errors import Invalid


class Ranges(Protocol):
    """A blob that is read a range at a time, from any thread."""

    @property
    def size(self) -> int: ...

    def read(self, offset: int, length: int) -> bytes | memoryview: ...


class BlobStore(Protocol):
    """Keys have the form ``folder/name``.

    A missing key raises ``FileNotFoundError``, and a store that cannot be reached raises ``Unavailable``.
    """

    scratch: Path
    """A local directory in which to write files before ``put`` takes them."""
    keeps_files: bool
    """Whether such a file becomes the blob itself, so that it pays to start its way to the disk early."""

    def put(self, key: str, file: Path) -> None:
        """Takes over a file from ``scratch``. When this returns, the blob survives a power cut."""

    def put_small(self, files: Mapping[str, bytes]) -> None:
        """As ``put``, for several blobs of one folder that are in memory."""

    def source(self, key: str, size: int) -> Path | Ranges:
        """The blob, whose size is known, in the form that is fastest to read in tiles."""

    def stream(self, key: str, start: int, end: int) -> Iterator[bytes]:
        """The bytes from ``start`` up to ``end``, in chunks of a few MiB at most."""

    def delete(self, keys: Iterable[str]) -> None:
        """Removes these blobs. One that is gone already is no error."""

    def keys(self, folder: str) -> Iterator[str]:
        """Every key in a folder."""


def open_store(url: str, scratch: Path) -> BlobStore:
    """The store at ``file:///directory`` or ``s3://bucket/prefix``. Only S3 needs ``scratch``."""
    parts = urlsplit(url)
    if parts.scheme == "file" and parts.netloc in ("", "localhost"):
        return LocalStore(Path(url2pathname(parts.path)))
    if parts.scheme == "s3":
        from fedmill.storage.s3 import S3Store

        return S3Store(url, scratch)
    raise Invalid(f"FEDMILL_STORAGE_URL must be file:///absolute/path or s3://bucket/prefix, not {url!r}")

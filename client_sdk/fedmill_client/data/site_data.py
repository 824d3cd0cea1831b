"""Resolves a descriptor on the site: backend, check, transform, cache."""

import os
import threading
from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fedmill_client.data import files
from fedmill_client.data.columns import conform
from fedmill_client.data.declared import DataType, check_accepts, parse_type
from fedmill_client.data.table import Table
from fedmill_client.errors import DataError

CACHED_DESCRIPTORS = 4

Backend = Callable[[str], Any]
"""Given a URI, returns a mapping from fields' names to arrays."""


@dataclass(frozen=True)
class Transform:
    """A site's own step after loading. ``function`` gets the run's declared fields, as a dict of arrays.

    ``input_type`` is what it needs of them, written like a spec's ``data.type``.
    """

    function: Callable[[dict[str, Any]], Any]
    input_type: Mapping[str, Any]

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise DataError("a Transform takes a function, then its input type")
        parse_type(self.input_type)


class SiteData:
    """What this site lets a run read: files under ``root``, and its own backends and transforms.

    ``root`` defaults to ``FEDMILL_DATA_ROOT``; with neither, file URIs are refused. ``backends`` go by URI
    scheme, ``transforms`` by the name that a spec uses.
    """

    def __init__(
        self,
        root: str | os.PathLike[str] | None = None,
        backends: Mapping[str, Backend] | None = None,
        transforms: Mapping[str, Transform] | None = None,
    ) -> None:
        root = os.environ.get("FEDMILL_DATA_ROOT") if root is None else root
        self._root = Path(root).expanduser().absolute() if root else None
        self._backends = {scheme.lower(): backend for scheme, backend in (backends or {}).items()}
        self._transforms = dict(transforms or {})
        for name, transform in self._transforms.items():
            if not isinstance(transform, Transform):
                raise DataError(f"transform {name!r} must be a Transform(function, input_type)")
        self._cache: dict[object, tuple[object, Any]] = {}
        self._room: int | None = CACHED_DESCRIPTORS
        self._lock = threading.Lock()

    def load(self, descriptor: Mapping[str, Any]) -> Any:
        """The data that a descriptor names: the same object each time, until its file changes.

        Raises ``DataError``, whose text holds no value from the data. Its ``__cause__`` may.
        """
        return self._load(descriptor, as_table=False)

    def table(self, descriptor: Mapping[str, Any]) -> Table:
        """The same for an analysis. There may be no rows, and a transform must give the declared fields back."""
        table: Table = self._load(descriptor, as_table=True)
        return table

    def _keeping_all(self) -> "SiteData":
        """The same sources with a cache that drops nothing, for one process that plays many sites."""
        twin = copy(self)
        twin._cache, twin._room = {}, None
        return twin

    def _load(self, descriptor: Mapping[str, Any], *, as_table: bool) -> Any:
        uri, name = descriptor["uri"], descriptor.get("transform")
        declared = parse_type(descriptor["type"])
        transform = None if name is None else self._transform(name, declared)
        read, version = self._source(uri, declared, as_table)
        key = (uri, tuple(declared.items()), name, as_table)
        with self._lock:
            if key in self._cache and self._cache[key][0] == version:
                self._cache[key] = self._cache.pop(key)
                return self._cache[key][1]
            # Dropped before reading, so that the old and the new data are not in memory together.
            self._cache.pop(key, None)
            if len(self._cache) == self._room:
                del self._cache[next(iter(self._cache))]
            data: Any = _guarded(lambda: conform(read(), declared), f"reading {uri!r}")
            if transform is not None:
                data = _guarded(lambda: transform.function(data), f"transform {name!r}")
            if as_table:
                data = Table(conform(data, declared) if transform else data)
            self._cache[key] = version, data
            return data

    def _transform(self, name: str, declared: DataType) -> Transform:
        if name not in self._transforms:
            known = ", ".join(sorted(self._transforms)) or "none"
            raise DataError(f"this site has no transform {name!r}; it has {known}")
        check_accepts(parse_type(self._transforms[name].input_type), declared, f"transform {name!r}")
        return self._transforms[name]

    def _source(self, uri: str, declared: DataType, may_be_empty: bool) -> tuple[Callable[[], Any], object]:
        """How to read the URI, and something that changes when its data does."""
        scheme = files.scheme_of(uri)
        if scheme in self._backends:
            return lambda: self._backends[scheme](uri), None
        if scheme != "file":
            known = ", ".join(sorted({"file", *self._backends}))
            raise DataError(f"this site has no backend for the scheme {scheme!r}; it has {known}")
        file = files.locate(uri, self._root)
        return lambda: file.read(declared, may_be_empty=may_be_empty), file


def _guarded(step: Callable[[], Any], what: str) -> Any:
    """Libraries and users' code quote data in their exceptions, so only the class's name is passed on."""
    try:
        return step()
    except DataError:
        raise
    except Exception as error:
        raise DataError(f"{what} raised {type(error).__name__}; the site has the full error") from error

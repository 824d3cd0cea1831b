"""A site's data as an analysis reads it: columns of one length, and a digest that tells when they change."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from fedmill_client.data.columns import Columns
from fedmill_client.errors import DataError


@dataclass(frozen=True)
class Table:
    columns: Columns
    prepared: dict[str, Any] = field(default_factory=dict)
    """What analyses have worked out from the columns. It goes when they do."""

    def __post_init__(self) -> None:
        first = next(iter(self.columns))
        for name, column in self.columns.items():
            if column.shape[:1] != self.columns[first].shape[:1]:
                raise DataError(f"fields {first!r} and {name!r} differ in their number of rows", name)

    @cached_property
    def digest(self) -> str:
        """Of the values, so a file that is saved again unchanged keeps it. It never leaves the site."""
        digest = hashlib.sha256()
        for name, column in sorted(self.columns.items()):
            values = np.ma.filled(column, np.zeros(1, column.dtype)[0])
            if values.dtype.kind == "T":  # Its items are pointers.
                values = np.array(values.tolist(), np.str_)
            digest.update(repr((name, values.dtype.str, values.shape)).encode())
            digest.update(np.ascontiguousarray(values).reshape(-1).view(np.uint8).data)
            digest.update(np.packbits(np.ma.getmaskarray(column)).data)
        return digest.hexdigest()

"""Sending a tensor file: in one request where that is cheapest, else in parts that survive a broken link."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

from fedmill_client import progress
from fedmill_client.connection import Connection
from fedmill_client.errors import Conflict, Transient
from fedmill_client.wire.tensors import TensorFile

PART_BYTES = 16 << 20
MAX_PARTS = 10_000
WHOLE_UP_TO_BYTES = 128 << 20
"""A file up to this size is first tried in one request, which spares the coordinator a copy."""
SLOWEST_STORAGE = 5e6
"""Bytes a second. The coordinator is silent while it makes the file durable."""


def upload(connection: Connection, route: str, file: TensorFile, patience: float, **params: Any) -> Any:
    """Returns the coordinator's answer."""
    params["sha256"] = _sha256(file.chunks())
    with progress.transfer("uploading", file.size) as show:

        def put(to: str, start: int, end: int, **query: Any) -> Any:
            response = connection.send(
                "PUT",
                to,
                params=query,
                content=_shown(file.chunks(start, end), start, show),
                headers={"Content-Length": str(end - start), "Content-Type": "application/octet-stream"},
                silence=(end - start) / SLOWEST_STORAGE,
            )
            return connection.json(response)

        if file.size <= PART_BYTES:
            return connection.retry(lambda: put(route, 0, file.size, **params), patience)
        if file.size <= WHOLE_UP_TO_BYTES:
            try:
                return put(route, 0, file.size, **params)
            except Transient:
                pass

        starts = range(0, file.size, max(PART_BYTES, -(-file.size // MAX_PARTS)))
        for number, start, end, digest in _missing_parts(connection, route, file, starts, patience):
            connection.retry(partial(put, f"{route}/parts/{number}", start, end, sha256=digest), patience)
        show(file.size)
        join = partial(connection.send, "POST", f"{route}/parts", params={**params, "count": len(starts)})
        return connection.json(connection.retry(partial(join, silence=file.size / SLOWEST_STORAGE), patience))


def _missing_parts(
    connection: Connection, route: str, file: TensorFile, starts: range, patience: float
) -> Iterator[tuple[int, int, int, str]]:
    try:
        listed = connection.call("GET", f"{route}/parts", patience=patience)["items"]
    except Conflict:
        return  # No parts are wanted. The answer to joining them says whether that is good or bad.
    arrived = {part["number"]: part["sha256"] for part in listed}
    for number, start in enumerate(starts, 1):
        end = min(start + starts.step, file.size)
        digest = _sha256(file.chunks(start, end))
        if arrived.get(number) != digest:
            yield number, start, end, digest


def _shown(chunks: Iterable[memoryview], done: int, show: Callable[[int], None]) -> Iterator[memoryview]:
    for chunk in chunks:
        yield chunk
        done += len(chunk)
        show(done)


def _sha256(chunks: Iterable[memoryview]) -> str:
    digest = hashlib.sha256()
    for chunk in chunks:
        digest.update(chunk)
    return digest.hexdigest()

"""The numbered parts of an upload in progress. They are blobs and rows, so any coordinator can go on."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sqlalchemy import delete, func, select

from fedmill.storage.store import Blob, Missing, Store, Transaction
from fedmill.storage.tables import Part
from fedmill_client.errors import Conflict, TooLarge

INITIAL = "initial"
"""The target of the parts of a run's first model. An update's have their task's id, and a side file's its path."""
MAX_PARTS = 10_000


class Target(NamedTuple):
    """An upload that takes parts. ``limit`` bounds the size of all its parts together."""

    run_id: int
    name: str
    limit: int


def listed(tx: Transaction, run_id: int, target: str) -> Sequence[Part]:
    query = select(Part).where(Part.run_id == run_id, Part.target == target)
    return tx.scalars(query.order_by(Part.number)).all()


def add(tx: Transaction, target: Target, number: int, blob: Blob, sha256: str) -> Part:
    """Stores a part, in place of any with its number."""
    run_id, name, limit = target
    others = (Part.run_id == run_id, Part.target == name, Part.number != number)
    if (tx.scalar(select(func.sum(Part.size)).where(*others)) or 0) + blob.size > limit:
        raise TooLarge(f"the parts add up to more than {limit} bytes, the limit for this upload")
    if earlier := tx.get(Part, (run_id, name, number)):
        tx.discard(earlier.blob)
    part = Part(run_id=run_id, target=name, number=number, sha256=sha256, size=blob.size)
    part.blob = tx.adopt(blob)
    return tx.merge(part)


def first(tx: Transaction, target: Target, count: int) -> list[Blob]:
    """Parts 1 to ``count``."""
    wanted = (Part.run_id == target.run_id, Part.target == target.name, Part.number <= count)
    have = {
        row.number: Blob(row.blob, row.size)
        for row in tx.execute(select(Part.number, Part.blob, Part.size).where(*wanted))
    }
    if missing := next((number for number in range(1, count + 1) if number not in have), None):
        raise Conflict(f"part {missing} of {count} has not been uploaded")
    return [have[number] for number in range(1, count + 1)]


def joined(store: Store, blobs: Sequence[Blob]) -> Iterator[bytes]:
    """A part whose blob is gone is forgotten, so that the sender finds it missing and sends it again."""
    for blob in blobs:
        try:
            yield from store.stream(blob.key, 0, blob.size)
        except Missing:
            with store.write() as tx:
                tx.execute(delete(Part).where(Part.blob == blob.key))
            raise


def drop(tx: Transaction, run_id: int, target: str) -> None:
    tx.discard(
        *tx.scalars(delete(Part).where(Part.run_id == run_id, Part.target == target).returning(Part.blob))
    )

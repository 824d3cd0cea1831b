"""Garbage collection of orphaned blobs and scratch files. Any number of processes may do it at once."""

import shutil
import time
from contextlib import suppress

from sqlalchemy import select, union

from fedmill.federation import lookup
from fedmill.logs import log
from fedmill.storage.store import HOLD, PROBES, Store, blob_age
from fedmill.storage.tables import BLOB_COLUMNS, Run


def sweep(store: Store) -> None:
    """Removes the blobs that no row names and the scratch files that no one writes, once they are old."""
    sweep_scratch(store)
    if store.is_held():
        log.warning(f"no blob is deleted until the folder {HOLD!r} of the blob store is empty")
        return
    stored = (*store.blobs.keys(store.folder), *store.blobs.keys(PROBES))
    old = {key for key in stored if blob_age(key) > store.sweep_after}
    if not (orphans := old - _named(store)):
        return
    # No row can take an old blob (``Transaction.adopt``), but a process may have been suspended between
    # taking a young one and committing. It would still hold its run's lock.
    with store.read() as tx:
        run_ids = tx.scalars(select(Run.id)).all()
    for run_id in run_ids:
        with store.write() as tx:
            lookup.lock(tx, run_id)
    orphans -= _named(store)
    store.delete(sorted(orphans))
    log.info("swept", orphans=len(orphans))


def _named(store: Store) -> set[str | None]:
    with store.read() as tx:
        return set(tx.scalars(union(*(select(column).where(column.is_not(None)) for column in BLOB_COLUMNS))))


def sweep_scratch(store: Store) -> None:
    for path in store.blobs.scratch.iterdir():
        with suppress(FileNotFoundError):
            if time.time() - max(one.stat().st_mtime for one in (path, *path.glob("*"))) <= store.sweep_after:
                continue
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()

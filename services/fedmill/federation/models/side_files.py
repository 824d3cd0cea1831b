"""A run's side files: the config, tokenizer and the like of the folder that its initial model came from."""

from collections.abc import Sequence

from sqlalchemy import select

from fedmill.federation import events
from fedmill.federation.names import listing
from fedmill.storage.store import Blob, Transaction
from fedmill.storage.tables import Run, SideFile
from fedmill_client.errors import NotFound
from fedmill_client.wire.side_files import check


def listed(tx: Transaction, run: Run) -> Sequence[SideFile]:
    return tx.scalars(select(SideFile).where(SideFile.run_id == run.id).order_by(SideFile.name)).all()


def get(tx: Transaction, run: Run, name: str) -> SideFile:
    files = {file.name: file for file in listed(tx, run)}
    if name not in files:
        raise NotFound(f"run {run.name!r} has no side file {name[:80]!r}; it has {listing(files) or 'none'}")
    return files[name]


def put(tx: Transaction, run: Run, name: str, blob: Blob, sha256: str) -> SideFile:
    """Stores a file, in place of any with its name."""
    files = {file.name: file for file in listed(tx, run)}
    check({file.name: file.size for file in files.values()} | {name: blob.size})
    if earlier := files.get(name):
        tx.discard(earlier.blob)
    events.record(tx, run, "file.stored", name=name, sha256=sha256)
    return tx.merge(SideFile(run_id=run.id, name=name, sha256=sha256, size=blob.size, blob=tx.adopt(blob)))

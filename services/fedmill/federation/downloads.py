"""Who may read a model's weights, and which round the bytes are counted to."""

from dataclasses import dataclass

from sqlalchemy import bindparam, select

from fedmill.federation import inventory, lookup
from fedmill.federation.names import is_storable
from fedmill.storage.store import Blob, Transaction
from fedmill.storage.tables import Round, Run, Task
from fedmill_client.errors import Forbidden

_TASK_NAMING = (
    select(Task.round)
    .where(
        Task.run_id == bindparam("run_id"), Task.site == bindparam("site"), Task.model == bindparam("model")
    )
    .order_by(Task.id.desc())
    .limit(1)
)


@dataclass(frozen=True)
class Download:
    run: str
    model: str
    sha256: str
    blob: Blob
    round: int | None
    """The round of the train task that it serves."""


def authorize(tx: Transaction, run_name: str, name: str, site: str | None) -> Download:
    """An operator reads any model. A site reads ``latest`` and the models that its own tasks name."""
    run = lookup.get(tx, run_name)
    task = None
    if site is not None:
        lookup.require_member(run, site)
        name = run.latest or name if name == "latest" else name
        key = {"run_id": run.id, "site": site, "model": name}
        task = tx.connection().execute(_TASK_NAMING, key).first() if is_storable(name) else None
        if task is None and name not in (run.latest, "latest"):
            raise Forbidden("a site can download only latest, and the models that its tasks name")
    if (model := tx.fetched.get((f"model of {run.id}", name))) is None:
        model = tx.fetched[f"model of {run.id}", name] = inventory.locate(tx, run, name)
    blob = Blob(inventory.weights_key(model), model.size)
    return Download(run.name, model.name, model.sha256, blob, task.round if task else None)


def count(tx: Transaction, run: Run, download: Download, sent: int) -> None:
    if round := tx.get(Round, (run.id, download.round)):
        round.bytes_downloaded += sent

"""Finds the weights that a caller asks for, and counts the bytes sent towards a round."""

from dataclasses import dataclass

from sqlalchemy import bindparam, select

from fedmill.federation import lookup
from fedmill.federation.access.authorization import Action, authorize
from fedmill.federation.access.tokens import Caller
from fedmill.federation.models import inventory
from fedmill.federation.names import is_storable
from fedmill.federation.states import RunState
from fedmill.storage.store import Blob, Transaction
from fedmill.storage.tables import Model, Round, Run, Task
from fedmill_client.errors import Forbidden

_TASK_NAMING = (
    select(Task.round, Model)
    .join(Model, (Model.run_id == Task.run_id) & (Model.name == Task.model))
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


def locate(tx: Transaction, run: Run, name: str, caller: Caller) -> Download:
    if caller.site and lookup.decline_of(tx, run, caller.site):
        raise Forbidden(
            f"site {caller.site!r} has declined run {run.name!r}; ask it for a task to take part again"
        )
    name = run.latest or name if name == "latest" else name
    key = {"run_id": run.id, "site": caller.site, "model": name}
    task = tx.execute(_TASK_NAMING, key).first() if caller.site and is_storable(name) else None
    results = (run.best, "best") if run.state == RunState.FINISHED else ()
    is_ordinary = task or name in (run.latest, "latest", *results)
    authorize(caller, Action.READ_WEIGHTS if is_ordinary else Action.READ_ANY_WEIGHTS, run)
    round, model = task or (None, inventory.locate(tx, run, name))
    return Download(run.name, model.name, model.sha256, Blob(inventory.weights_key(model), model.size), round)


def count(tx: Transaction, run: Run, download: Download, sent: int) -> None:
    if download.round and (round := tx.get(Round, (run.id, download.round))):
        round.bytes_downloaded += sent

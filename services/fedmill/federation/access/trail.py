"""The record of which token took which weights, and of the changes that were refused."""

from fedmill.federation import events
from fedmill.federation.access.authorization import visible
from fedmill.federation.access.tokens import Caller
from fedmill.storage.store import Transaction
from fedmill.storage.tables import Run
from fedmill_client.errors import FedmillError

DOWNLOADS_A_DAY = 10
"""For each token and model, so that no download of one model can hide that of another."""
REFUSALS_A_DAY = 100


def note_download(tx: Transaction, run: Run, model: str, sha256: str) -> None:
    if (left_out := events.ration(tx, f"download/{model}", DOWNLOADS_A_DAY, run)) is not None:
        events.record(tx, run, "model.downloaded", model=model, sha256=sha256, **left_out)


def note_refusal(tx: Transaction, caller: Caller, run: Run | None, request: str, error: FedmillError) -> None:
    """The event is the run's only if the caller can see the run, since the caller may read it."""
    if (left_out := events.ration(tx, "refusal", REFUSALS_A_DAY)) is None:
        return
    detail = {"request": request[:300], "code": error.code, "detail": error.detail[:1000], **left_out}
    if run and any(visible(caller, [run])):
        events.record(tx, run, "change.refused", **detail)
    else:
        events.record_for_project(tx, caller.project, "change.refused", **detail)

"""The result of an analysis."""

from fedmill.federation.lookup import spec_of
from fedmill.federation.rounds import steps
from fedmill.federation.states import RunState
from fedmill.federation.views import exports, waiting
from fedmill.storage.store import Transaction
from fedmill.storage.tables import Json, Run
from fedmill_client.errors import Conflict


def show(tx: Transaction, run: Run) -> Json:
    if spec_of(run).analysis is None:
        raise Conflict(f"run {run.name!r} trains a model, and only an analysis has a result; see its models")
    row = steps.progress(tx, run)
    if row and row.failure:
        raise Conflict(f"run {run.name!r} has no result: {row.failure}")
    if run.state == RunState.CANCELLED:
        raise Conflict(f"run {run.name!r} was cancelled, and has no result")
    if row is None or row.result is None:
        raise Conflict(f"run {run.name!r} has no result yet. {waiting.sentence(tx, run)}")
    return row.result


def as_csv(tx: Transaction, run: Run) -> str:
    document = show(tx, run)
    return exports.table_csv(steps.analysis_of(spec_of(run)).rows(document))

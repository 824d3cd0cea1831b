"""Closes open tasks in bulk."""

from sqlalchemy import ColumnElement, update

from fedmill.federation.states import TaskState
from fedmill.storage.store import Transaction
from fedmill.storage.tables import Run, Task, now


def close_tasks(tx: Transaction, run: Run, *conditions: ColumnElement[bool]) -> None:
    """Closes the run's open tasks that meet the conditions. An answer to one is then too late."""
    tx.execute(
        update(Task)
        .where(Task.run_id == run.id, Task.ended_at.is_(None), *conditions)
        .values(state=TaskState.CLOSED, ended_at=now())
    )

"""The append-only log of who did what, and when."""

import logging
from typing import Any

from structlog.contextvars import get_contextvars

from fedmill.storage.store import Transaction
from fedmill.storage.tables import Event, Run

_ROUTINE = {"update.accepted", "report.accepted"}


def record(tx: Transaction, run: Run | None, kind: str, **detail: Any) -> None:
    """Adds an event. A run's events commit in the order of their ids, because its lock is held."""
    name = run.name if run else None
    tx.add(Event(run_id=run.id if run else None, run=name, actor=tx.actor, kind=kind, detail=detail))
    level = logging.DEBUG if kind in _ROUTINE else logging.INFO
    tx.log_lines.append(
        {**get_contextvars(), **detail, "level": level, "event": kind, "actor": tx.actor, "run": name}
    )

"""The append-only log of who did what, and when."""

import logging
from datetime import timedelta
from typing import Any

from sqlalchemy.dialects import postgresql, sqlite
from structlog.contextvars import get_contextvars

from fedmill.storage.store import Transaction
from fedmill.storage.tables import Event, Repeat, Run, now

_ROUTINE = {"offer.accepted", "update.accepted", "report.accepted"}
_DAY = timedelta(days=1)


def record(tx: Transaction, run: Run | None, kind: str, **detail: Any) -> None:
    """Adds an event. A run's events commit in the order of their ids, because its lock is held."""
    of_run = {"run_id": run.id, "run": run.name, "project": run.project} if run else {}
    _add(tx, Event(**of_run, kind=kind, detail=detail))


def record_for_project(tx: Transaction, project: str | None, kind: str, /, **detail: Any) -> None:
    """Adds an event that belongs to no run, and that the project's own tokens can see."""
    _add(tx, Event(project=project, kind=kind, detail=detail))


def ration(tx: Transaction, subject: str, most: int, run: Run | None = None) -> dict[str, Any] | None:
    """Counts one more event of the actor's on this subject, of which ``most`` a day are recorded.

    Returns None for one to leave out, and otherwise the detail that tells of those left out.
    """
    key = {"actor": tx.actor, "subject": f"{run.id}/{subject}" if run else subject}
    insert = postgresql.insert if tx.get_bind().dialect.name == "postgresql" else sqlite.insert
    tx.execute(insert(Repeat).values(**key, run_id=run and run.id).on_conflict_do_nothing())
    repeat, detail = tx.get_one(Repeat, key, with_for_update=True), {}
    if repeat.since < now() - _DAY:
        detail = {"left_out_before": repeat.times - most} if repeat.times > most else {}
        repeat.since, repeat.times = now(), 0
    repeat.times += 1
    if repeat.times > most:
        return None
    return detail | ({"last_today": True} if repeat.times == most else {})


def _add(tx: Transaction, event: Event) -> None:
    event.actor = tx.actor
    tx.add(event)
    level = logging.DEBUG if event.kind in _ROUTINE else logging.INFO
    line = {"level": level, "event": event.kind, "actor": tx.actor, "run": event.run}
    tx.log_lines.append({**get_contextvars(), **event.detail, **line})

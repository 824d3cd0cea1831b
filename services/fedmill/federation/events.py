"""The append-only log of who did what, and when."""

import logging
from datetime import timedelta
from typing import Any

from sqlalchemy.dialects import postgresql, sqlite
from structlog.contextvars import get_contextvars

from fedmill.logs import log
from fedmill.storage.store import Transaction
from fedmill.storage.tables import Repeat, Run, now

_ROUTINE = {"offer.accepted", "update.accepted", "report.accepted"}
_DAY = timedelta(days=1)


def record(tx: Transaction, run: Run | None, kind: str, **detail: Any) -> None:
    """Adds an event. A run's events commit in the order of their ids, because its lock is held."""
    _add(tx, run, run.project if run else None, kind, detail)


def record_for_project(tx: Transaction, project: str | None, kind: str, /, **detail: Any) -> None:
    """Adds an event that belongs to no run, and that the project's own tokens can see."""
    _add(tx, None, project, kind, detail)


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


def _add(tx: Transaction, run: Run | None, project: str | None, kind: str, detail: dict[str, Any]) -> None:
    place = {"run_id": run and run.id, "run": run and run.name, "project": project}
    tx.events.append({**place, "at": now(), "actor": tx.actor, "kind": kind, "detail": detail})
    if log.isEnabledFor(level := logging.DEBUG if kind in _ROUTINE else logging.INFO):
        line = {"level": level, "event": kind, "actor": tx.actor, "run": place["run"]}
        tx.log_lines.append({**get_contextvars(), **detail, **line})

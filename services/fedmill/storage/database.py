"""Engines for Postgres and SQLite, set up so that the same transactions are safe on both."""

import sqlite3
from typing import Any

from sqlalchemy import URL, Connection, Engine, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError

from fedmill_client.errors import Invalid

POSTGRES_CONNECTION: dict[str, Any] = {
    "connect_timeout": 5,
    "keepalives_idle": 15,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 30_000,
}
# What Postgres does about its end: neither a frozen process nor a vanished host may keep a run locked.
POSTGRES_SESSION = {
    "idle_in_transaction_session_timeout": "10s",
    "tcp_keepalives_idle": 10,
    "tcp_keepalives_interval": 3,
    "tcp_keepalives_count": 3,
}


def parse_url(text: str) -> URL:
    try:
        url = make_url(text)
    except (ArgumentError, ValueError):
        raise Invalid("FEDMILL_DATABASE_URL is not a URL such as postgresql://user:pass@host/name") from None
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
        return url.set(drivername="sqlite")
    raise Invalid(f"FEDMILL_DATABASE_URL must be postgresql://… or sqlite:///FILE, not {url}")


def open_engine(url: URL, *, writes: bool) -> Engine:
    """An engine for transactions that write, or one for plain reads, which wait for no lock."""
    if url.get_backend_name() == "sqlite":
        return _sqlite(url, writes)
    return create_engine(
        url,
        pool_size=12,
        hide_parameters=True,
        isolation_level="READ COMMITTED" if writes else "AUTOCOMMIT",
        connect_args={
            **POSTGRES_CONNECTION,
            "options": "".join(f"-c {name}={value} " for name, value in POSTGRES_SESSION.items())
            + "".join(url.normalized_query.get("options", ())),
        },
    )


def _sqlite(url: URL, writes: bool) -> Engine:
    engine = create_engine(
        url, pool_size=12, hide_parameters=True, connect_args={"timeout": 30, "isolation_level": None}
    )

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        for pragma in ("journal_mode = WAL", "synchronous = FULL", "fullfsync = ON", "foreign_keys = ON"):
            connection.execute(f"PRAGMA {pragma}")

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        # SQLite ignores FOR UPDATE, so a writer takes the whole database's lock before it reads.
        connection.exec_driver_sql("BEGIN IMMEDIATE" if writes else "BEGIN")

    return engine

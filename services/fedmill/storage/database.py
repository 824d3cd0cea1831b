"""The database's URL, SQLite set up so that Postgres's transactions are safe on it, and the errors of both."""

import re
import sqlite3

from sqlalchemy import URL, Connection, Engine, create_engine, event, exc, make_url

from fedmill_client.errors import Invalid, StorageFull, Transient, Unavailable

OLDEST_SQLITE = (3, 35)
"""The first with RETURNING."""
NO_PRIVILEGE, DISK_FULL = "42501", "53100"


def parse_url(text: str) -> URL:
    try:
        if re.match(r"postgres[\w+]*://([^@]*@)?[^/?@]*[,%][^/?@]*([/?]|$)", text):
            from fedmill.storage.postgres import libpq_url

            url = libpq_url(text)
        else:
            url = make_url(text)
    except (exc.ArgumentError, ValueError):
        raise Invalid("FEDMILL_DATABASE_URL is not a URL such as postgresql://user:pass@host/name") from None
    if url.get_backend_name() in ("postgres", "postgresql"):
        if "@" in (url.host or "")[1:]:  # The rest of the password would be looked up, and logged, as a host.
            raise Invalid("write an @ in the password of FEDMILL_DATABASE_URL as %40")
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
        return url.set(drivername="sqlite")
    raise Invalid(f"FEDMILL_DATABASE_URL must be postgresql://… or sqlite:///FILE, not {url}")


def sqlite_engine(url: URL, *, writes: bool) -> Engine:
    """An engine for transactions that write, or one for plain reads, which wait for no lock."""
    if sqlite3.sqlite_version_info < OLDEST_SQLITE:
        raise Invalid(
            f"this Python has SQLite {sqlite3.sqlite_version}, and fedmill needs 3.35 or later; "
            "use a newer Python, or set FEDMILL_DATABASE_URL to a Postgres database"
        )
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


def as_transient(error: exc.SQLAlchemyError) -> Transient | None:
    """What to tell a caller of an error that may pass or be mended, or None for any other."""
    if isinstance(error, exc.TimeoutError):
        return Unavailable("every connection to the database is busy")
    if not isinstance(error, exc.DBAPIError):
        return None
    state = getattr(error.orig, "sqlstate", None)
    code = getattr(error.orig, "sqlite_errorcode", None)
    if state == DISK_FULL or code == sqlite3.SQLITE_FULL:
        return StorageFull("the database's disk is full; nothing was lost, try again later")
    if state == NO_PRIVILEGE:
        return Unavailable("the database is unavailable: fedmill's role lacks a privilege")
    if code in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT):
        return Unavailable("the database is unavailable: its file is damaged, or is not SQLite's")
    if error.connection_invalidated or isinstance(error, exc.OperationalError | exc.InterfaceError):
        return Unavailable("the database is unavailable")
    return None

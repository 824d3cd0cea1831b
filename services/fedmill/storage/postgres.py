"""Connections to Postgres: any URL that libpq takes, behind a pooler, and through a failover."""

import time
import uuid
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict
from sqlalchemy import URL, Engine, create_engine, event
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.pool import ConnectionPoolEntry

from fedmill.storage.signals import CHANNEL, EVERYTHING
from fedmill_client.errors import Invalid, Unavailable

DEFAULTS = {
    "connect_timeout": 5,
    "keepalives_idle": 15,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 30_000,
    "target_session_attrs": "read-write",
}
"""libpq's parameters, where the URL does not set them."""
SESSION = {
    "idle_in_transaction_session_timeout": "10s",
    "tcp_keepalives_idle": "10",
    "tcp_keepalives_interval": "3",
    "tcp_keepalives_count": "3",
}
"""Neither a frozen process nor a vanished host may keep a run locked."""
READER_AGE_SECONDS = 60
"""A process that only reads cannot tell that its server has become a standby, so it connects anew this often."""
ROLE_CHECK_SECONDS = 2
NOTICE_SECONDS = 3

# Not sent as the start-up parameter `options`, which PgBouncer refuses. What the URL's own `options` set stays.
_SET_SESSION = """SELECT set_config(name, wanted, false) FROM unnest($1::text[], $2::text[]) AS ours(name, wanted)
    JOIN pg_settings USING (name) WHERE source <> 'client'"""


def libpq_url(text: str) -> URL:
    """For the forms that SQLAlchemy does not read: several hosts, or a socket's directory as the host."""
    try:
        parts = {
            key: str(value)
            for key, value in conninfo_to_dict(f"postgresql://{text.partition('://')[2]}").items()
        }
    except psycopg.Error:
        raise ValueError from None  # Its message repeats the password.
    user, password, database = (parts.pop(key, None) for key in ("user", "password", "dbname"))
    return URL.create("postgresql", user, password, database=database, query=parts)


class Postgres:
    def __init__(self, url: URL) -> None:
        host, port = url.query.get("host"), url.query.get("port")
        if isinstance(host, str) and isinstance(port, str) and "," not in port:
            url = url.update_query_dict(
                {"port": ",".join(port for _ in host.split(","))}
            )  # As libpq reads it.
        self._defaults = {name: value for name, value in DEFAULTS.items() if name not in url.query}
        self._era = 0
        """Counts the times that the server was found to be read-only."""
        self.writer = self._engine(url, isolation_level="READ COMMITTED")
        self.reader = self._engine(url, isolation_level="AUTOCOMMIT", pool_recycle=READER_AGE_SECONDS)

    def check(self) -> None:
        """Refuses a pooler that hands a session's connection to others between transactions."""
        channel = f"probe_{uuid.uuid4().hex}"
        with self._connection() as listener, self._connection() as sender:
            listener.execute(f"LISTEN {channel}")
            sender.execute(f"NOTIFY {channel}")
            if not list(listener.notifies(timeout=NOTICE_SECONDS, stop_after=1)):
                raise Invalid(
                    "FEDMILL_DATABASE_URL leads to a pooler in transaction mode, through which LISTEN hears "
                    "nothing; set its pool_mode to session, or connect to Postgres itself"
                )

    def listen(self) -> Generator[str | None, None, None]:
        """Every process's topics as they come, and None twice a second, until the server is lost."""
        with self._connection() as connection:
            connection.execute(f"LISTEN {CHANNEL}")
            yield EVERYTHING
            while connection.execute("SHOW transaction_read_only").fetchone() == ("off",):
                until = time.monotonic() + ROLE_CHECK_SECONDS
                while time.monotonic() < until:
                    yield from (notice.payload for notice in connection.notifies(timeout=0.5))
                    yield None
        self._drop_connections()
        raise Unavailable("the database is unavailable: its server has become read-only")

    def _engine(self, url: URL, **options: Any) -> Engine:
        # With Postgres's own placeholders, psycopg need not parse each statement of many rows, which is slow.
        arguments = self._defaults | {"cursor_factory": psycopg.RawCursor}
        engine = create_engine(
            url,
            pool_size=12,
            hide_parameters=True,
            paramstyle="numeric_dollar",
            connect_args=arguments,
            **options,
        )
        engine.dialect.use_insertmanyvalues_wo_returning = True  # One statement for many rows, always.
        event.listen(engine, "connect", _set_session)
        event.listen(engine, "connect", lambda _, entry: entry.info.update(era=self._era))
        event.listen(engine, "checkin", self._close_if_old)
        event.listen(engine, "handle_error", self._on_error)
        return engine

    def _on_error(self, context: ExceptionContext) -> None:
        error = context.original_exception
        if context.connection is None and type(error) is psycopg.ProgrammingError:
            raise Invalid(f"FEDMILL_DATABASE_URL cannot be used: {str(error).strip()}")
        if isinstance(error, psycopg.errors.ReadOnlySqlTransaction):
            context.is_disconnect = True
            self._era += 1
            self.reader.dispose()

    def _close_if_old(self, connection: object, entry: ConnectionPoolEntry) -> None:
        """One that was in use when its pool was dropped would stay open until the garbage is next collected."""
        if connection is not None and entry.info.get("era") != self._era:
            entry.invalidate()

    def _drop_connections(self) -> None:
        self._era += 1
        self.reader.dispose()
        self.writer.dispose()

    @contextmanager
    def _connection(self) -> Iterator[psycopg.Connection[Any]]:
        """One outside the pools, made as theirs are."""
        arguments, parameters = self.reader.dialect.create_connect_args(self.reader.url)
        try:
            with psycopg.connect(
                *arguments, **{**parameters, **self._defaults, "autocommit": True}
            ) as connection:
                yield connection
        except psycopg.Error as error:
            raise Unavailable("the database is unavailable") from error


def _set_session(connection: psycopg.Connection[Any], _: object) -> None:
    connection.execute(_SET_SESSION, [list(SESSION), list(SESSION.values())])
    connection.commit()

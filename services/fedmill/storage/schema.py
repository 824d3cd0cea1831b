"""Bringing a database to this release's schema, and refusing one that is not there."""

from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection, func, select
from sqlalchemy.exc import DBAPIError

from fedmill.storage.database import NO_PRIVILEGE
from fedmill_client.errors import Conflict, Invalid

_PACKAGE = Path(__file__).parents[1]
# A wheel carries the migrations inside the package; a checkout has them at its top.
MIGRATIONS = next(
    path for path in (_PACKAGE / "migrations", _PACKAGE.parents[1] / "migrations") if path.is_dir()
)
_MIGRATION_LOCK = 0x6665646D696C6C  # "fedmill"
_NO_SCHEMA = "3F000"


def alembic_config(connection: Connection) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    return config


def is_current(connection: Connection) -> bool:
    """Whether the schema is this release's. Raises if a later release has migrated it."""
    scripts = ScriptDirectory(MIGRATIONS)
    current = MigrationContext.configure(connection).get_current_revision()
    if current is not None and current not in {script.revision for script in scripts.walk_revisions()}:
        raise Conflict(
            f"the database has schema {current}, which is newer than this release knows "
            f"({scripts.get_current_head()}); upgrade fedmill, or restore a backup"
        )
    return current == scripts.get_current_head()


def migrate(connection: Connection) -> None:
    """Applies what is missing, inside the connection's transaction. Safe to run twice at once."""
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
        connection.execute(select(func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
    try:
        if not is_current(connection):
            command.upgrade(alembic_config(connection), "head")
    except DBAPIError as error:
        if getattr(error.orig, "sqlstate", None) not in (NO_PRIVILEGE, _NO_SCHEMA):
            raise
        raise Invalid(
            f"the database's role may not create or alter tables ({str(error.orig).splitlines()[0]}); "
            "migrate as the role that owns them, or GRANT CREATE ON SCHEMA public TO this one"
        ) from None

"""The migrations and the table definitions agree, on both databases."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from sqlalchemy import inspect, text

from fedmill.settings import Settings
from fedmill.storage.tables import Table
from fedmill_client.errors import Conflict
from tests.support.stacks import run_fedmill


@pytest.fixture
def new_store(services, tmp_path_factory):
    stores = []

    def new():
        url = services[0].create_database() if services else None
        stores.append(Settings(data_dir=tmp_path_factory.mktemp("schema"), database_url=url).open_store())
        return stores[-1]

    yield new
    for store in stores:
        store.close()


def constraints(connection):
    """What Alembic's own comparison leaves out: checks, and the conditions of partial indexes."""
    found = inspect(connection)
    return {
        table: (
            sorted((check["name"], check["sqltext"]) for check in found.get_check_constraints(table)),
            sorted(
                (index["name"], [str(value) for value in index.get("dialect_options", {}).values()])
                for index in found.get_indexes(table)
            ),
        )
        for table in Table.metadata.tables
    }


def test_the_migrations_give_exactly_the_tables(new_store):
    migrated, defined = new_store(), new_store()
    migrated.migrate()
    with migrated.write() as actual, defined.write() as expected:
        Table.metadata.create_all(expected.connection())
        assert compare_metadata(MigrationContext.configure(actual.connection()), Table.metadata) == []
        assert constraints(actual.connection()) == constraints(expected.connection())


def test_migrating_twice_at_once_is_safe(new_store):
    store = new_store()
    with pytest.raises(Conflict, match="fedmill migrate"):
        store.check_database()
    env = {"FEDMILL_DATABASE_URL": str(store.url), "FEDMILL_STORAGE_URL": store.blobs.scratch.parent.as_uri()}
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda _: run_fedmill("migrate", env=env).check_returncode(), range(2)))
    store.check_database()


def test_a_schema_from_a_later_release_is_refused(new_store):
    store = new_store()
    store.migrate()
    with store.write() as tx:
        tx.execute(text("update alembic_version set version_num = '9999'"))
    for use in (store.check_database, store.migrate):
        with pytest.raises(Conflict, match="9999, which is newer"):
            use()

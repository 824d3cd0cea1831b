"""Postgres as platform teams run it: behind PgBouncer, with any URL, under narrow roles, and through a failover."""

import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from urllib.parse import quote

import pytest
from sqlalchemy import text

from fedmill.storage.signals import EVERYTHING
from fedmill.storage.store import Store
from fedmill_client.errors import Invalid, Unavailable
from tests.support.daemons import PgBouncer
from tests.support.files import values_of
from tests.support.postgres import Postgres
from tests.support.processes import free_port, wait_until
from tests.support.stacks import Stack, run_fedmill


def store_at(url, directory):
    return closing(Store(url, (directory / "blobs").as_uri(), directory, 60))


@contextmanager
def listening(store):
    """Yields the topics that the store hears."""
    heard, stop = [], threading.Event()
    store.signals.subscribe(heard.append)
    with ThreadPoolExecutor() as pool:
        relay = pool.submit(store.relay_signals, stop)
        try:
            wait_until(lambda: heard == [EVERYTHING] or (relay.done() and relay.result()))
            yield heard
        finally:
            stop.set()


def setting(store, name):
    with store.write() as tx:
        return tx.scalar(text(f"SHOW {name}"))


@pytest.fixture(scope="module")
def spaced(postgres):
    postgres.create_database("our data")
    return postgres


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://fedmill@127.0.0.1:{port}/our%20data",
        "postgres://fedmill:p%20%40%2F@127.0.0.1:{port}/our%20data?application_name=fed%20mill&connect_timeout=9",
        "postgresql://fedmill@127.0.0.1:{port}/our%20data?options=-c%20work_mem%3D9MB",
        "postgresql://fedmill@127.0.0.1:{dead},127.0.0.1:{port}/our%20data?target_session_attrs=read-write",
        "postgresql://fedmill@[::1]:{dead},127.0.0.1:{port}/our%20data",
        "postgresql://fedmill@{nowhere}:{port},127.0.0.1:{port}/our%20data",
        "postgresql+psycopg://fedmill@/our%20data?host=127.0.0.1:{dead}&host=127.0.0.1:{port}",
        "postgresql:///?host=127.0.0.1,127.0.0.1&port={dead},{port}&user=fedmill&dbname=our%20data",
        "postgresql:///our%20data?host=127.0.0.1,127.0.0.1&port={port}&user=fedmill",
    ],
)
def test_every_form_of_url_works_for_listening_too(spaced, tmp_path, url):
    url = url.format(port=spaced.port, dead=free_port(), nowhere=quote(str(tmp_path), safe=""))
    with store_at(url, tmp_path) as store, listening(store) as heard:
        store.migrate()
        store.check_database()
        with store.write() as tx:
            tx.signal("news")
        wait_until(lambda: "news" in heard)
        assert setting(store, "idle_in_transaction_session_timeout") == "10s"
        assert (setting(store, "work_mem") == "9MB") == ("options" in url)


def test_the_urls_own_options_win(postgres, tmp_path):
    url = postgres.create_database() + "?options=-cidle_in_transaction_session_timeout%3D33s"
    with store_at(url, tmp_path) as store:
        assert setting(store, "idle_in_transaction_session_timeout") == "33s"


def test_a_run_goes_through_pgbouncer_in_session_mode(postgres, tmp_path):
    with PgBouncer(tmp_path, postgres, "session") as pooler:
        stack = Stack(tmp_path, postgres)
        url = stack.env["FEDMILL_DATABASE_URL"] = stack.database_url.replace(
            str(postgres.port), str(pooler.port), 1
        )
        with stack, store_at(url, tmp_path) as store:
            run = stack.new_run()
            stack.play(run, {"a": [1, 2], "b": [3, 4]})
            assert values_of(run) == [2, 3]
            assert setting(store, "idle_in_transaction_session_timeout") == "10s"
            assert "dependency.down" not in stack.coordinator.output()


def test_pgbouncer_in_transaction_mode_gets_a_message(postgres, tmp_path):
    with PgBouncer(tmp_path, postgres, "transaction") as pooler:
        url = postgres.create_database().replace(str(postgres.port), str(pooler.port), 1)
        ended = run_fedmill("serve", "--port", "0", env={"FEDMILL_DATABASE_URL": url})
    assert ended.returncode == 1
    assert "transaction mode" in ended.stderr
    assert "set its pool_mode to session" in ended.stderr


@pytest.mark.long
def test_after_a_failover_connections_leave_the_read_only_server(tmp_path):
    with Postgres(tmp_path / "old") as old:
        stack = Stack(tmp_path, old)
        with Postgres(tmp_path / "new", primary=old) as new:
            both = stack.database_url.replace(f":{old.port}/", f":{old.port},127.0.0.1:{new.port}/")
            stack.env["FEDMILL_DATABASE_URL"] = both
            with stack, store_at(both, tmp_path) as store:
                run = stack.new_run(rounds=2)
                stack.play(run, {"a": [1, 1], "b": [1, 1]})
                with store.read() as tx:
                    assert tx.scalar(text("SHOW port")) == setting(store, "port") == str(old.port)

                old.make_read_only()
                caught_up = "SELECT 1 FROM pg_stat_replication WHERE replay_lsn >= pg_current_wal_flush_lsn()"
                wait_until(lambda: old.sql(caught_up))
                new.sql("SELECT pg_promote()")

                with pytest.raises(Unavailable):
                    store.probe_database()
                with store.read() as tx:
                    assert tx.scalar(text("SHOW port")) == setting(store, "port") == str(new.port)
                stack.play(run, {"a": [2, 2], "b": [4, 4]})
                assert values_of(run) == [3, 3]
                on_old = "SELECT 1 FROM pg_stat_activity WHERE datname LIKE 'test_%'"
                wait_until(lambda: not old.sql(on_old))
                assert "request.crashed" not in stack.coordinator.output()


def test_a_connection_that_is_in_use_when_the_rest_are_dropped_closes_after_that_use(postgres, tmp_path):
    with store_at(postgres.create_database(), tmp_path) as store:
        with store.read() as tx:
            connection = tx.connection().connection.driver_connection
            store._postgres._drop_connections()
            assert tx.scalar(text("SELECT 1")) == 1
        assert connection.closed


def test_a_role_that_may_not_create_tables_is_told_the_remedy(postgres):
    postgres.sql("CREATE ROLE narrow LOGIN")
    ended = run_fedmill(
        "migrate", env={"FEDMILL_DATABASE_URL": postgres.create_database().replace("fedmill@", "narrow@")}
    )
    (line,) = ended.stderr.splitlines()
    assert (ended.returncode, "GRANT CREATE ON SCHEMA" in line) == (1, True)


def test_an_old_sqlite_is_named_with_the_remedy(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(Invalid, match=r"needs 3\.35 or later; use a newer Python"):
        store_at(f"sqlite:///{tmp_path}/fedmill.db", tmp_path)


@pytest.mark.parametrize(
    ("rest", "cause"),
    [
        ("127.0.0.1:{port}/x?sslmod=require", 'invalid connection option "sslmod"'),
        ("127.0.0.1:{port}/x?connect_timeout=5s", "bad value for connect_timeout"),
        ("hunter2@127.0.0.1:{port}/x", "as %40"),
    ],
)
def test_a_mistake_in_the_url_is_named_without_the_password(tmp_path, rest, cause):
    url = f"postgresql://fedmill:hunter2@{rest.format(port=free_port())}"
    with pytest.raises(Invalid, match=cause) as refusal:
        Store(url, tmp_path.as_uri(), tmp_path, 1).check_database()
    assert "hunter2" not in str(refusal.value)

"""A throwaway Postgres server."""

import os
import secrets
import shutil
import signal
import tempfile
import weakref
from pathlib import Path

import psycopg

from tests.support.processes import Process, free_port
from tests.support.programs import locate


class Postgres(Process):
    """A server on loopback with its log in ``directory``. Its port and data last as long as this object.

    Anyone may log in, or with ``password`` only those who give it. With a ``primary``, it is that one's standby.
    """

    stop_signal = signal.SIGINT  # On SIGTERM it would wait for every client to leave.

    def __init__(self, directory, role="fedmill", password=None, primary=None):
        self.port = free_port()
        self._login = {"host": "127.0.0.1", "port": self.port, "user": role, "password": password}
        # Postgres refuses to run as root, and another user cannot reach into root's temporary folders, which
        # every pytest run locks again. So the data gets a folder of its own.
        user = "nobody" if os.geteuid() == 0 else None
        home = Path(tempfile.mkdtemp(prefix="fedmill-postgres-"))
        weakref.finalize(self, shutil.rmtree, home, ignore_errors=True)
        if user:
            shutil.chown(home, user)
        postgres = locate("postgres").resolve()
        place = {"log": Path(directory, "postgres.log"), "user": user, "cwd": home}

        initdb = [postgres.with_name("initdb"), "data", "-U", role, "-E", "UTF8", "--no-locale", "--no-sync"]
        if password is not None:
            (home / "password").write_text(password)
            initdb += ["--auth=scram-sha-256", "--pwfile=password"]
        if primary is not None:
            source = ["-h", "127.0.0.1", "-p", primary.port, "-U", role]
            initdb = [
                postgres.with_name("pg_basebackup"),
                "-D",
                "data",
                *source,
                "-R",
                "-c",
                "fast",
                "--no-sync",
            ]
        with Process(initdb, **place) as setup:
            if setup.wait():
                raise RuntimeError(f"initdb failed:\n{setup.output()}")

        settings = {
            "port": self.port,
            "listen_addresses": "127.0.0.1",
            "unix_socket_directories": "",
            "max_connections": 200,
            "dynamic_shared_memory_type": "mmap",  # The default leaves files in /dev/shm after SIGKILL.
        }
        options = [f"--{name}={value}" for name, value in settings.items()]
        super().__init__([postgres, "-D", "data", *options], **place)

    def __exit__(self, *exception):
        self.stop()  # Unlike SIGKILL, this frees its shared memory.

    def ready(self):
        try:
            self._connect().close()
        except psycopg.OperationalError:
            return False
        return True

    def create_database(self, name=None):
        """Create an empty database and return its URL, which holds no password."""
        name = name or f"test_{secrets.token_hex(6)}"
        with self._connect() as connection:
            connection.execute(psycopg.sql.SQL("CREATE DATABASE {}").format(psycopg.sql.Identifier(name)))
        return f"postgresql://{self._login['user']}@127.0.0.1:{self.port}/{name}"

    def sql(self, statement):
        with self._connect() as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def make_read_only(self, wanted=True):
        """As a managed service fences its old primary: the connections stay, and can no longer write."""
        self.sql(f"ALTER SYSTEM SET default_transaction_read_only = {wanted}")
        self.sql("SELECT pg_reload_conf()")

    def _connect(self):
        return psycopg.connect(**self._login, dbname="postgres", autocommit=True, connect_timeout=10)

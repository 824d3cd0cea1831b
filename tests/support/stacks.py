"""fedmill as its users run it: real processes, on the embedded stack or on Postgres, Redis and Celery."""

import itertools
import tempfile
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path
from subprocess import CompletedProcess

import httpx
import numpy as np
import sqlalchemy

from fedmill.storage.database import parse_url
from fedmill_client import Client
from tests.support.forks import FEDMILL
from tests.support.processes import Process, free_port, wait_until

ADMIN_TOKEN = "an-admin-token-for-the-tests"


def run_fedmill(*arguments, env=None):
    """Runs a command to its end, as a process of its own."""
    with tempfile.TemporaryDirectory() as folder:
        logs = {"log": Path(folder, "output"), "error_log": Path(folder, "errors")}
        with Process([*FEDMILL, *arguments], env, cwd=folder, **logs) as process:
            code = process.wait(90)
        return CompletedProcess(process.argv, code, process.output(), process.error_log.read_text())


class Coordinator(Process):
    def __init__(self, env, log, *arguments, descriptors=None):
        self.port = free_port()
        self.url = f"{'https' if '--tls-cert' in arguments else 'http'}://127.0.0.1:{self.port}"
        limit = ["/bin/sh", "-c", f'ulimit -n {descriptors} && exec "$@"', "sh"] if descriptors else []
        super().__init__([*limit, *FEDMILL, "serve", "--port", self.port, *arguments], env, log=log)

    def ready(self):
        with suppress(httpx.TransportError):
            return httpx.get(f"{self.url}/healthz", verify=False, trust_env=False).is_success


class Stack:
    """One coordinator, and with ``postgres`` and ``redis`` also ``workers`` Celery workers.

    ``settings`` are further ``FEDMILL_*`` variables, in lower case and without the prefix; ``env`` are any others.
    ``descriptors`` is the coordinator's `ulimit -n`, and ``flags`` go to `fedmill serve`.
    """

    _brokers = itertools.count()

    def __init__(
        self,
        directory,
        postgres=None,
        redis=None,
        *,
        workers=1,
        env=None,
        descriptors=None,
        flags=(),
        **settings,
    ):
        self._descriptors, self._flags = descriptors, flags
        self.directory = Path(directory)
        self.data_dir = self.directory / "data"
        self.env = {"FEDMILL_DATA_DIR": self.data_dir, "FEDMILL_ADMIN_TOKEN": ADMIN_TOKEN, **(env or {})}
        self.database_url = (
            postgres.create_database() if postgres else f"sqlite:///{self.data_dir}/fedmill.db"
        )
        if postgres:
            self.env["FEDMILL_DATABASE_URL"] = self.database_url
        if redis:
            # A Redis database of its own, so that another stack's worker does not take its wake-ups.
            self.env["FEDMILL_BROKER_URL"] = f"{redis.url.rpartition('/')[0]}/{next(self._brokers) % 15 + 1}"
        self.env |= {f"FEDMILL_{name.upper()}": value for name, value in settings.items()}
        self.workers = []
        self._wanted_workers = workers if redis else 0
        self._needs_migration = postgres is not None
        self._numbers = itertools.count(1)
        self._tokens = {}
        self._exits = ExitStack()

    def __enter__(self):
        with ExitStack() as on_failure:
            on_failure.push(self._exits)
            if self._needs_migration:
                self.migrate()
            self.coordinator = self.add_coordinator()
            self.url = self.coordinator.url
            for _ in range(self._wanted_workers):
                self.add_worker()
            self.admin = self.client(ADMIN_TOKEN)
            self.http = self.raw(ADMIN_TOKEN)
            on_failure.pop_all()
        return self

    def __exit__(self, *exception):
        self._exits.close()

    def migrate(self):
        from fedmill.storage.store import Store

        store = Store(self.database_url, (self.data_dir / "blobs").as_uri(), self.data_dir, 1)
        store.migrate()
        store.close()

    def add_coordinator(self):
        log = self.directory / f"coordinator-{next(self._numbers)}.log"
        return self._exits.enter_context(
            Coordinator(self.env, log, *self._flags, descriptors=self._descriptors)
        )

    def add_worker(self, *arguments, env=None):
        log = self.directory / f"worker-{next(self._numbers)}.log"
        self.workers.append(
            self._exits.enter_context(
                Process([*FEDMILL, "worker", *arguments], self.env | (env or {}), log=log)
            )
        )
        worker = self.workers[-1]
        worker.wait_until(lambda: "worker.started" in worker.output(), timeout=90, what="the worker to start")
        return worker

    def client(self, token, **options):
        options = {"url": self.url, "cache_dir": self.directory / "cache", "patience": 30} | options
        options.setdefault("ca", self.env.get("FEDMILL_CA"))
        return self._exits.enter_context(Client(token=token, **options))

    def raw(self, token):
        """A plain HTTP client with this token."""
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        client = httpx.Client(base_url=self.url, headers=headers, timeout=60, verify=False, trust_env=False)
        return self._exits.enter_context(client)

    def token(self, site):
        """The site's token. It is enrolled on first use."""
        if site not in self._tokens:
            self._tokens[site] = self.admin.sites.create(site).token
        return self._tokens[site]

    def site(self, name, **options):
        return self.client(self.token(name), **options)

    def new_run(self, model=None, *, start=True, **spec):
        """A run with a name of its own. By default one round, sites a and b, and a model of two zeros."""
        spec = {"name": f"run-{next(self._numbers)}", "rounds": 1, "sites": ["a", "b"]} | spec
        run = self.admin.runs.create(spec, {"w": np.zeros(2, np.float32)} if model is None else model)
        return run.start() if start else run

    def task(self, run, site, kinds=("train",)):
        """The site's next task, which must come."""
        task = self.site(site).next_task(run.name, wait=60, kinds=kinds)
        assert task is not None, f"{site} got no task: {run.refresh().waiting_for}"
        return task

    def play(self, run, updates, **submit):
        """One round in which each site submits its tensors, or a list of values for ``w``. Returns its record."""
        tasks = {site: self.task(run, site) for site in updates}
        for site, update in updates.items():
            weights = update if isinstance(update, dict) else {"w": np.array(update, np.float32)}
            assert tasks[site].submit(weights, **{"examples": 1} | submit).accepted
        return self.ended(run, next(iter(tasks.values())).round)

    def ended(self, run, number):
        """The round's record, once it has ended."""
        wait_until(lambda: run.round(number).ended_at, timeout=90, what=f"round {number} of {run.name}")
        return run.round(number)

    def blobs(self):
        """Every file in the local blob store, scratch files too."""
        return {path for path in (self.data_dir / "blobs").rglob("*") if path.is_file()}

    def sql(self, statement, **parameters):
        with self._engine.begin() as connection:
            result = connection.execute(sqlalchemy.text(statement), parameters)
            return result.all() if result.returns_rows else None

    def pass_time(self, run, seconds):
        """Moves one run's clock on by whole seconds, by making every instant in its rows that much older.

        Other runs of the stack notice nothing. Records that were read before still hold the old instants.
        """
        earlier = {
            "postgresql": f"{{0}} - interval '{seconds:d} seconds'",
            "sqlite": f"datetime(substr({{0}}, 1, 19), '-{seconds:d} seconds') || substr({{0}}, 20)",
        }[self._engine.name]
        ((run_id,),) = self.sql("SELECT id FROM runs WHERE name = :name", name=run.name)
        tables = sqlalchemy.MetaData()
        tables.reflect(self._engine)
        with self._engine.begin() as connection:
            # The run comes before the tables that refer to it, so its lock is taken first.
            for table in tables.sorted_tables:
                owner = table.c.get("id" if table.name == "runs" else "run_id")
                instants = [column.name for column in table.c if isinstance(column.type, sqlalchemy.DateTime)]
                if owner is not None and instants:
                    moved = {name: sqlalchemy.text(earlier.format(name)) for name in instants}
                    connection.execute(table.update().where(owner == run_id).values(moved))

    @cached_property
    def _engine(self):
        return sqlalchemy.create_engine(parse_url(self.database_url), poolclass=sqlalchemy.NullPool)

"""A whole federation as processes of its own, with what a supervisor would do for them."""

import json
import os
import signal
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import sqlalchemy

from fedmill.storage.database import parse_url
from tests.faults.proxy import Proxy
from tests.support.postgres import Postgres
from tests.support.processes import Process, wait_until
from tests.support.programs import ROOT
from tests.support.redis import Redis
from tests.support.stacks import Stack

SITES = ("bergen", "oslo", "tromso")


class Cluster:
    """Postgres, Redis, two coordinators and two workers, or else one embedded coordinator; and a proxy."""

    def __init__(self, directory, distributed, **settings):
        self.directory, self.distributed = Path(directory), distributed
        self._settings = settings
        self.services, self.sites = [], []
        self.crashes = []
        """Processes that ended by themselves when they had no reason to."""
        self._killed = set()
        self._exits = ExitStack()

    def __enter__(self):
        with ExitStack() as on_failure:
            on_failure.push(self._exits)
            keep = self._exits.enter_context
            if self.distributed:
                self.postgres, self.redis = keep(Postgres(self.directory)), keep(Redis(self.directory))
                self.services = [self.postgres, self.redis]
            self.stack = keep(Stack(self.directory, *self.services, workers=2, **self._settings))
            self.coordinators = [self.stack.coordinator]
            if self.distributed:
                self.coordinators.append(self.stack.add_coordinator())
            self.workers = self.stack.workers
            self.proxy = keep(Proxy(*(coordinator.port for coordinator in self.coordinators)))
            self._engine = sqlalchemy.create_engine(
                parse_url(self.stack.database_url), isolation_level="AUTOCOMMIT", pool_pre_ping=True
            )
            self._exits.callback(self._engine.dispose)
            self.until(lambda: all(map(self.is_up, self.workers)), "the workers to start")
            on_failure.pop_all()
        return self

    def __exit__(self, *exception):
        self._exits.close()

    def start_sites(self, run):
        for name in SITES:
            env = {
                "FEDMILL_URL": self.proxy.url,
                "FEDMILL_TOKEN": self.stack.token(name),
                "FEDMILL_CACHE_DIR": self.directory / name,
                "XDG_STATE_HOME": self.directory / "state",
            }
            argv = [sys.executable, "-m", "tests.faults.site", run, self.directory / f"{name}.receipts"]
            site = Process(argv, env, log=self.directory / f"{name}.log", cwd=ROOT)
            self.sites.append(self._exits.enter_context(site))

    def receipts(self):
        """What the sites were told has been accepted."""
        files = self.directory.glob("*.receipts")
        return [json.loads(line) for file in files for line in file.read_text().splitlines()]

    def rows(self, statement):
        """No rows while the database is down."""
        with suppress(sqlalchemy.exc.OperationalError), self._engine.connect() as connection:
            return connection.execute(sqlalchemy.text(statement)).all()
        return []

    def is_up(self, process):
        if process in self.workers:
            names = self.rows("SELECT name FROM workers")
            return process.alive and any(name.endswith(f":{process.pid}") for (name,) in names)
        return process.alive and type(process).ready(process)

    def kill(self, process):
        self._killed.add(process)
        process.kill()

    def heal(self):
        """Starts whatever is down. Only Postgres and Redis are waited for."""
        for process in (*self.services, *self.coordinators, *self.workers, *self.sites):
            if process.alive:
                continue
            if process not in self._killed:
                if process in self.sites and process.wait() == 0:
                    continue
                if "the database is unavailable" not in "".join(process.output().splitlines()[-1:]):
                    self.crashes.append(f"{process.log.name} exited: {process.output()[-1500:]}")
            self._killed.discard(process)
            if process in self.coordinators:
                process.ready = lambda: True
            process.start()

    def until(self, predicate, what, timeout=90):
        """Waits, restarting meanwhile whatever ends by itself."""

        def check():
            if not self._killed:
                self.heal()
            assert not self.crashes, self.crashes[0]
            return predicate()

        return wait_until(check, timeout, what)

    def freeze_at_work(self):
        """Suspends a process while it holds a job. Returns it and the job's fence, or None if none does now."""
        holding = "SELECT worker, fence FROM jobs WHERE fence IS NOT NULL AND NOT done"
        for job in self.rows(holding):
            for process in self.workers or self.coordinators:
                if process.alive and job.worker.endswith(f":{process.pid}"):
                    os.killpg(process.pid, signal.SIGSTOP)
                    if job in self.rows(holding):
                        return process, job.fence
                    os.killpg(process.pid, signal.SIGCONT)
        return None

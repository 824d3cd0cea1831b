"""A coordinator and workers that run a chosen source, each process checked for what it imported."""

import itertools
import sys
from contextlib import ExitStack, suppress

import httpx

from fedmill_client import Client
from tests.support.processes import Process, free_port
from tests.support.redis import Redis

ADMIN_TOKEN = "an-admin-token-for-the-guards"


class Installation:
    """Nothing runs until it is asked for. With a ``broker``, jobs stay queued until ``add_worker``."""

    def __init__(self, source, directory, postgres=None, *, broker=False, **settings):
        self.source, self.directory = source, directory
        self.data_dir = directory / "data"
        self.data_dir.mkdir(parents=True)
        self.postgres_url = postgres and postgres.create_database()
        settings |= {"data_dir": self.data_dir, "admin_token": ADMIN_TOKEN}
        if postgres:
            settings["database_url"] = self.postgres_url
        # A Redis of its own, so that no other installation's worker takes its wake-ups.
        self._redis = Redis(directory) if broker else None
        if broker:
            settings["broker_url"] = self._redis.url
        self._env = {f"FEDMILL_{name.upper()}": value for name, value in settings.items()}
        self._numbers = itertools.count(1)
        self._clients = {}
        self._exits = ExitStack()

    def __enter__(self):
        if self._redis:
            self._exits.enter_context(self._redis)
        return self

    def __exit__(self, *exception):
        self._exits.close()

    def migrate(self):
        self.run(self.source, "-m", "fedmill", "migrate", env=self._env)

    def serve(self):
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        self.http = self._exits.enter_context(
            httpx.Client(base_url=self.url, headers=bearer(ADMIN_TOKEN), timeout=60, trust_env=False)
        )
        self.coordinator = self._start_server(["serve", "--port", port], self._answers)
        self.admin = self.client(ADMIN_TOKEN)

    def add_worker(self, env=None):
        """Its ``metrics_url`` is where it answers Prometheus."""
        port = free_port()
        arguments = ["worker", "--device", "cpu", "--metrics-port", port]
        worker = self._start_server(arguments, lambda process: "worker.started" in process.output(), env)
        worker.metrics_url = f"http://127.0.0.1:{port}/metrics"
        return worker

    def client(self, token):
        if token not in self._clients:
            client = Client(self.url, token, cache_dir=self.directory / "cache", patience=30)
            self._clients[token] = self._exits.enter_context(client)
        return self._clients[token]

    def run(self, source, *arguments, env):
        """Runs Python on a source that may be another than the servers', and expects it to succeed."""
        with self._process(source, arguments, env) as process:
            assert process.wait(timeout=240) == 0, process.output()
        source.check(process.imports)

    def _answers(self, _):
        with suppress(httpx.TransportError):
            return self.http.get("/healthz").is_success

    def _start_server(self, arguments, is_ready, env=None):
        process = self._process(self.source, ["-m", "fedmill", *arguments], self._env | (env or {}))
        self._exits.enter_context(process)
        process.wait_until(lambda: is_ready(process), timeout=90, what=f"fedmill {arguments[0]} to start")
        self.source.check(process.imports)
        return process

    def _process(self, source, arguments, env):
        folder = self.directory / f"process-{next(self._numbers)}"
        folder.mkdir()
        env = env | source.environment(folder / "imports")
        process = Process([sys.executable, *arguments], env, log=folder / "log", cwd=folder)
        process.imports = folder / "imports"
        return process


def bearer(token):
    return {"Authorization": f"Bearer {token}"}

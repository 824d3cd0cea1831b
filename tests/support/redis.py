"""A throwaway Redis server."""

from pathlib import Path

import redis

from tests.support.processes import Process, free_port
from tests.support.programs import locate


class Redis(Process):
    """A server on loopback with its data and log in ``directory``. It keeps its port over restarts.

    With a ``certificate``, which holds its key, it also speaks TLS at ``tls_url``.
    """

    def __init__(self, directory, certificate=None):
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        options = ["--bind", "127.0.0.1", "--port", self.port, "--save", "", "--appendonly", "yes"]
        if certificate:
            self.tls_url = f"rediss://127.0.0.1:{(port := free_port())}/0"
            options += ["--tls-port", port, "--tls-auth-clients", "no"]
            options += ["--tls-cert-file", certificate, "--tls-key-file", certificate]
        super().__init__([locate("redis-server"), *options], log=Path(directory, "redis.log"), cwd=directory)

    def ready(self):
        try:
            with self._connect() as client:
                return client.ping()
        except (redis.ConnectionError, redis.TimeoutError):
            return False

    def flush(self):
        """Drop everything that it holds."""
        with self._connect() as client:
            client.flushall()

    def has_waiting_client(self):
        with self._connect() as client:
            return any(other["cmd"] == "brpop" for other in client.client_list())

    def _connect(self):
        return redis.Redis.from_url(self.url, socket_timeout=10)

"""``fedmill serve``: the coordinator, its background work and, when there is no broker, the built-in worker."""

import os
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from filelock import FileLock

from fedmill.aggregation.devices import DeviceLost
from fedmill.background import Background
from fedmill.coordinator.app import Coordinator
from fedmill.coordinator.http import HttpServer
from fedmill.coordinator.siblings import Siblings
from fedmill.coordinator.tls import Tls
from fedmill.federation import sweeping, topics
from fedmill.federation.access import tokens
from fedmill.federation.jobs import placement
from fedmill.federation.runs import timeouts
from fedmill.federation.views.metrics_files import MetricsFiles
from fedmill.settings import Settings
from fedmill_client.errors import Invalid

CLOCK_SECONDS = 0.2
LOOK_FOR_JOBS_SECONDS = 0.5
WATCH_SECONDS = 5
LAST_SEEN_SECONDS = 2
BACKLOG_SECONDS = 0.25
METRICS_FILES_SECONDS = 0.25

Start = Callable[[Background, ExitStack], None]


class Server:
    """Making one checks the settings and takes the port. Port 0 takes any that is free.

    One of several processes is given their ``listener`` and its ``siblings``.
    """

    def __init__(
        self,
        settings: Settings,
        host: str = "127.0.0.1",
        port: int = 0,
        tls: Tls | None = None,
        device: str = "auto",
        listener: socket.socket | None = None,
        siblings: Siblings | None = None,
    ) -> None:
        if settings.broker_url and device != "auto":
            raise Invalid(
                "--device is for the built-in worker; with FEDMILL_BROKER_URL, give it to `fedmill worker`"
            )
        self._settings = settings
        siblings = siblings or Siblings()
        self.is_first = siblings.number == 0
        """It has the built-in worker, and does what need not be done twice."""
        self._may_restart = self.needs_restart = False
        self.store = settings.open_store()
        if not self.store.is_postgres:
            self.store.migrate()
        self.store.check_database()
        self.admin_token_file = None if settings.admin_token else settings.data_dir / "admin-token"
        self.admin_token = (
            settings.admin_token.get_secret_value()
            if settings.admin_token
            else _kept_token(self.admin_token_file)
        )
        self._metrics_files = (
            MetricsFiles(self.store, settings.metrics_dir) if settings.metrics_dir and self.is_first else None
        )
        self._start_work = self._wake_workers() if settings.broker_url else self._built_in_worker(device)
        self._coordinator = Coordinator(self.store, settings, self.admin_token, siblings)
        self._http = HttpServer(self._coordinator, tls)
        self._socket = listener or listen(host, port)
        address = f"[{host}]" if ":" in host else host
        self.url = f"{'https' if tls else 'http'}://{address}:{self._socket.getsockname()[1]}"

    def run(self) -> None:
        """Serves until SIGTERM or Ctrl-C. Requests and a job that are under way are finished first.

        If it ends with ``needs_restart``, its GPU has failed, and only a new process can use it again.
        """
        self._may_restart = True
        with self._background():
            self._http.run([self._socket])

    def stop(self) -> None:
        self._http.should_exit = True

    @contextmanager
    def in_background(self) -> Iterator["Server"]:
        with self._background():
            thread = threading.Thread(target=self._http.run, args=([self._socket],), name="http", daemon=True)
            thread.start()
            try:
                yield self
            finally:
                self.stop()
                thread.join()

    @contextmanager
    def _background(self) -> Iterator[None]:
        store = self.store
        with ExitStack() as stack:
            stack.callback(store.close)
            stack.callback(self._coordinator.close)
            if self._metrics_files:
                stack.callback(self._metrics_files.catch_up)
            background = Background()
            self._start_work(background, stack)
            stack.enter_context(background)
            if store.is_postgres:
                background.repeat("signals", lambda: store.relay_signals(background.stop), 0)
            background.repeat("dependencies", store.watch, WATCH_SECONDS)
            background.repeat(
                "clock", lambda: timeouts.apply_clock(store, self._settings.shard_bytes), CLOCK_SECONDS
            )
            if self.is_first:
                background.repeat("placement", lambda: placement.rescue(store), WATCH_SECONDS)
                background.repeat("sweep", lambda: sweeping.sweep(store), store.sweep_after / 4)
            if self._coordinator.siblings.count > 1:
                background.repeat("backlog", self._coordinator.note_backlog, BACKLOG_SECONDS)
            background.repeat("last seen", self._coordinator.authenticator.save_last_seen, LAST_SEEN_SECONDS)
            if self._metrics_files:
                background.repeat("metrics files", self._metrics_files.catch_up, METRICS_FILES_SECONDS)
            yield

    # Each of the next two imports its own: with a broker, the coordinator loads none of the kernels.
    def _wake_workers(self) -> Start:
        from fedmill.broker import Announcer

        assert self._settings.broker_url
        announcer = Announcer(self.store, self._settings.broker_url.get_secret_value())

        def start(background: Background, _: ExitStack) -> None:
            alarm = self.store.signals.alarm(topics.JOBS)
            background.repeat("announcer", announcer.announce, LOOK_FOR_JOBS_SECONDS, alarm)
            background.repeat("broker", announcer.watch, WATCH_SECONDS)

        return start

    def _built_in_worker(self, device: str) -> Start:
        if not self.is_first:
            return lambda *_: None
        from fedmill.worker.runner import Identity, Runner, find_device, sign_off, start_heartbeat

        store, identity = self.store, Identity.of_this_process(*find_device(device))
        runner = Runner(store, identity, self._settings.lease_seconds, self._settings.shard_bytes)

        def work(stop: threading.Event) -> None:
            nonlocal runner
            try:
                runner.drain(lambda: stop.is_set() or self.needs_restart)
            except DeviceLost:
                if self._may_restart:
                    self.needs_restart = True
                    self.stop()
                else:  # The process is that of somebody's own program.
                    runner = replace(runner, identity=replace(identity, device="cpu"))

        def start(background: Background, stack: ExitStack) -> None:
            stack.callback(sign_off, store, identity)
            start_heartbeat(store, identity, background)
            alarm = store.signals.alarm(topics.JOBS)
            background.repeat("worker", lambda: work(background.stop), LOOK_FOR_JOBS_SECONDS, alarm)

        return start


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=4096)
    except OSError as error:
        raise Invalid(f"cannot listen on {host} port {port}: {error.strerror}") from None


def _kept_token(path: Path | None) -> str:
    """The admin token in this file, which is made on first use and is readable by its owner alone."""
    assert path is not None
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):
        if not path.exists() or not path.read_text().strip():
            with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
                print(tokens.new_secret(tokens.Role.ADMIN), file=file, flush=True)
                os.fsync(file.fileno())
        return path.read_text().strip()

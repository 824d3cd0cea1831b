"""The Celery app, as both ends see it. A message says only "there may be work": the jobs are in the database."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import parse_qsl, quote, urlencode

from celery import Celery
from kombu.exceptions import OperationalError
from redis import RedisError

from fedmill.federation import queue
from fedmill.storage.outages import Dependency
from fedmill.storage.store import Store
from fedmill_client.errors import Invalid, Unavailable

TASK = "fedmill.work"
ANY_QUEUE, CUDA_QUEUE = "fedmill", "fedmill.cuda"
_KEEPALIVE = {"TCP_KEEPIDLE": 10, "TCP_KEEPINTVL": 3, "TCP_KEEPCNT": 3}


def _verified(url: str) -> str:
    """Left to itself, Celery takes any certificate, and reads a misspelt ``ssl_cert_reqs`` as none."""
    if not url.startswith(("redis://", "rediss://")):
        raise Invalid("FEDMILL_BROKER_URL must be redis://… or rediss://…")
    if url.startswith("redis://"):
        return url
    address, _, query = url.partition("?")
    options = dict(parse_qsl(query))
    wanted = options.get("ssl_cert_reqs", "required").lower().removeprefix("cert_")
    if wanted not in ("required", "optional", "none"):
        raise Invalid("ssl_cert_reqs in FEDMILL_BROKER_URL must be required, optional or none")
    options = {"ssl_check_hostname": str(wanted != "none"), **options, "ssl_cert_reqs": wanted}
    return f"{address}?{urlencode(options, quote_via=quote)}"


def _check_form(app: Celery) -> None:
    """Celery reads the URL only at its first use. Its errors are not repeated, since they may hold the password."""
    try:
        with app.connection_for_write() as connection:  # This does not connect.
            int(connection.virtual_host.removeprefix("/") or 0)
    except (TypeError, ValueError):
        raise Invalid(
            "FEDMILL_BROKER_URL must have the form redis://:PASSWORD@host:port/NUMBER, with any special "
            "character of the password percent-encoded, and only parameters that Celery knows"
        ) from None


def celery_app(url: str) -> Celery:
    app = Celery("fedmill", broker=_verified(url), set_as_current=False)
    app.conf.update(
        task_default_queue=ANY_QUEUE,
        task_ignore_result=True,
        accept_content=["json"],
        broker_connection_max_retries=None,
        broker_transport_options={
            # Acknowledge in memory. One that fails on a dead Redis keeps the worker's one place taken for good.
            "ack_emulation": False,
            # A waiting worker sends nothing, so it would never notice that Redis's host has vanished.
            "socket_keepalive": True,
            "socket_keepalive_options": {
                getattr(socket, name): value for name, value in _KEEPALIVE.items() if hasattr(socket, name)
            },
        },
        worker_enable_remote_control=False,
        worker_hijack_root_logger=False,
        worker_redirect_stdouts=False,
        # Acknowledging late and prefetching one keeps a busy worker from taking an idle one's wake-up.
        task_acks_late=True,
        worker_prefetch_multiplier=1,
        worker_cancel_long_running_tasks_on_connection_loss=False,
        # A fork would hang in torch's thread pool, and cannot use CUDA.
        worker_pool_start_method="spawn",
        worker_proc_alive_timeout=120,
        worker_lost_wait=0.1,
    )
    _check_form(app)
    return app


class Publisher:
    """The coordinator's end, which gives up within a second."""

    def __init__(self, url: str) -> None:
        self._app = celery_app(url)
        # Without these, publishing to a hung Redis blocks for half a minute.
        self._app.conf.broker_transport_options = {
            "socket_timeout": 1,
            "socket_connect_timeout": 1,
            "max_retries": 0,
        }

    def wake(self, device: str) -> None:
        with _translated():
            self._app.send_task(TASK, queue=CUDA_QUEUE if device == "cuda" else ANY_QUEUE, retry=False)

    def ping(self) -> None:
        with _translated(), self._app.connection_for_write() as connection:
            connection.default_channel.client.ping()


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except (OperationalError, RedisError, OSError) as error:
        raise Unavailable("the broker cannot be reached") from error


class Announcer:
    """Wakes workers for the jobs that nobody holds, and notes when the broker is down."""

    def __init__(self, store: Store, url: str) -> None:
        self._store, self._publisher = store, Publisher(url)

    def announce(self) -> None:
        with self._store.read() as tx:
            if not queue.any_unannounced(tx):
                return
        with self._store.write() as tx:
            wanted = queue.announce(tx)
        with self._noting():
            for device, count in wanted.items():
                for _ in range(count):
                    self._publisher.wake(device)
                    self._store.outages.clear(Dependency.BROKER)

    def watch(self) -> None:
        with self._noting():
            self._publisher.ping()
            self._store.outages.clear(Dependency.BROKER)

    @contextmanager
    def _noting(self) -> Iterator[None]:
        try:
            yield
        except Unavailable as error:
            self._store.outages.note(Dependency.BROKER, error)

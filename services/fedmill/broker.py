"""The Celery app, as both ends see it. A message says only "there may be work": the jobs are in the database."""

import socket

from celery import Celery
from kombu.exceptions import OperationalError
from redis import RedisError

from fedmill.federation import queue
from fedmill.storage.store import Store
from fedmill_client.errors import Invalid, Unavailable

TASK = "fedmill.work"
ANY_QUEUE, CUDA_QUEUE = "fedmill", "fedmill.cuda"
_KEEPALIVE = {"TCP_KEEPIDLE": 10, "TCP_KEEPINTVL": 3, "TCP_KEEPCNT": 3}


def celery_app(url: str) -> Celery:
    if not url.startswith(("redis://", "rediss://")):
        raise Invalid("FEDMILL_BROKER_URL must be redis://… or rediss://…")
    app = Celery("fedmill", broker=url, set_as_current=False)
    app.conf.update(
        task_default_queue=ANY_QUEUE,
        task_ignore_result=True,
        accept_content=["json"],
        broker_connection_max_retries=None,
        # A waiting worker sends nothing, so it would never notice that Redis's host has vanished.
        broker_transport_options={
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
    return app


class Announcer:
    """Wakes workers for the jobs that nobody holds."""

    def __init__(self, store: Store, url: str) -> None:
        self._store = store
        self._app = celery_app(url)
        # Without these, publishing to a hung Redis blocks for half a minute.
        self._app.conf.broker_transport_options = {
            "socket_timeout": 1,
            "socket_connect_timeout": 1,
            "max_retries": 0,
        }

    def announce(self) -> None:
        with self._store.read() as tx:
            if not queue.any_unannounced(tx):
                return
        with self._store.write() as tx:
            wanted = queue.announce(tx)
        try:
            for device, count in wanted.items():
                for _ in range(count):
                    self._app.send_task(
                        TASK, queue=CUDA_QUEUE if device == "cuda" else ANY_QUEUE, retry=False
                    )
        except (OperationalError, RedisError) as error:
            raise Unavailable(f"the broker is unavailable: {error}") from error

"""A worker's own ``/metrics``, for Prometheus."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

import billiard
from prometheus_client import ProcessCollector, start_http_server

from fedmill.federation.views import monitoring
from fedmill.logs import log
from fedmill.settings import Settings
from fedmill.worker.runner import own_name
from fedmill_client.errors import Invalid


@contextmanager
def serving(settings: Settings, host: str, port: int) -> Iterator[None]:
    """Answers whoever can reach this port, so it names no run and no site."""
    name = own_name()
    with closing(settings.open_store()) as store:
        registry = monitoring.registry(store, lambda tx: monitoring.of_worker(tx, name))
        ProcessCollector("fedmill_job", _job_process, registry=registry)
        try:
            server, _ = start_http_server(port, host, registry)
        except OSError as error:
            raise Invalid(f"cannot serve metrics on {host} port {port}: {error.strerror}") from None
        log.info("metrics.serving", host=host, port=server.server_port)
        with server:
            try:
                yield
            finally:
                server.shutdown()


def _job_process() -> int:
    """The id of the child that does the jobs and so uses the memory, or 0, which is no process."""
    return next((int(child.pid) for child in billiard.active_children()), 0)

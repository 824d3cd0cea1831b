"""A worker's own ``/metrics``, for Prometheus."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from prometheus_client import Metric, start_http_server

from fedmill.federation import monitoring
from fedmill.logs import log
from fedmill.settings import Settings
from fedmill.storage.store import Store
from fedmill.worker.runner import Identity
from fedmill_client.errors import Invalid


@dataclass(frozen=True)
class _Own:
    store: Store
    name: str

    def collect(self) -> Iterable[Metric]:
        return monitoring.read(self.store, lambda tx: monitoring.of_worker(tx, self.name))


@contextmanager
def serving(settings: Settings, device: str, host: str, port: int) -> Iterator[None]:
    """Answers on this port, to anyone who can reach it, until the block ends."""
    store = settings.open_store()
    registry = monitoring.process_registry()
    registry.register(_Own(store, Identity.of_this_process(device).name))
    try:
        server, _ = start_http_server(port, host, registry)
    except OSError as error:
        raise Invalid(f"cannot serve metrics on {host} port {port}: {error.strerror}") from None
    log.info("metrics.serving", host=host, port=server.server_port)
    try:
        yield
    finally:
        server.shutdown()
        server.server_close()
        store.close()

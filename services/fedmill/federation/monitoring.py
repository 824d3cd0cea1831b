"""Figures for Prometheus, read from the database's running totals."""

from collections.abc import Callable, Iterable, Iterator
from importlib.metadata import version

from prometheus_client import CollectorRegistry, Info, Metric, ProcessCollector
from prometheus_client.core import GaugeMetricFamily
from sqlalchemy import select

from fedmill.storage.store import Store, Transaction
from fedmill.storage.tables import Worker
from fedmill_client.errors import Transient


def process_registry() -> CollectorRegistry:
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    Info("fedmill_build", "The release.", registry=registry).info({"version": version("fedmill")})
    return registry


def read(store: Store, figures: Callable[[Transaction], Iterable[Metric]]) -> list[Metric]:
    try:
        with store.read() as tx:
            found, up = list(figures(tx)), 1
    except Transient:
        found, up = [], 0
    return [GaugeMetricFamily("fedmill_database_up", "Whether the database answered.", up), *found]


def of_worker(tx: Transaction, name: str) -> Iterator[Metric]:
    if worker := tx.scalar(select(Worker).where(Worker.name == name)):
        yield GaugeMetricFamily("fedmill_worker_jobs", "Jobs done.", worker.jobs_done)

"""A release's stored data, opened by some source: by the release itself to record it, and by today's to test."""

from contextlib import contextmanager
from types import SimpleNamespace

import httpx

from tests.releases.installation import Installation
from tests.releases.stored import archive, records
from tests.support.processes import wait_until

SWEEP_AFTER_SECONDS = 120
"""So the stored blobs are always old, and the sweep takes any that today's code no longer knows to be in use."""


@contextmanager
def upgraded(folder, source, directory, postgres=None):
    """``shown`` and ``swept`` are from before a worker starts, and ``scraped`` from before any run is carried on."""
    users = records.read(folder / "users.json")
    with Installation(
        source, directory, postgres, broker=True, sweep_after_seconds=SWEEP_AFTER_SECONDS
    ) as running:
        archive.unpack(folder, running)
        blobs = sorted(running.data_dir.glob("blobs/*/*"))
        orphan = _orphan_after(blobs[-1])
        if postgres:
            running.migrate()
        running.serve()
        wait_until(lambda: not orphan.exists(), 2 * SWEEP_AFTER_SECONDS, "the sweep to take an orphan")
        swept = [blob.name for blob in blobs if not blob.exists()]
        recorded = folder / "shown.json"
        requests = records.read(recorded) if recorded.exists() else records.requests(running, users)
        shown = {request: records.show(running, users, request) for request in requests}
        worker = running.add_worker()
        wait_until(lambda: any(one.jobs_done for one in running.admin.workers() if one.alive), 90, "a job")
        scraped = {
            "coordinator": running.http.get("/metrics").raise_for_status().text,
            "worker": httpx.get(worker.metrics_url, trust_env=False).raise_for_status().text,
        }
        yield SimpleNamespace(
            folder=folder, installation=running, users=users, shown=shown, swept=swept, scraped=scraped
        )


def _orphan_after(newest):
    """A blob that no row names. It is as young as any and sorts last, so once it is gone the sweep has seen all."""
    orphan = newest.with_name(f"{newest.name.partition('-')[0]}-{'f' * 32}")
    orphan.write_bytes(b"left by a crash")
    return orphan

"""One large round on Postgres, Redis and Celery, aggregated by one single-threaded worker and then by two.

Run ``python -m benchmarks.many_workers`` from the repository's root. It prints a Markdown table, and fails
if the two give different models.
"""

import argparse
import hashlib
import os
import statistics
import sys
import time
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from pydantic import SecretStr

from benchmarks.aggregation.inputs import write_round
from benchmarks.tables import heading, row
from fedmill.federation import lookup
from fedmill.federation.tasks import answers, assignment
from fedmill.federation.uploads.admission import Figures
from fedmill.federation.uploads.spool import Upload
from fedmill.settings import Settings
from fedmill.storage.store import Store
from fedmill_client.wire.header import read_header
from tests.support.postgres import Postgres
from tests.support.redis import Redis
from tests.support.stacks import Stack

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), 1)
QUIET_SECONDS = 1.5
"""Asking whether the round has ended takes time from the workers' cores."""


class Outcome(NamedTuple):
    seconds: float
    """The median, from the round's last update to its model's commit."""
    shards: int
    digests: list[str]


class Updates:
    """Files that answer tasks by a hard link into the blob store, which spares uploading gigabytes a round."""

    def __init__(self, stack: Stack, store: Store, files: list[Path], shard_bytes: int) -> None:
        self._stack, self._store, self._shard_bytes = stack, store, shard_bytes
        self.files = {file.name: file for file in files}
        self._checked = {}
        for site, file in self.files.items():
            data = file.read_bytes()
            header = read_header(lambda offset, length, data=data: data[offset : offset + length], len(data))
            self._checked[site] = hashlib.sha256(data).hexdigest(), header

    def answer(self, run) -> None:
        for examples, (site, file) in enumerate(self.files.items(), start=100):
            uid = self._stack.task(run, site).id
            with self._store.scratch_file() as link:
                link.hardlink_to(file)
                upload = Upload(self._store.keep(link), *self._checked[site])
            terms = answers.UpdateTerms(examples, False, False)
            with self._store.write() as tx:
                locked, task = lookup.get(tx, run.name, lock=True), assignment.find(tx, [uid])[uid]
                answers.accept_update(tx, locked, task, terms, upload, Figures({}, {}), self._shard_bytes)


def measure(stack: Stack, updates: Updates, model: Path, rule: str, rounds: int) -> Outcome:
    """The first round, in which the workers load their kernels, is not timed."""
    run = stack.new_run(model, rounds=rounds + 1, sites=list(updates.files), aggregator=rule)
    for number in range(1, rounds + 2):
        updates.answer(run)
        time.sleep(QUIET_SECONDS)
        stack.ended(run, number)
    timed = run.rounds()[1:]
    seconds = [record.queued_seconds + record.aggregating_seconds for record in timed]
    print(f"{rule}, {len(stack.workers)}:", *(f"{each:.3f}" for each in seconds), file=sys.stderr)
    return Outcome(statistics.median(seconds), timed[0].shards, [each.sha256 for each in run.models()])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sites", type=int, default=72, help="each with an update of 47 MB")
    parser.add_argument("--rules", nargs="+", default=["mean", "median"])
    parser.add_argument("--rounds", type=int, default=3, help="to time")
    options = parser.parse_args()
    outcomes = {rule: [] for rule in options.rules}
    with TemporaryDirectory() as name:
        directory = Path(name)
        inputs = write_round(directory / "inputs", sites=options.sites, distinct=options.sites)
        model = (inputs / "model").rename(inputs / "model.safetensors")
        files = sorted(inputs.glob("update-*"))
        size = sum(file.stat().st_size for file in files)
        gigabytes, shard_bytes = size / 1e9, size // 2
        with (
            Postgres(directory) as postgres,
            Redis(directory) as redis,
            Stack(directory, postgres, redis, workers=0, env=ONE_THREAD, shard_bytes=shard_bytes) as stack,
            closing(
                Settings.model_construct(
                    data_dir=stack.data_dir,
                    database_url=SecretStr(stack.database_url),
                ).open_store()
            ) as store,
        ):
            updates = Updates(stack, store, files, shard_bytes)
            os.sync()
            for count in (1, 2):
                worker = stack.add_worker("--device", "cpu", "--threads", 1)
                worker.wait_until(lambda count=count: len(stack.admin.workers()) == count, 90, "a worker")
                for rule in options.rules:
                    outcomes[rule].append(measure(stack, updates, model, rule, options.rounds))

    print(f"{options.sites} updates, {gigabytes:.2f} GB\n")
    heading("Rule", "One worker", "Its rate", "Two workers", "Shards", "Speed-up", "Models")
    for rule, (one, two) in outcomes.items():
        rate, ratio = f"{gigabytes / one.seconds:.1f} GB/s", f"{one.seconds / two.seconds:.2f}×"
        verdict = "equal" if one.digests == two.digests else "DIFFERENT"
        row(f"`{rule}`", f"{one.seconds:.2f} s", rate, f"{two.seconds:.2f} s", two.shards, ratio, verdict)
    if any(one.digests != two.digests for one, two in outcomes.values()):
        sys.exit("Missed: one worker and two gave different models")


if __name__ == "__main__":
    main()

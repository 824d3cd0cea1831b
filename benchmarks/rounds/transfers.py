"""The bytes that a coordinator and a site move in one second of one core's time, without TLS.

Run ``python -m benchmarks.rounds.transfers`` from the repository's root. It prints a Markdown table.
"""

import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from benchmarks.rounds.figures import SITES
from benchmarks.rounds.models import random_model
from benchmarks.tables import heading, row
from tests.support.stacks import Stack

ROUNDS = 5


def cpu_seconds(pid: int, work: Callable, *items: list) -> tuple[list, tuple[float, float]]:
    """Does the work for all sites at once. Returns its results, and the coordinator's and this process's time."""
    coordinator = psutil.Process(pid)
    theirs, ours = sum(coordinator.cpu_times()[:2]), time.process_time()
    with ThreadPoolExecutor(SITES) as pool:
        results = list(pool.map(work, *items))
    return results, (sum(coordinator.cpu_times()[:2]) - theirs, time.process_time() - ours)


def main() -> None:
    names = [f"site-{number}" for number in range(SITES)]
    costs = {"Download": [], "Upload": []}
    with TemporaryDirectory() as directory, Stack(Path(directory)) as stack:
        pid = stack.coordinator.pid
        for _ in range(ROUNDS):
            # One site never answers, so that no aggregation is counted.
            run = stack.new_run(random_model("resnet18"), sites=[*names, "absent"])
            tasks = [stack.task(run, name) for name in names]
            models, cost = cpu_seconds(pid, lambda task: task.weights(), tasks)
            costs["Download"].append(cost)
            _, cost = cpu_seconds(pid, lambda task, model: task.submit(model, examples=1), tasks, models)
            costs["Upload"].append(cost)
            run.cancel().delete()
    gigabytes = SITES * tasks[0].model_size / 1e9
    heading("Per core", "Coordinator", "Site")
    for direction, rounds in costs.items():
        row(
            direction,
            *(f"{gigabytes / statistics.median(side):.2f} GB/s" for side in zip(*rounds, strict=True)),
        )


if __name__ == "__main__":
    main()

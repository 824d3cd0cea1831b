"""Time to a target accuracy on the handwritten digits, when two sites of eight are ten times slower.

Run ``python -m benchmarks.slow_sites`` from the repository's root. It prints a Markdown table.
"""

import argparse
import itertools
import logging
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import torch
from torch import nn

from benchmarks.tables import heading, row
from benchmarks.torch_training import Examples, accuracy, network, split, train
from fedmill_client import Client, Run
from tests.support.stacks import Stack

SITES = [f"site-{number}" for number in range(8)]
SLOW, SLOWDOWN = SITES[:2], 10
WAYS = {
    "sync, waiting for all": {},
    "sync, first six": {"updates_per_round": 6},
    "async, every four": {"mode": "async", "updates_per_round": 4},
}
CONFIG = {"epochs": 5, "lr": 0.5}
TARGETS = (0.8, 0.9)


class Point(NamedTuple):
    seconds: float
    accuracy: float


def site(client: Client, run: str, net: nn.Module, examples: Examples, task_seconds: float) -> None:
    """Trains, and then sleeps for what is left of its time."""
    for task in client.tasks(run):
        task.load_into(net)
        done = time.monotonic() + task_seconds
        train(net, examples, **task.config)
        time.sleep(max(done - time.monotonic(), 0))
        task.submit(net, examples=len(examples))


def race(stack: Stack, seed: int, task_seconds: float, seconds: float) -> list[list[Point]]:
    """Runs all ways side by side, so that they meet the same machine, and scores their models afterwards."""
    training, held_out = split(SITES, seed)
    net = network(seed)
    spec = {"rounds": 1_000_000, "sites": SITES, "config": CONFIG}
    runs = [stack.new_run(net, start=False, **spec, **way) for way in WAYS.values()]
    loops = []
    with ThreadPoolExecutor(len(runs) * len(SITES)) as pool:
        try:
            for run, name in itertools.product(runs, SITES):
                pace = task_seconds * (SLOWDOWN if name in SLOW else 1)
                loops.append(
                    pool.submit(site, stack.site(name), run.name, deepcopy(net), training[name], pace)
                )
            for run in runs:
                run.start()
            time.sleep(seconds)
        finally:
            for run in runs:
                run.cancel()
    for loop in loops:
        loop.result()
    return [score(run, net, Examples.pooled(list(held_out.values()))) for run in runs]


def score(run: Run, net: nn.Module, examples: Examples) -> list[Point]:
    records, curve = run.rounds(), []
    for record in records:
        if record.model:
            run.model(record.model).load_into(net)
            seconds = (record.ended_at - records[0].opened_at).total_seconds()
            curve.append(Point(seconds, accuracy(net, examples)))
    return curve


def time_to(target: float, curve: list[Point]) -> str:
    return next((f"{point.seconds:.1f}" for point in curve if point.accuracy >= target), "–")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--task-seconds", type=float, default=0.4, help="that a fast site takes to train")
    parser.add_argument("--seconds", type=float, default=30, help="that each run lasts")
    options = parser.parse_args()
    torch.set_num_threads(1)
    logging.getLogger("fedmill_client").setLevel(logging.ERROR)  # Late updates are expected.
    with TemporaryDirectory() as directory, Stack(Path(directory)) as stack:
        stack.play(stack.new_run(), {"a": [1, 1], "b": [1, 1]})  # The worker loads its kernels.
        races = [race(stack, seed, options.task_seconds, options.seconds) for seed in options.seeds]

    heading("Way", *(f"Seconds to {target:.0%}" for target in TARGETS), "Accuracy at the end", "Models")
    for name, *own in zip(WAYS, *races, strict=True):
        times = [", ".join(time_to(target, curve) for curve in own) for target in TARGETS]
        last = ", ".join(f"{curve[-1].accuracy:.1%}" for curve in own)
        row(name, *times, last, f"{statistics.mean(map(len, own)):.0f}")


if __name__ == "__main__":
    main()

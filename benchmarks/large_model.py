"""One round of a large model on Postgres and Celery, and each process's peak memory beyond its imports.

``python -m benchmarks.large_model [--gigabytes 5]`` needs Linux, and seven times the model's size on disk.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from fedmill_client import Client

TENSOR_VALUES = 1 << 26
SITES = {"a": 1.0, "b": 3.0}
"""What each adds to every value."""


def megabytes(pid: int | str, field: str) -> float:
    """``VmRSS`` is the resident memory now and ``VmHWM`` its peak, as the kernel counts them, mapped files included."""
    return int(re.findall(rf"{field}:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())[0]) * 1024 / 1e6


class Growth:
    """The most that some processes have risen above their lowest resident size.

    A kernel may take back idle pages of libraries, after which one peak for the whole round would hide as much growth.
    """

    def __init__(self, pids: list[int]) -> None:
        self._pids = pids
        self.start = self._lowest = self._reset_peak()
        self.most = 0.0

    def look(self) -> None:
        self.most = max(self.most, self._total("VmHWM") - self._lowest)
        self._lowest = min(self._lowest, self._reset_peak())

    def _reset_peak(self) -> float:
        for pid in self._pids:
            Path(f"/proc/{pid}/clear_refs").write_text("5")
        return self._total("VmRSS")

    def _total(self, field: str) -> float:
        return sum(megabytes(pid, field) for pid in self._pids)


def site(run: str, step: float) -> None:
    with Client() as client:
        task = client.next_task(run, wait=60)
        idle = megabytes("self", "VmRSS")
        weights = task.weights()
        for values in weights.values():
            values += step
        assert task.submit(weights, examples=1).accepted
        print(json.dumps([idle, megabytes("self", "VmHWM") - idle - task.model_size / 1e6]))


def play(stack: Any, model: dict[str, np.ndarray], directory: Path) -> dict[str, list[float]]:
    """Plays the round and checks its model. Returns each site's memory after imports, and beyond them."""
    run, rows = stack.new_run(model), {}
    for name, step in SITES.items():
        env = {"FEDMILL_URL": stack.url, "FEDMILL_TOKEN": stack.token(name)}
        with tempfile.TemporaryDirectory(dir=directory) as cache:
            argv = [sys.executable, __file__, "--site", run.name, str(step)]
            output = subprocess.check_output(argv, env=env | {"FEDMILL_CACHE_DIR": cache})
        rows[f"site {name}, less its weights"] = json.loads(output)
    mean = np.float32(np.mean(list(SITES.values())))
    for name, values in run.wait().model().weights().items():
        assert np.array_equal(values, model[name] + mean), f"{name} is not the mean"
    return rows


def measure(directory: Path, size: int) -> None:
    from tests.support.postgres import Postgres
    from tests.support.redis import Redis
    from tests.support.stacks import Stack

    pattern = np.arange(min(TENSOR_VALUES, size // 4), dtype=np.float32) % 4093
    starts = range(0, size // 4, TENSOR_VALUES)
    model = {f"layer{index}": pattern[: size // 4 - start] for index, start in enumerate(starts)}
    with (
        Postgres(directory) as postgres,
        Redis(directory) as redis,
        Stack(directory, postgres, redis) as stack,
    ):
        # A first, tiny round, so that whatever is imported on first use is counted among the imports.
        stack.play(stack.new_run(), {"a": [1, 2], "b": [3, 4]})
        worker = psutil.Process(stack.workers[0].pid)
        servers = {
            "coordinator": Growth([stack.coordinator.pid]),
            "worker": Growth([one.pid for one in (worker, *worker.children())]),
        }

        started = time.monotonic()
        with ThreadPoolExecutor(1) as pool:
            playing = pool.submit(play, stack, model, directory)
            while not playing.done():
                wait([playing], timeout=0.5)
                for growth in servers.values():
                    growth.look()
        rows = playing.result() | {name: [growth.start, growth.most] for name, growth in servers.items()}
        seconds = time.monotonic() - started

    print(f"A model of {size / 1e9:.2f} GB, {len(SITES)} sites: the mean is right; {seconds:.0f} s in all.\n")
    print("| Process | After imports, MB | Peak beyond that, MB |\n|---|--:|--:|")
    for name, (before, beyond) in rows.items():
        print(f"| {name} | {before:.0f} | {beyond:.0f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=5)
    parser.add_argument("--site", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.site:
        site(options.site[0], float(options.site[1]))
        return
    with tempfile.TemporaryDirectory(prefix="fedmill-large-") as directory:
        measure(Path(directory), int(options.gigabytes * 1e9))


if __name__ == "__main__":
    main()

"""Time and peak memory of one contestant, in a process of its own. Needs Linux, and only the standard library."""

import json
import statistics
import time
from collections.abc import Callable
from pathlib import Path

READY = "ready"


def updates_in(directory: Path) -> list[tuple[Path, int]]:
    """Each update with its count of examples."""
    return [(path, 100 + index) for index, path in enumerate(sorted(directory.glob("update-*")))]


def megabytes(field: str) -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{field}:")) * 1024 / 1e6


def report(work: Callable[[], object], repeats: int, baseline: float, reset=lambda: None) -> object:
    """Prints the median time and the peak resident memory over ``baseline``; returns the last result.

    Between repeats it prints a line and waits for one, so that contestants can take turns.
    """
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    seconds = []
    for _ in range(repeats):
        result = None
        reset()
        print(READY, flush=True)
        input()
        start = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - start)
    print(json.dumps({"seconds": statistics.median(seconds), "megabytes": megabytes("VmHWM") - baseline}))
    return result

"""One secure round of 100 sites over HTTP, of which 20 drop out after sharing: the costliest moment to do so."""

import time
from pathlib import Path

import numpy as np

from benchmarks.tables import heading, row
from tests.support.phases import enter, send
from tests.support.stacks import Stack

VALUES = 100_000


def measure(directory: Path, toy: bool) -> list[str]:
    count, dropouts, size = (5, 1, 10) if toy else (100, 20, VALUES)
    random = np.random.default_rng(0)
    values = {f"site-{number:03}": random.standard_normal(size, np.float32) for number in range(count)}
    examples = {name: int(random.integers(10, 1000)) for name in values}
    with Stack(directory) as stack:
        keys = {
            "sites": list(values),
            "min_updates": count - dropouts,
            "grace": 3600,
            "secure": {"wait": 3600},
        }
        run = stack.new_run({"w": np.zeros(size, np.float32)}, **keys)
        sites, started = enter(stack, run, values, examples), time.monotonic()
        stay = sites[dropouts:]
        send(sites, "offer", "share")
        send(stay, "upload")
        stack.pass_time(run, 3600)
        stay[0].fetch("uploads")
        send(stay[: run.round(1).secure["threshold"]], "confirm", "reveal")
        record, seconds = stack.ended(run, 1), time.monotonic() - started
        assert (record.state, record.accepted) == ("completed", len(stay)), record.reason
        result = run.model().weights()["w"]
    names = list(values)[dropouts:]
    exact = np.average(
        [values[name].astype(np.float64) for name in names], 0, [examples[name] for name in names]
    )
    error, bound = np.abs(result - exact), record.measurements["rounding_bound"]
    heading(
        "Sites", "Drop-outs", "Values", "All phases, sites in turn", "Unmasking", "Largest error", "Bound"
    )
    times = f"{seconds:.1f} s", f"{record.aggregating_seconds:.2f} s"
    row(count, dropouts, f"{size:,}", *times, f"{error.max():.1e}", f"{bound:.1e}")
    return ["the crowd's mean is beyond its bound"] * bool((error > bound + np.spacing(np.abs(result))).any())

"""The coordinator's and the worker's peak memory in a secure round of three sites, for two sizes of model."""

from pathlib import Path

import numpy as np
import psutil

from benchmarks.large_model import megabytes
from benchmarks.tables import heading, row
from tests.support.postgres import Postgres
from tests.support.redis import Redis
from tests.support.stacks import Stack

SIZES = (100e6, 800e6)
MOST_GROWTH_MEGABYTES = 50


def measure(directory: Path, toy: bool) -> list[str]:
    peaks = []
    heading("Model", "Coordinator's peak", "Worker's peak")
    with (
        Postgres(directory) as postgres,
        Redis(directory) as redis,
        Stack(directory, postgres, redis) as stack,
    ):
        worker = psutil.Process(stack.workers[0].pid)
        for size in (1e6, 2e6) if toy else SIZES:
            model = {"w": np.zeros(int(size) // 4, np.float32)}
            run = stack.new_run(model, sites=list("abc"), secure={"wait": 3600})
            receipts = [
                stack.site(site, state_dir=directory / site)
                .next_task(run.name, wait=60)
                .submit({"w": model["w"] + step}, examples=1)
                for step, site in enumerate("abc", start=1)
            ]
            assert all(receipt.accepted for receipt in receipts)
            assert np.allclose(run.wait().model().weights()["w"], 2)
            processes = [stack.coordinator], [worker, *worker.children()]
            peaks.append([sum(megabytes(one.pid, "VmHWM") for one in family) for family in processes])
            row(f"{size / 1e6:.0f} MB", *(f"{peak:.0f} MB" for peak in peaks[-1]))
    growth = dict(zip(("coordinator", "worker"), np.subtract(peaks[1], peaks[0]), strict=True))
    return [
        f"the {name} grew by {more:.0f} MB" for name, more in growth.items() if more > MOST_GROWTH_MEGABYTES
    ]

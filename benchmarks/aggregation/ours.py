"""fedmill's side: from the updates' files to the next model's file and its SHA-256.

Usage: ours.py DIRECTORY METHOD-JSON|read REPEATS DEVICE OUT
"""

import json
import mmap
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from stopwatch import megabytes, report, updates_in

from fedmill.aggregation import Update, aggregate
from fedmill_client.wire.tensors import TensorFile


def read_once(path: Path) -> int:
    """The limit for any rule: every byte goes through a processor once."""
    with path.open("rb") as file:
        data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    return int(np.bitwise_or.reduce(np.frombuffer(data, np.uint64, len(data) // 8)))


def load_kernels(method: dict, device: str, count: int) -> None:
    """A round of a tiny model, so that imports and compilation are not measured."""
    with TemporaryDirectory() as directory:
        paths = [Path(directory, str(index)) for index in range(count + 1)]
        for index, path in enumerate(paths):
            values = np.random.default_rng(index).random(4, np.float32)
            TensorFile({"weight": values, "running_var": values}).save(path)
        aggregate(paths[0], paths[1:], Path(directory, "out"), {**method, "buffers": "*_var"}, device=device)


def main(directory: Path, what: str, repeats: int, device: str, out: Path) -> None:
    files = updates_in(directory)
    if what == "read":
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            report(
                lambda: list(pool.map(read_once, [path for path, _ in files])), repeats, megabytes("VmRSS")
            )
        return
    method = json.loads(what)
    load_kernels(method, device, 31)
    updates = [Update(path.name, path, examples) for path, examples in files]
    report(
        lambda: aggregate(directory / "model", updates, out, method, device=device),
        repeats,
        megabytes("VmRSS"),
        reset=lambda: out.unlink(missing_ok=True),
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]), sys.argv[4], Path(sys.argv[5]))

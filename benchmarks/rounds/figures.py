"""What is measured of every system. The peers' environments import this too, so it needs no packages."""

import json
import os
import time
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

SITES = 8


class Figures(NamedTuple):
    seconds: list[float]
    """Of each timed round, from one new model to the next."""
    megabytes: float
    """The server's peak resident memory."""


def peak_megabytes(pid: int) -> float:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM:")) * 1024 / 1e6


def stamp(updates: int) -> None:
    """A peer's server calls this whenever it has a new model, with the number of updates that went into it."""
    with Path(os.environ["STAMPS"]).open("a") as file:
        print(json.dumps([time.monotonic(), peak_megabytes(os.getpid()), updates]), file=file)


def stamped(file: Path) -> Figures:
    """The figures of the rounds after the first stamp."""
    instants, peaks, updates = zip(*map(json.loads, file.read_text().splitlines()), strict=True)
    if set(updates[1:]) != {SITES}:
        raise RuntimeError(f"every round should have {SITES} updates, but they had {updates[1:]}")
    return Figures([end - start for start, end in pairwise(instants)], max(peaks))

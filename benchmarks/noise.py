"""What cryptographic noise costs a private round of ResNet-18, beside release 0.1.0's Philox noise.

Usage: python -m benchmarks.noise [--sites 8] [--repeats 7]. Fails if the round takes more than twice as long.
"""

import argparse
import secrets
import statistics
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np

from benchmarks.aggregation.inputs import write_round
from benchmarks.tables import heading, row
from fedmill.aggregation import aggregate
from fedmill_client.privacy import noise

METHOD = {"privacy": {"noise_multiplier": 1, "clip_norm": 1}, "frozen": ["*running_mean", "*running_var"]}
TARGET = 2


def philox(count: int, deviation: float) -> np.ndarray:
    return np.random.Generator(np.random.Philox(key=secrets.randbits(128))).normal(0, deviation, count)


def seconds_of(folder: Path, generator) -> float:
    (out := folder / "next").unlink(missing_ok=True)
    with patch.object(noise, "gaussian", generator):
        start = time.perf_counter()
        aggregate(folder / "model", sorted(folder.glob("update-*")), out, METHOD, device="cpu")
        return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sites", type=int, default=8)
    parser.add_argument("--repeats", type=int, default=7)
    options = parser.parse_args()
    generators = {"Philox": philox, "AES-256-CTR": noise.gaussian}
    with TemporaryDirectory() as directory:
        folder = write_round(Path(directory, "round"), sites=options.sites, distinct=options.sites)
        # In turns, so that a drift in the machine's speed meets both. The first turn only loads the kernels.
        _, *turns = (
            [seconds_of(folder, one) for one in generators.values()] for _ in range(options.repeats + 1)
        )
    before, now = map(statistics.median, zip(*turns, strict=True))
    heading("Noise", "A private round", "Ratio")
    for name, seconds in zip(generators, (before, now), strict=True):
        row(name, f"{seconds:.3f} s", f"{seconds / before:.2f}")
    if now > TARGET * before:
        sys.exit(f"missed: at most {TARGET} times the time with Philox")


if __name__ == "__main__":
    main()

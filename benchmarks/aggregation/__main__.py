"""Aggregation of 32 ResNet-18 updates. Run from the repository's root; it prints Markdown tables.

python -m benchmarks.aggregation peers   beside NVFlare and Flower; fails if a target is missed
python -m benchmarks.aggregation rules   every rule, and what filters, optimizers and measurements add
python -m benchmarks.aggregation scale   ten times the sites and ten times the model; fails over 300 MB
python -m benchmarks.aggregation gpu     the CUDA kernels beside the CPU's
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from benchmarks.aggregation.inputs import write_round
from benchmarks.peers import python_of
from benchmarks.tables import heading, row
from fedmill.aggregation.devices import describe_device, resolve_device
from fedmill_client.errors import Invalid
from fedmill_client.wire.tensors import load

HERE = Path(__file__).parent
COMPARED = "0.fc.weight"
RULES = {
    "mean": {},
    "sum": {"aggregator": "sum"},
    "median": {"aggregator": "median"},
    "trimmed_mean": {"aggregator": "trimmed_mean"},
    "krum": {"aggregator": {"type": "krum", "byzantine": 4}},
    "bulyan": {"aggregator": {"type": "bulyan", "byzantine": 4}},
    "geometric_median": {"aggregator": "geometric_median"},
}
COMPOSITIONS = {
    "mean + adam": {"optimizer": {"type": "adam", "lr": 0.01}},
    "clip + mean": {"filters": {"type": "clip", "norm": 1}},
    "clip + median": {"filters": {"type": "clip", "norm": 1}, "aggregator": "median"},
    "mean + three measurements": {"measurements": ["update_norm", "cosine", "aggregate_norm"]},
}
CONTESTS = [
    # rule, peer, what theirs.py runs, its repeats, the label, and the speed-up to reach
    ("mean", "nvflare", "bytes", 5, "NVFlare, from bytes in memory", 2.5),
    ("mean", "nvflare", "mapped", 9, "NVFlare, from mapped files", None),
    ("median", "flower", "median", 1, "Flower", 20),
    ("trimmed_mean", "flower", "trimmed_mean", 1, "Flower", 20),
    # Missed, at 50×. Krum's time goes in equal parts to copying rows into a tile and to the Gram matrix.
    ("krum", "flower", "krum", 1, "Flower", 60),
]


class Cost(NamedTuple):
    seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.3f} s, {self.megabytes:,.0f} MB"


def measure(python: object, script: str, *arguments: object) -> Cost:
    environment = {**os.environ, "FLWR_TELEMETRY_ENABLED": "0"}
    command = [str(part) for part in (python, HERE / script, *arguments)]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, env=environment).stdout
    return Cost(**json.loads(output.splitlines()[-1]))


def ours(inputs: Path, method: dict | None, repeats: int = 5, device: str = "cpu") -> Cost:
    """With no method, the cost of reading the files once."""
    what = "read" if method is None else json.dumps(method)
    return measure(sys.executable, "ours.py", inputs, what, repeats, device, inputs / "result")


def peers(directory: Path) -> list[str]:
    inputs, misses = write_round(directory / "round", sites=32, distinct=32), []
    os.sync()
    read = ours(inputs, None, 9).seconds
    print(f"Reading the files once: {read:.3f} s\n")
    heading("Rule", "fedmill", "× the read", "Peer", "", "Speed-up", "Target")
    for rule, peer, what, repeats, label, target in CONTESTS:
        cost = ours(inputs, RULES[rule], 9)
        theirs = measure(python_of(peer), "theirs.py", inputs, what, repeats, inputs / "theirs.npy")
        np.testing.assert_allclose(
            load(inputs / "result")[COMPARED], np.load(inputs / "theirs.npy"), atol=1e-6
        )
        ratio = theirs.seconds / cost.seconds
        row(
            f"`{rule}`",
            cost,
            f"{cost.seconds / read:.1f}",
            label,
            theirs,
            f"{ratio:.1f}×",
            f"{target}×" if target else "",
        )
        if target and ratio < target:
            misses.append(f"{rule} is {ratio:.2f} times as fast as {label}, not {target}")
    return misses


def rules(directory: Path) -> list[str]:
    inputs = write_round(directory / "round", sites=32, distinct=32)
    os.sync()
    read = ours(inputs, None).seconds
    print(f"Reading the files once: {read:.3f} s\n")
    heading("Method", "fedmill", "× the read")
    for name, method in (RULES | COMPOSITIONS).items():
        cost = ours(inputs, method)
        row(name, cost, f"{cost.seconds / read:.1f}")
    return []


def scale(directory: Path) -> list[str]:
    rounds = {
        "32 updates": write_round(directory / "plain", sites=32, distinct=32),
        "320 updates": write_round(directory / "sites", sites=320, distinct=32),
        "32 updates of 470 MB": write_round(directory / "model", sites=32, distinct=4, copies=10),
    }
    os.sync()
    misses = []
    heading("Rule", *rounds)
    for rule, method in RULES.items():
        costs = [ours(inputs, method, 3 if rule == "mean" else 1) for inputs in rounds.values()]
        row(f"`{rule}`", *costs)
        limit = 200 if rule == "mean" else 300
        misses += [f"{rule} took {cost}; the limit is {limit} MB" for cost in costs if cost.megabytes > limit]
    return misses


def gpu(directory: Path, device: str) -> list[str]:
    device = resolve_device(device)
    inputs = write_round(directory / "round", sites=32, distinct=32)
    heading("Method", "cpu", describe_device(device), "Speed-up")
    for name, method in (RULES | COMPOSITIONS).items():
        processor = ours(inputs, method)
        expected = load(inputs / "result")[COMPARED].copy()
        accelerated = ours(inputs, method, device=device)
        np.testing.assert_allclose(load(inputs / "result")[COMPARED], expected, atol=1e-5)
        row(name, processor, accelerated, f"{processor.seconds / accelerated.seconds:.1f}×")
    return []


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("part", choices=["peers", "rules", "scale", "gpu"], nargs="?", default="peers")
    parser.add_argument("--device", default="cuda", help="for gpu")
    arguments = parser.parse_args()
    parts = {"peers": peers, "rules": rules, "scale": scale, "gpu": lambda path: gpu(path, arguments.device)}
    try:
        with TemporaryDirectory() as directory:
            misses = parts[arguments.part](Path(directory))
    except Invalid as error:
        sys.exit(error.detail)
    if misses:
        sys.exit("Missed: " + "; ".join(misses))


if __name__ == "__main__":
    main()

"""Aggregation of 32 ResNet-18 updates. Run from the repository's root; it prints Markdown tables.

python -m benchmarks.aggregation peers    beside the first release, NVFlare and Flower; fails if a target is missed
python -m benchmarks.aggregation release  the same without the peers
python -m benchmarks.aggregation rules    every rule, and what filters, optimizers and measurements add
python -m benchmarks.aggregation scale    ten times the sites and ten times the model; fails over 300 MB
python -m benchmarks.aggregation requests what the order statistics and Krum ask of an object store
python -m benchmarks.aggregation gpu      the CUDA kernels beside the CPU's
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
from benchmarks.aggregation.stopwatch import READY
from benchmarks.peers import python_of
from benchmarks.stacks import source_of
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
CONTESTS = {
    # The speed-up over the release to reach, and each peer with what theirs.py runs and its repeats.
    "mean": (
        1.4,
        {"NVFlare, bytes in memory": ("nvflare", "bytes", 7), "NVFlare, mapped": ("nvflare", "mapped", 7)},
    ),
    "median": (1.6, {"Flower": ("flower", "median", 1)}),
    "trimmed_mean": (1.6, {"Flower": ("flower", "trimmed_mean", 1)}),
    "krum": (1.5, {"Flower": ("flower", "krum", 1)}),
}
REPEATS = 25
MOST_MEGABYTES = 300


class Cost(NamedTuple):
    seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.3f} s, {self.megabytes:,.0f} MB"


def contestant(python: object, script: str, *arguments: object, env: dict | None = None) -> subprocess.Popen:
    environment = {**os.environ, "FLWR_TELEMETRY_ENABLED": "0", **(env or {})}
    command = [str(part) for part in (python, HERE / script, *arguments)]
    return subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment
    )


def by_turns(*contestants: subprocess.Popen) -> list[Cost]:
    """A machine's speed drifts within seconds, so each does one repeat while the others wait."""
    costs = {}

    def await_turn(one: subprocess.Popen) -> None:
        while (line := one.stdout.readline()).strip() != READY:
            if line.startswith('{"seconds"') and not one.wait():
                costs[one] = Cost(**json.loads(line))
                return
            if not line:
                raise subprocess.CalledProcessError(one.wait(), one.args)

    for one in contestants:
        await_turn(one)
    while waiting := [one for one in contestants if one not in costs]:
        for one in waiting:
            print(file=one.stdin, flush=True)
            await_turn(one)
    return [costs[one] for one in contestants]


def ours(inputs: Path, method: dict | None, repeats: int = 5, device: str = "cpu") -> Cost:
    """With no method, the cost of reading the files once."""
    what = "read" if method is None else json.dumps(method)
    return by_turns(contestant(sys.executable, "ours.py", inputs, what, repeats, device, inputs / "result"))[
        0
    ]


def peers(directory: Path, with_peers: bool = True) -> list[str]:
    inputs, misses = write_round(directory / "round", sites=32, distinct=32), []
    os.sync()
    print(f"Reading the files once: {ours(inputs, None, 9).seconds:.3f} s\n")
    heading("Rule", "System", "Cost", "× fedmill's time")
    release, imports = source_of(released=True), directory / "imports"
    for rule, (target, rivals) in CONTESTS.items():
        rivals, own = rivals if with_peers else {}, (inputs, json.dumps(RULES[rule]), REPEATS, "cpu")
        costs = by_turns(
            contestant(sys.executable, "ours.py", *own, inputs / "result"),
            contestant(
                sys.executable, "ours.py", *own, inputs / "released", env=release.environment(imports)
            ),
            *(
                contestant(python_of(peer), "theirs.py", inputs, what, repeats, inputs / f"{what}.npy")
                for peer, what, repeats in rivals.values()
            ),
        )
        release.check(imports)
        result = load(inputs / "result")
        np.testing.assert_equal(result, load(inputs / "released"))
        for _, what, _ in rivals.values():
            np.testing.assert_allclose(result[COMPARED], np.load(inputs / f"{what}.npy"), atol=1e-6)
        for name, cost in zip(("fedmill", "The release", *rivals), costs, strict=True):
            row(f"`{rule}`", name, cost, f"{cost.seconds / costs[0].seconds:.2f}")
        if (ratio := costs[1].seconds / costs[0].seconds) < target:
            misses.append(f"{rule} is {ratio:.2f} times as fast as the release, not {target}")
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
        misses += [
            f"{rule} took {cost}, over {MOST_MEGABYTES} MB"
            for cost in costs
            if cost.megabytes > MOST_MEGABYTES
        ]
    return misses


def requests(directory: Path) -> list[str]:
    heading("Rule", "Sites", "Requests of the release", "Requests now", "MB read now")
    environments = source_of(released=True).environment(directory / "imports"), {}
    misses = []
    for rule in ("median", "krum"):
        per_site = []
        for sites in (100, 400):
            arguments = (sys.executable, "range_requests.py", json.dumps(RULES[rule]), sites, 1_000_000)
            outputs = [contestant(*arguments, env=env).communicate()[0] for env in environments]
            (then, _), (now, read) = (map(int, output.split()) for output in outputs)
            row(f"`{rule}`", sites, f"{then:,}", f"{now:,}", f"{read / 1e6:,.0f}")
            per_site.append(now / sites)
        if per_site[1] > 1.5 * per_site[0]:
            misses.append(f"the requests of {rule} grow faster than its bytes")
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
    parser.add_argument(
        "part", choices=["peers", "release", "rules", "scale", "requests", "gpu"], nargs="?", default="peers"
    )
    parser.add_argument("--device", default="cuda", help="for gpu")
    arguments = parser.parse_args()
    parts = {
        "peers": peers,
        "release": lambda path: peers(path, with_peers=False),
        "rules": rules,
        "scale": scale,
        "requests": requests,
        "gpu": lambda path: gpu(path, arguments.device),
    }
    try:
        with TemporaryDirectory() as directory:
            misses = parts[arguments.part](Path(directory))
    except Invalid as error:
        sys.exit(error.detail)
    if misses:
        sys.exit("Missed: " + "; ".join(misses))


if __name__ == "__main__":
    main()

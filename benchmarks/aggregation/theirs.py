"""The peers' side, run in their own environments: from serialized updates to the result in memory.

Usage: theirs.py DIRECTORY bytes|mapped|RULE REPEATS OUT.
One tensor of the result is saved, to be compared with fedmill's.
"""

import json
import sys
from pathlib import Path

import numpy as np
from stopwatch import megabytes, report, updates_in

COMPARED = "0.fc.weight"


def nvflare(files: list[tuple[Path, int]], mapped: bool, repeats: int) -> np.ndarray:
    """Its server decodes tensors from safetensors bytes in memory, with ``load``.

    ``mapped`` is the fastest way found to feed it: straight from the files, with no copy. Either way each
    update is dropped as soon as it is added.
    """
    from nvflare.app_common.aggregators.weighted_aggregation_helper import WeightedAggregationHelper
    from safetensors.torch import load, load_file

    baseline = megabytes("VmRSS")
    received = [path if mapped else path.read_bytes() for path, _ in files]

    def work():
        helper = WeightedAggregationHelper()
        for update, (path, examples) in zip(received, files, strict=True):
            helper.add(load_file(update) if mapped else load(update), float(examples), path.name, 0)
        return helper.get_result()

    return report(work, repeats, baseline)[COMPARED].numpy()


def flower(files: list[tuple[Path, int]], rule: str, repeats: int) -> np.ndarray:
    """Its server holds each update as ``Parameters`` in memory, so that is where the clock starts."""
    from flwr.common import ndarrays_to_parameters, parameters_to_ndarrays
    from flwr.server.strategy import aggregate

    rules = {
        "median": aggregate.aggregate_median,
        "trimmed_mean": lambda results: aggregate.aggregate_trimmed_avg(results, 0.2),
        "krum": lambda results: aggregate.aggregate_krum(results, 4, 0),
    }
    baseline = megabytes("VmRSS")
    received = [(ndarrays_to_parameters(list(read(path).values())), examples) for path, examples in files]

    def work():
        return rules[rule](
            [(parameters_to_ndarrays(parameters), examples) for parameters, examples in received]
        )

    return report(work, repeats, baseline)[list(read(files[0][0])).index(COMPARED)]


def read(path: Path) -> dict[str, np.ndarray]:
    """The float tensors. Flower's Krum would count the integer ones into its distances."""
    data = path.read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    return {
        name: np.frombuffer(
            data, np.float32, np.prod(entry["shape"]), start + entry["data_offsets"][0]
        ).reshape(entry["shape"])
        for name, entry in json.loads(data[8:start]).items()
        if entry.get("dtype") == "F32"
    }


if __name__ == "__main__":
    files, what, repeats = updates_in(Path(sys.argv[1])), sys.argv[2], int(sys.argv[3])
    result = (
        nvflare(files, what == "mapped", repeats)
        if what in ("bytes", "mapped")
        else flower(files, what, repeats)
    )
    np.save(sys.argv[4], result)

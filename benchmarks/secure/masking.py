"""CPU seconds to mask one site's ResNet-18 update, and to unmask the sum of eight, beside Flower's SecAgg+.

fedmill's masking runs from the trained tensors to the masked bytes, with the deltas held in memory in place of the
journal. Its unmasking runs from the uploads' files and the shares to the next model's file and its SHA-256.
"""

import io
import json
import os
import statistics
import subprocess
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from benchmarks.peers import python_of
from benchmarks.rounds.figures import SITES
from benchmarks.rounds.models import random_model
from benchmarks.tables import heading, row
from fedmill.aggregation.engine.aggregation import Aggregation, Update
from fedmill.aggregation.masking import Masking
from fedmill.federation.spec import parse_spec
from fedmill_client.site.secure.deltas import Deltas
from fedmill_client.site.secure.masking import masked_chunks
from fedmill_client.wire.tensors import TensorFile
from tests.support.secure_rounds import Site, addressed_to

SPEED_UP = 3
COMPARED = "fc.weight"


def cpu_seconds(work: Callable[[], object], repeats: int) -> float:
    """The median, of all threads together, after a first call that is not timed."""
    seconds = []
    for _ in range(repeats + 1):
        started = time.process_time()
        work()
        seconds.append(time.process_time() - started)
    return statistics.median(seconds[1:])


def ours(directory: Path, model: dict, updates: dict, dropouts: int, repeats: int) -> dict:
    names, out = list(updates), directory / "out"
    spec = parse_spec({"name": "x", "rounds": 1, "sites": names, "secure": True})
    task = {"kind": "train", "spec": spec.model_dump(mode="json")}
    sites = [Site(task, model, updates[name], 100 + index, name=name) for index, name in enumerate(names)]
    boxes = {site.name: site.boxes([other.offer.to_json() for other in sites]) for site in sites}
    stay, rows = sites[: SITES - dropouts], []
    for site in stay:
        (path := directory / f"masked-{site.name}").write_bytes(site.upload(addressed_to(site.name, boxes)))
        rows.append(Update(site.name, path, site.offer.examples))
    confirmations = {site.name: site.confirmation(names[: len(stay)]) for site in stay}
    site, journal = sites[0], io.BytesIO()
    masking = Masking(site.steps.encoding, names, {one.name: one.shares(confirmations) for one in stay})

    def mask() -> None:
        journal.seek(0)
        journal.writelines(Deltas(site.terms, site.layout, updates[site.name], model, False).chunks())
        masks = site.steps.masks(site.held)
        deque(masked_chunks(journal, masking.encoding, site.name, 1.0, site.held, masks), maxlen=0)

    def unmask() -> None:
        out.unlink(missing_ok=True)
        Aggregation(spec, directory / "model", rows, masking=masking).step("whole", 0, {}, out, out)

    figures = {"masking": cpu_seconds(mask, repeats), "unmasking": cpu_seconds(unmask, repeats)}
    return figures | {"size": rows[0].source.stat().st_size, "result": load_file(out)[COMPARED]}


def flowers(directory: Path, dropouts: int, repeats: int) -> dict:
    program, out = Path(__file__).with_name("flower_side.py"), directory / "flower.npy"
    argv = [python_of("flower"), program, directory, str(dropouts), str(repeats), out]
    printed = subprocess.check_output(argv, env=os.environ | {"FLWR_TELEMETRY_ENABLED": "0"})
    return json.loads(printed) | {"result": np.load(out)}


def measure(directory: Path, toy: bool) -> list[str]:
    random, repeats = np.random.default_rng(1), 1 if toy else 3
    model = {COMPARED: random.random(1000, np.float32)} if toy else random_model("resnet18")
    TensorFile(model).save(directory / "model")
    updates = {}
    for index in range(SITES):
        updates[f"site-{index}"] = update = {
            name: value + (random.random(value.shape, np.float32) - 0.5) / 50
            if value.shape
            else value + index
            for name, value in model.items()
        }
        np.savez(directory / f"update-{index}.npz", **update)
    os.sync()

    misses = []
    heading("Drop-outs", "System", "A site masks", "The server unmasks", "Upload", "Largest error")
    for dropouts in (0, 1):
        stay = [update[COMPARED].astype(np.float64) for update in updates.values()][: SITES - dropouts]
        exact = np.average(stay, axis=0, weights=range(100, 100 + len(stay)))
        results = {
            "fedmill": ours(directory, model, updates, dropouts, repeats),
            "Flower": flowers(directory, dropouts, repeats),
        }
        for system, one in results.items():
            error = np.abs(one["result"] - exact).max()
            assert error < 1e-3, f"{system}'s result is not the mean"
            times = f"{one['masking']:.2f} s", f"{one['unmasking']:.2f} s"
            row(dropouts, system, *times, f"{one['size'] / 1e6:.1f} MB", f"{error:.1e}")
        ratios = {
            step: results["Flower"][step] / results["fedmill"][step] for step in ("masking", "unmasking")
        }
        row(dropouts, "× Flower's speed", *(f"{ratio:.1f}" for ratio in ratios.values()), "", "")
        misses += [
            f"{step} with {dropouts} drop-outs is {ratio:.2f} times as fast as Flower's, not {SPEED_UP}"
            for step, ratio in ratios.items()
            if ratio < SPEED_UP
        ]
    return misses

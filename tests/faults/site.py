"""A site whose training depends only on its name and the model. ``python -m tests.faults.site RUN RECEIPTS``."""

import json
import sys
import time
import zlib
from pathlib import Path

import numpy as np

from fedmill_client import Client


def initial_model(small=False):
    """Three tiles' worth of floats, so that a round can be split, and a counter. A ``small`` one comes inline."""
    random = np.random.default_rng(0)
    return {
        "hidden": random.standard_normal((20 if small else 600, 900), np.float32),
        "bias": random.standard_normal(900, np.float32),
        "steps": np.array(0, np.int64),
    }


def examples_of(site):
    return 1 + zlib.crc32(site.encode()) % 50


def train(site, model):
    """A step towards a goal that moves with the model, so that a slip in any round shows in all later ones."""
    shift = examples_of(site)
    floats = {name: model[name] for name in ("hidden", "bias")}
    return {
        **{name: 0.9 * values + 0.1 * np.roll(values, shift) for name, values in floats.items()},
        "steps": model["steps"] + 1,
    }


def work(client, run, note=lambda receipt: None, pace=0.0):
    for task in client.tasks(run):
        update = train(task.site, task.weights())
        time.sleep(pace)
        receipt = task.submit(update, examples=examples_of(task.site))
        if receipt.accepted:
            note({"task": task.id, "site": task.site, "round": receipt.round, "base": task.model})


if __name__ == "__main__":
    with Client() as client, Path(sys.argv[2]).open("a", buffering=1) as receipts:
        work(client, sys.argv[1], lambda receipt: receipts.write(json.dumps(receipt) + "\n"), pace=0.3)
    assert not {"torch", "fedmill"} & sys.modules.keys(), "a site needs only NumPy and the SDK"

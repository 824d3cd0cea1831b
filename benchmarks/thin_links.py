"""Bytes uploaded and accuracy with and without ``compression``, on Fashion-MNIST split unevenly by label.

Run ``python -m benchmarks.thin_links`` from the repository's root. It prints a Markdown table, and fails if
any seed's accuracy is more than one point from the uncompressed run's.
"""

import argparse
import statistics
import sys
from typing import NamedTuple

import torch
from torch import nn

import fedmill
from benchmarks.tables import heading, row
from benchmarks.torch_training import Examples, accuracy, train
from examples.fashion_mnist.images import parse_with_data, split

SITES = [f"site-{number}" for number in range(8)]
FORMS = (None, "bf16", "int8")
IMAGES = 10_000
MAX_POINTS_APART = 1


class Outcome(NamedTuple):
    bytes_an_update: float
    percent: float


def federate(form: str | None, data: dict, seed: int, rounds: int) -> Outcome:
    """Every form starts from the same model and sees the same batches."""
    torch.manual_seed(seed)
    net = nn.Sequential(nn.Flatten(), nn.Linear(28 * 28, 64), nn.ReLU(), nn.Linear(64, 10))

    def handle(task):
        examples = Examples(*data[task.site, "train"])
        task.load_into(net)
        train(net, examples, epochs=1, lr=0.1)
        task.submit(net, examples=len(examples))

    spec = {"name": "thin", "rounds": rounds, "sites": SITES, "seed": seed, "compression": form}
    records, model = fedmill.simulate(spec, net, handle)
    net.load_state_dict(model)
    held_out = Examples.pooled([Examples(*data[site, "evaluate"]) for site in SITES])
    size = statistics.mean(record.bytes_uploaded / record.accepted for record in records)
    return Outcome(size, 100 * accuracy(net, held_out))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--rounds", type=int, default=15)
    options = parse_with_data(parser)

    torch.set_num_threads(1)
    outcomes = {form: [] for form in FORMS}
    for seed in options.seeds:
        data = split(options.data, SITES, IMAGES, seed)
        for form in FORMS:
            outcomes[form].append(federate(form, data, seed, options.rounds))

    seeds = [f"Accuracy, seed {seed}" for seed in options.seeds]
    heading("`compression`", "Bytes an update", "Smaller by", *seeds, "Largest difference")
    misses, plain = [], outcomes[None]
    for form, own in outcomes.items():
        size = own[0].bytes_an_update
        gap = max(abs(one.percent - other.percent) for one, other in zip(own, plain, strict=True))
        scores = [f"{one.percent:.2f}%" for one in own]
        row(
            form or "none",
            f"{size:,.0f}",
            f"{plain[0].bytes_an_update / size:.2f}×",
            *scores,
            f"{gap:.2f} points",
        )
        misses += [f"{form} is {gap:.2f} points from the uncompressed run"] * (gap > MAX_POINTS_APART)
    if misses:
        sys.exit("Missed: " + "; ".join(misses))


if __name__ == "__main__":
    main()

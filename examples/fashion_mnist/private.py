"""Accuracy against ε on Fashion-MNIST at five sites, for both units of privacy and for Opacus on the pooled data."""

import argparse
import json
import warnings
from pathlib import Path

import torch
from images import parse_with_data, read
from opacus import PrivacyEngine
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import fedmill
from fedmill_client.opacus import make_private

SITES = [f"shop-{n}" for n in range(5)]
DELTA, BATCH = 1e-5, 256
PLAIN_LR, PRIVATE_LR = 0.1, 1.0
"""DP-SGD clips each record's gradient to the norm 1, so it takes longer steps."""


def features(images):
    """14 × 14 pixels. Each image is standardized by itself, so no record affects another's features."""
    return nn.functional.layer_norm(nn.functional.avg_pool2d(images, 2).flatten(1), [196])


def new_net():
    net = nn.Linear(196, 10)
    for parameter in net.parameters():
        nn.init.zeros_(parameter)
    return net


def one_epoch(net, optimizer, batches):
    for inputs, labels in batches:
        optimizer.zero_grad()
        nn.functional.cross_entropy(net(inputs), labels).backward()
        optimizer.step()


def federated(data, rounds, privacy):
    """The last model, and the run's ε."""

    def handle(task):
        net, (inputs, labels) = new_net(), (part[SITES.index(task.site) :: len(SITES)] for part in data)
        task.load_into(net)
        if privacy and privacy["unit"] == "record":
            loader = DataLoader(TensorDataset(inputs, labels), batch_size=BATCH)
            optimizer = torch.optim.SGD(net.parameters(), lr=PRIVATE_LR)
            one_epoch(*make_private(task, net, optimizer, loader, epochs=1, max_grad_norm=1.0))
        else:
            batches = ((inputs[batch], labels[batch]) for batch in torch.randperm(len(labels)).split(BATCH))
            one_epoch(net, torch.optim.SGD(net.parameters(), lr=PLAIN_LR), batches)
        task.submit(net, examples=len(labels))

    spec = {"name": "private", "rounds": rounds, "sites": SITES, "privacy": privacy}
    result = fedmill.simulate(spec, net := new_net(), handle)
    result.load_into(net)
    return net, result.rounds[-1].measurements.get("epsilon")


def pooled(data, epochs, epsilon):
    """Opacus alone. A batch is as large as the five sites' together, so it takes as many steps as each of them."""
    net, engine = new_net(), PrivacyEngine()
    private = engine.make_private_with_epsilon(
        module=net,
        optimizer=torch.optim.SGD(net.parameters(), lr=PRIVATE_LR),
        data_loader=DataLoader(TensorDataset(*data), batch_size=BATCH * len(SITES)),
        target_epsilon=epsilon,
        target_delta=DELTA,
        epochs=epochs,
        max_grad_norm=1.0,
    )
    for _ in range(epochs):
        one_epoch(*private)
    return net, engine.get_epsilon(DELTA)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="the JSON file to write")
    parser.add_argument("--epsilons", type=float, nargs="+", default=[0.25, 0.5, 2, 8])
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument(
        "--images", type=int, default=60000, help="to train on; up to 10,000 others are held out"
    )
    options = parse_with_data(parser)

    torch.set_num_threads(1)
    warnings.filterwarnings("ignore", "Secure RNG|Full backward hook|Optimal order")
    (images, labels), (unseen, truth) = (
        read(options.data, part, options.images) for part in ("train", "t10k")
    )
    data, unseen, rows = (features(images), labels), features(unseen), []

    def report(method, budget, net, spent):
        accuracy = (net(unseen).argmax(1) == truth).double().mean().item()
        rows.append({"method": method, "max_epsilon": budget, "epsilon": spent, "accuracy": accuracy})
        print(f"{method:14} {f'ε = {spent:.3f}' if spent else '':10} {accuracy:.1%}", flush=True)

    report("no privacy", None, *federated(data, options.rounds, None))
    for epsilon in options.epsilons:
        budget = {"max_epsilon": epsilon, "delta": DELTA}
        by_record = {"unit": "record", **budget}
        by_site = {"unit": "site", "noise_multiplier": "auto", "clip_norm": 0.5, **budget}
        report("unit: record", epsilon, *federated(data, options.rounds, by_record))
        report("unit: site", epsilon, *federated(data, options.rounds, by_site))
        report("pooled Opacus", epsilon, *pooled(data, options.rounds, epsilon))
    options.results.write_text(json.dumps(rows, indent=1))

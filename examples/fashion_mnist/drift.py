"""FedAvg, FedProx and SCAFFOLD on Fashion-MNIST, where each site has only two kinds of garment."""

import argparse
import json
import statistics
from pathlib import Path

import torch
from images import parse_with_data, read
from torch import nn

import fedmill

SITES = [f"shop-{n}" for n in range(5)]
CONFIG = {"lr": 0.05, "epochs": 2, "batch": 50, "mu": 0}
METHODS = {
    "FedAvg": {},
    "FedProx": {"config": CONFIG | {"mu": 0.1}},
    "SCAFFOLD": {"auxiliary": ["control.*"]},
}


def network():
    return nn.Sequential(nn.Linear(14 * 14, 32), nn.ReLU(), nn.Linear(32, 10))


def train(net, images, labels, correction, *, lr, epochs, batch, mu):
    """SGD along gradient + μ·(w − w₀) + correction, w₀ being the task's model. Returns its mean direction.

    The second term is FedProx's (Li et al. 2020), and the third SCAFFOLD's.
    """
    start = {name: weight.detach().clone() for name, weight in net.named_parameters()}
    batches = [rows for _ in range(epochs) for rows in torch.randperm(len(labels)).split(batch)]
    for rows in batches:
        net.zero_grad()
        nn.functional.cross_entropy(net(images[rows]), labels[rows]).backward()
        with torch.no_grad():
            for name, weight in net.named_parameters():
                weight -= lr * (weight.grad + mu * (weight - start[name]) + correction.get(name, 0))
    return {name: (start[name] - end) / (lr * len(batches)) for name, end in net.state_dict().items()}


def scaffold(task, net, images, labels):
    """Karimireddy et al. 2020, with option II: steps are corrected by c − cᵢ, and cᵢ becomes their mean gradient.

    The site's cᵢ is its ``site_state``. The run's c is auxiliary, so it becomes the mean of the cᵢ that are sent.
    """
    own = task.site_state or dict.fromkeys(net.state_dict(), 0)
    correction = {name: task.auxiliary[f"control.{name}"] - own[name] for name in own}
    direction = train(net, images, labels, correction, **task.config)
    own = {name: direction[name] - correction[name] for name in own}
    task.submit(net, examples=len(labels), auxiliary=as_control(own), site_state=own)


def as_control(tensors):
    return {f"control.{name}": tensor for name, tensor in tensors.items()}


def simulate(method, data, rounds, seed):
    """``data`` has the images and labels by site and kind of task."""
    torch.manual_seed(seed)
    net = network()

    def handle(task):
        images, labels = data[task.site, task.kind]
        task.load_into(net)
        if task.kind == "evaluate":
            right = net(images).argmax(1) == labels
            return task.report(examples=len(labels), metrics={"accuracy": right.double().mean()})
        torch.manual_seed(shuffling_seed(seed, task.round, task.site))
        if task.auxiliary:
            return scaffold(task, net, images, labels)
        train(net, images, labels, {}, **task.config)
        return task.submit(net, examples=len(labels))

    spec = {"name": method.lower(), "rounds": rounds, "sites": SITES, "config": CONFIG} | METHODS[method]
    zeros = {name: torch.zeros_like(weight) for name, weight in net.state_dict().items()}
    control = as_control(zeros) if "auxiliary" in spec else None
    return fedmill.simulate(spec | {"evaluate": {"every": 10}}, net, handle, auxiliary=control)


def shuffling_seed(seed, round, site):
    """All methods see the same batches."""
    return (seed * 10_000 + round) * len(SITES) + SITES.index(site)


def by_label(folder, count, seed):
    """The seed says which two labels each site has."""
    pairs = torch.randperm(10, generator=torch.Generator().manual_seed(seed)).reshape(len(SITES), 2)
    data = {}
    for kind, (images, labels) in (
        ("train", read(folder, "train", count)),
        ("evaluate", read(folder, "t10k", 10_000)),
    ):
        images = nn.functional.avg_pool2d(images, 2).flatten(1)
        for site, pair in zip(SITES, pairs, strict=True):
            data[site, kind] = images[torch.isin(labels, pair)], labels[torch.isin(labels, pair)]
    return data


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="the JSON file: accuracies by method, round and seed")
    parser.add_argument("--rounds", type=int, default=30)
    parser.add_argument("--images", type=int, default=5000, help="to train on")
    parser.add_argument("--seeds", type=int, default=3)
    options = parse_with_data(parser)

    torch.set_num_threads(1)
    results = {method: {} for method in METHODS}
    for seed in range(options.seeds):
        data = by_label(options.data, options.images, seed)
        for method, scores in results.items():
            for model in simulate(method, data, options.rounds, seed).models:
                if model.round and model.metrics:
                    scores.setdefault(model.round, []).append(model.metrics["accuracy"])
    options.results.write_text(json.dumps(results))
    for method, scores in results.items():
        for round, of_seeds in scores.items():
            spread = f"{min(of_seeds):.1%} to {max(of_seeds):.1%}"
            print(f"{method:8} round {round:3}: {statistics.mean(of_seeds):.1%} ({spread})")

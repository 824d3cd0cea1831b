"""Trains a small CNN on Fashion-MNIST in five ways, and writes each way's held-out accuracy by round."""

import argparse
import json
from pathlib import Path

import torch
from images import parse_with_data, split
from torch import nn

import fedmill

# A method is a few keys of the spec.
METHODS = {
    "Pooled": {"sites": ["pooled"]},
    "FedAvg": {},
    "FedAdam": {"optimizer": {"type": "adam", "lr": 0.01}},
    "FedProx": {"config": {"lr": 0.05, "mu": 0.1}},
    "FedBN": {"local": ["norm*"]},
}
SPEC = {"sites": [f"shop-{n}" for n in range(8)], "config": {"lr": 0.05, "mu": 0}, "evaluate": {"every": 1}}


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv1, self.norm1 = nn.Conv2d(1, 8, 5, stride=2, padding=2, bias=False), nn.BatchNorm2d(8)
        self.conv2, self.norm2 = nn.Conv2d(8, 16, 3, stride=2, padding=1, bias=False), nn.BatchNorm2d(16)
        self.head = nn.Linear(16 * 7 * 7, 10)

    def forward(self, x):
        x = self.norm1(self.conv1(x)).relu()
        x = self.norm2(self.conv2(x)).relu()
        return self.head(x.flatten(1))


def train(net, images, labels, lr, mu):
    """One epoch of SGD. FedProx adds μ/2·‖w − w₀‖² to the loss, w₀ being the task's model."""
    start = nn.utils.parameters_to_vector(net.parameters()).detach()
    optimizer = torch.optim.SGD(net.train().parameters(), lr=lr)
    for batch in torch.randperm(len(labels)).tensor_split(max(len(labels) // 32, 1)):
        loss = nn.functional.cross_entropy(net(images[batch]), labels[batch])
        if mu:
            loss += mu / 2 * (nn.utils.parameters_to_vector(net.parameters()) - start).square().sum()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()


@torch.no_grad()
def accuracy(net, images, labels):
    guesses = torch.cat([net.eval()(batch).argmax(1) for batch in images.split(128)])
    return (guesses == labels).double().mean()


def curve(spec, data, seed):
    nets = {}  # One for each site, where its local tensors live from round to round.
    for site in spec["sites"]:
        torch.manual_seed(seed)
        nets[site] = Net()

    def handle(task):
        net, (images, labels) = nets[task.site], data[task.site, task.kind]
        task.load_into(net)
        if task.kind == "train":
            train(net, images, labels, **task.config)
            task.submit(net, examples=len(labels))
        else:
            task.report(examples=len(labels), metrics={"accuracy": accuracy(net, images, labels)})

    result = fedmill.simulate(spec, nets[site], handle)
    return [model.metrics["accuracy"] for model in result.models if model.round]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="the directory that gets METHOD.json")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    parser.add_argument("--rounds", type=int, default=12)
    parser.add_argument("--images", type=int, default=5000, help="to train on, and up to as many held out")
    parser.add_argument("--seed", type=int, default=0)
    options = parse_with_data(parser)

    torch.set_num_threads(1)
    options.results.mkdir(parents=True, exist_ok=True)
    for method in options.methods:
        spec = (
            SPEC | {"name": method.lower(), "rounds": options.rounds, "seed": options.seed} | METHODS[method]
        )
        scores = curve(spec, split(options.data, spec["sites"], options.images, options.seed), options.seed)
        (options.results / f"{method}.json").write_text(json.dumps(scores))
        print(f"{method:8} {scores[-1]:.1%} after {len(scores)} rounds")

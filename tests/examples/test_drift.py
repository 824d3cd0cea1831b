"""The example of FedAvg, FedProx and SCAFFOLD, at a small size and against the papers' equations."""

import importlib
import json
from pathlib import Path

import pytest

from tests.examples.running import EXAMPLES, python

pytestmark = pytest.mark.long
IMAGES = Path("/usr/share/datasets/fashion-mnist")
ROUNDS, SEED = 3, 1


def reference(drift, method, data):
    """On flat float64 vectors. SCAFFOLD is its paper's Algorithm 1, in which sites send Δy and Δc."""
    import torch
    from torch.nn.utils import parameters_to_vector, vector_to_parameters

    torch.manual_seed(SEED)
    net = drift.network().double()
    config = drift.METHODS[method].get("config", drift.CONFIG)
    x = parameters_to_vector(net.parameters()).detach()
    c, own = torch.zeros_like(x), dict.fromkeys(drift.SITES, torch.zeros_like(x))
    total = sum(len(data[site, "train"][1]) for site in drift.SITES)
    for round in range(1, ROUNDS + 1):
        delta_x = delta_c = 0
        for site in drift.SITES:
            (images, labels), y, steps = data[site, "train"], x, 0
            torch.manual_seed(drift.shuffling_seed(SEED, round, site))
            for _ in range(config["epochs"]):
                for rows in torch.randperm(len(labels)).split(config["batch"]):
                    vector_to_parameters(y, net.parameters())
                    loss = torch.nn.functional.cross_entropy(net(images[rows].double()), labels[rows])
                    loss = (
                        loss + config["mu"] / 2 * (parameters_to_vector(net.parameters()) - x).square().sum()
                    )
                    gradient = parameters_to_vector(torch.autograd.grad(loss, list(net.parameters())))
                    y, steps = y - config["lr"] * (gradient - own[site] + c), steps + 1
            delta_x = delta_x + len(labels) / total * (y - x)
            if method == "SCAFFOLD":
                following = own[site] - c + (x - y) / (steps * config["lr"])
                delta_c, own[site] = delta_c + len(labels) / total * (following - own[site]), following
        x, c = x + delta_x, c + delta_c
    return x, c


def test_each_method_is_its_papers(monkeypatch):
    import torch

    monkeypatch.syspath_prepend(EXAMPLES / "fashion_mnist")
    drift = importlib.import_module("drift")
    data, found = drift.by_label(IMAGES, 600, SEED), {}
    for method in drift.METHODS:
        result, net = drift.simulate(method, data, ROUNDS, SEED), drift.network()
        result.load_into(net)
        found[method] = torch.nn.utils.parameters_to_vector(net.parameters()).double()
        x, c = reference(drift, method, data)
        assert (found[method] - x).abs().max() < 1e-5
        if method == "SCAFFOLD":
            control = torch.cat([result.model[f"control.{name}"].flatten() for name in net.state_dict()])
            assert (control - c).abs().max() < 1e-5 < c.abs().max() / 100
    assert min((found[other] - found["FedAvg"]).abs().max() for other in ("FedProx", "SCAFFOLD")) > 1e-4


def test_the_command_scores_each_method_for_each_seed(tmp_path):
    python(tmp_path, "fashion_mnist/drift.py", "scores.json", "--rounds", 2, "--images", 500, "--seeds", 1)
    scores = json.loads((tmp_path / "scores.json").read_text())
    assert list(scores) == ["FedAvg", "FedProx", "SCAFFOLD"]
    assert all(0 < rounds["2"][0] < 1 for rounds in scores.values())

"""The examples that run in ``fedmill.simulate``, at a small size."""

import json
import re

import pytest
from safetensors.numpy import load_file

from tests.examples.running import python


@pytest.mark.long
def test_five_methods_learn_fashion_mnist_each_in_its_own_way(tmp_path):
    python(tmp_path, "fashion_mnist/compare.py", "results", "--rounds", 2, "--images", 2000)
    curves = {path.stem: json.loads(path.read_text()) for path in (tmp_path / "results").iterdir()}
    assert sorted(curves) == ["FedAdam", "FedAvg", "FedBN", "FedProx", "Pooled"]
    # Guessing gives 0.1. The seed is the same for all, so a key that had no effect would repeat FedAvg's curve.
    assert all(len(curve) == 2 and curve[-1] > 0.15 for curve in curves.values()), curves
    assert len(set(map(tuple, curves.values()))) == 5, curves
    assert curves["Pooled"][-1] > curves["FedAvg"][-1]

    python(tmp_path, "fashion_mnist/plot.py", "results", "plot.svg")
    plot = (tmp_path / "plot.svg").read_text()
    assert all(f"{method}, {curve[-1]:.1%}" in plot for method, curve in curves.items())


@pytest.mark.long
def test_lora_lowers_the_loss_and_only_adapters_travel(tmp_path):
    small = ["--rounds", 1, "--steps", 2, "--held-out", 1]
    output = python(tmp_path, "lora/finetune.py", "adapter", *small, env={"OMP_NUM_THREADS": 1})
    before, after = map(float, re.findall(r"held-out loss ([\d.]+)", output))
    assert after < before

    adapter = load_file(tmp_path / "adapter/adapter_model.safetensors")
    assert len(adapter) == 12
    assert all(".lora_" in name and tensor.any() for name, tensor in adapter.items())
    sent = float(re.search(r"An update is ([\d.]+) MB", output)[1])
    assert sent == pytest.approx(sum(tensor.nbytes for tensor in adapter.values()) / 1e6, abs=0.01)

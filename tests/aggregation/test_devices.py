import sys

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file, save_file

from fedmill.aggregation import devices, library
from fedmill.aggregation.devices import describe_device, resolve_device
from fedmill_client.errors import Invalid, Unavailable
from tests.worker import faulty_gpu


def test_auto_takes_a_gpu_only_if_there_is_one():
    device = resolve_device("auto")
    assert device == ("cuda:0" if torch.cuda.is_available() else "cpu")
    assert describe_device(device).startswith(device)


@pytest.mark.parametrize(
    "name", ["cuda:99", "gpu", "cuda:-1", "", *([] if torch.cuda.is_available() else ["cuda"])]
)
def test_a_device_that_is_not_there_is_an_error(name):
    with pytest.raises(Invalid, match="device"):
        resolve_device(name)


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine's GPU works")
def test_a_gpu_that_is_listed_but_cannot_run_gives_the_cpu_with_a_warning(monkeypatch, caplog):
    monkeypatch.setattr(devices, "has_driver", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    assert resolve_device("auto") == "cpu"
    assert "using the CPU: device cuda is listed, but torch cannot run on it" in caplog.text
    with pytest.raises(Invalid, match="cannot run on it"):
        resolve_device("cuda:0")


def test_a_gpu_without_torch_gives_the_cpu_with_a_warning(monkeypatch, caplog):
    monkeypatch.setattr(devices, "has_driver", lambda: True)
    monkeypatch.setitem(sys.modules, "torch", None)
    assert resolve_device("auto") == "cpu"
    assert "needs torch" in caplog.text


@pytest.mark.parametrize("rule", ["mean", "median", {"type": "krum", "byzantine": 1}])
def test_the_library_retries_with_smaller_tiles_and_then_on_the_cpu(tmp_path, monkeypatch, rule):
    gpu = faulty_gpu.FaultyGpu(tmp_path)
    faulty_gpu.patch(tmp_path, monkeypatch.setattr)
    monkeypatch.setattr(library, "resolve_device", devices.resolve_device)
    model, *updates = files = [tmp_path / f"{number}.safetensors" for number in range(6)]
    for seed, file in enumerate(files):
        save_file({"w": np.random.default_rng(seed).normal(size=50_000)}, file)

    def result(device):
        library.aggregate(model, updates, tmp_path / "out", {"aggregator": rule}, device=device)
        return load_file(tmp_path / "out")["w"]

    expected = result("cpu")
    gpu.behave(widest=10_000)
    np.testing.assert_allclose(result("cuda"), expected, atol=1e-12)
    assert max(width for _, width in gpu.tiles()) == 4096
    gpu.behave(widest=0)
    assert result("auto").tobytes() == expected.tobytes()
    with pytest.raises(Unavailable, match="cuda:0 ran out of memory"):
        result("cuda")

import io
import os
import random
from collections import defaultdict, deque
from datetime import date

import numpy as np
import pytest
import safetensors.torch
import torch

from fedmill_client.errors import Invalid
from fedmill_client.files.weight_files import read_weights, write_weights
from fedmill_client.site.selection import Selector
from fedmill_client.wire.tensors import TensorFile

MODEL = {
    "layer/0.weight": torch.arange(6.0).reshape(2, 3),
    "file": torch.tensor(7),
    "allow_pickle": torch.tensor([True, False]),
    "empty.npy": torch.zeros(0, 2, dtype=torch.float16),
}
OWN_READERS = {
    ".safetensors": safetensors.torch.load_file,
    ".pt": torch.load,
    ".PTH": torch.load,
    ".bin": torch.load,
    ".ckpt": lambda path: torch.load(path)["state_dict"],
    ".NPZ": lambda path: {name: torch.from_numpy(array) for name, array in np.load(path).items()},
}


def imported(path):
    return Selector(()).initial("run", read_weights(path), (), ())


def saved(directory, model):
    TensorFile(model).save(directory / "source")
    return directory / "source"


@pytest.mark.parametrize("suffix", OWN_READERS)
def test_a_model_survives_each_format(tmp_path, suffix):
    model = MODEL if suffix == ".NPZ" else {**MODEL, "half": torch.tensor([1.5]).bfloat16()}
    source, path = saved(tmp_path, model), tmp_path / f"model{suffix}"
    write_weights(source, path)
    torch.testing.assert_close(OWN_READERS[suffix](path), model, rtol=0, atol=0)
    assert b"".join(TensorFile(read_weights(path).entries).chunks()) == source.read_bytes()
    assert set(tmp_path.iterdir()) == {source, path}


def test_files_saved_by_numpy_and_torch_are_read(tmp_path):
    np.savez_compressed(tmp_path / "a.npz", w=np.arange(6).reshape(2, 3).T)
    assert read_weights(tmp_path / "a.npz").entries["w"].tolist() == [[0, 3], [1, 4], [2, 5]]
    state = torch.nn.BatchNorm1d(2).state_dict()
    torch.save(state, tmp_path / "a.pt")
    torch.testing.assert_close(read_weights(tmp_path / "a.pt").entries, state)


@pytest.mark.parametrize(
    "beside",
    [
        {"best": np.float64(0.3), "counts": np.arange(3), "rng": (np.random.get_state(), random.getstate())},
        {"history": defaultdict(list, loss=[1]), "recent": deque([1]), "day": date.min, "log": io.BytesIO()},
        {"rng": {"cpu": torch.get_rng_state()}, "metrics": {"loss": torch.tensor(0.1)}},
    ],
)
@pytest.mark.parametrize("key", ["model", "net"])
def test_what_a_checkpoint_holds_beside_its_weights_is_skipped(tmp_path, key, beside):
    torch.save(beside | {key: MODEL}, tmp_path / "checkpoint.pth.tar")
    torch.testing.assert_close(imported(tmp_path / "checkpoint.pth.tar"), MODEL)


@pytest.mark.parametrize(("key", "beside"), [("model", MODEL), ("net", {"loss": torch.tensor(0.1)})])
def test_what_lies_beside_a_pickled_module_is_not_taken_for_it(tmp_path, key, beside):
    torch.save({key: torch.nn.Linear(1, 1), "other": beside}, tmp_path / "m.pt")
    with pytest.raises(Invalid, match="such as a whole module"):
        imported(tmp_path / "m.pt")


def test_a_refused_export_leaves_the_old_file(tmp_path):
    source, path = saved(tmp_path, {"w": torch.ones(1).bfloat16()}), tmp_path / "model.npz"
    path.write_bytes(b"old")
    with pytest.raises(Invalid, match=r"'w' is bfloat16, which \.npz cannot hold"):
        write_weights(source, path)
    assert path.read_bytes() == b"old"
    assert set(tmp_path.iterdir()) == {source, path}


def test_a_bad_destination_is_named(tmp_path):
    with pytest.raises(Invalid, match=r"cannot write .*nowhere.*No such file"):
        write_weights(saved(tmp_path, MODEL), tmp_path / "nowhere" / "model.pt")


@pytest.mark.parametrize(
    ("name", "write", "cause"),
    [
        ("m.onnx", lambda path: path.touch(), "must end in one of"),
        *[(f"m{suffix}", lambda path: None, "No such file") for suffix in OWN_READERS],
        *[(f"m{suffix}", lambda path: path.touch(), "empty|not a whole") for suffix in OWN_READERS],
        *[(f"m{suffix}", lambda path: path.write_text("some text"), "not a ") for suffix in OWN_READERS],
        ("m.pt", lambda path: torch.save(torch.nn.Linear(1, 1), path), "whole module.*state_dict"),
        ("m.pt", lambda path: torch.save({"teacher": MODEL, "student": MODEL}, path), "'teacher', 'student'"),
        ("m.pt", lambda path: torch.save({"epoch": 3, **MODEL}, path), "'epoch' is a int"),
        ("m.pt", lambda path: torch.save(torch.ones(1), path), "holds a Tensor"),
        ("m.npz", lambda path: np.savez(path), "no tensors"),
        ("m.npz", lambda path: np.savez(path, w=np.ones(1, "bfloat16")), "'w' has lost its type"),
    ],
)
def test_a_file_that_is_no_model_is_refused_with_the_cause(tmp_path, name, write, cause):
    write(tmp_path / name)
    with pytest.raises(Invalid, match=cause) as refusal:
        imported(tmp_path / name)
    assert name in refusal.value.detail


def test_no_code_in_a_file_is_run(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    torch.save({"w": Trap()}, tmp_path / "m.pt")
    np.savez(tmp_path / "m.npz", w=np.array([Trap()]))
    for name in ("m.pt", "m.npz"):
        with pytest.raises(Invalid, match="pickled objects"):
            imported(tmp_path / name)
    assert not (tmp_path / "sprung").exists()

"""Checkpoints as people have them go in, and come out as their libraries want them."""

import argparse
import json

import ml_dtypes
import numpy as np
import pytest
import safetensors.torch
import torch

from fedmill_client.errors import Invalid, MalformedFile, NotFinite, TensorMismatch
from fedmill_client.wire import side_files
from fedmill_client.wire.tensors import Packed
from tests.support.files import problem, w

WEIGHTS = {"z.weight": torch.ones(2), "a.bias": torch.zeros(3).half()}
SIDE = {"config.json": b'{"model_type": "toy"}', "spiece.model": b"\x00\xff", "merges.txt": b""}


def folder(path, sharded=False, suffix="safetensors"):
    path.mkdir()
    save, stem = (
        (safetensors.torch.save_file, "model") if suffix == "safetensors" else (torch.save, "pytorch_model")
    )
    homes = {name: f"{stem}{f'-{n}-of-2' * sharded}.{suffix}" for n, name in enumerate(WEIGHTS)}
    for file in set(homes.values()):
        save({name: WEIGHTS[name] for name in homes if homes[name] == file}, path / file)
    if sharded:
        (path / f"{stem}.{suffix}.index.json").write_text(json.dumps({"weight_map": homes}))
    for name, content in (SIDE | {"modeling.py": b"code", "training_args.bin": b"pickle"}).items():
        (path / name).write_bytes(content)
    return path


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("pytorch_model.bin", WEIGHTS),
        (
            "net.pth",
            {"epoch": 3, "model_state_dict": WEIGHTS, "optimizer": {"state": {0: {"step": torch.ones(())}}}},
        ),
        ("last.ckpt", {"epoch": 3, "state_dict": WEIGHTS, "hyper_parameters": argparse.Namespace(lr=0.1)}),
    ],
)
def test_the_weights_of_a_torch_checkpoint_are_imported_in_order(embedded, tmp_path, name, content):
    torch.save(content, tmp_path / name)
    weights = embedded.new_run(tmp_path / name).model().weights("torch")
    torch.testing.assert_close(list(weights.values()), list(WEIGHTS.values()))


@pytest.mark.parametrize("sharded", [False, True])
@pytest.mark.parametrize("suffix", ["safetensors", "bin"])
def test_a_folder_comes_back_with_its_side_files_and_no_code(stack, tmp_path, sharded, suffix):
    first = stack.new_run(folder(tmp_path / "in", sharded, suffix), start=False)
    run = stack.new_run(first.model(), sites=["a"])
    first.delete()
    stack.play(run, {"a": WEIGHTS})
    run.model().save(tmp_path / "out-v1.1")
    files = {path.name: path.read_bytes() for path in (tmp_path / "out-v1.1").iterdir()}
    torch.testing.assert_close(safetensors.torch.load(files.pop("model.safetensors")), WEIGHTS)
    assert files == SIDE


def test_a_folder_cannot_name_a_file_outside_it(embedded, tmp_path):
    source = folder(tmp_path / "in", sharded=True)
    index, outside = source / "model.safetensors.index.json", tmp_path / "outside.safetensors"
    safetensors.torch.save_file(WEIGHTS, outside)
    for name in ("../outside.safetensors", str(outside)):
        index.write_text(json.dumps({"weight_map": dict.fromkeys(WEIGHTS, name)}))
        with pytest.raises(Invalid, match="leads outside the folder"):
            embedded.new_run(source)
    for name, target in (("linked", outside), ("chained", "hop")):
        (folder(tmp_path / name) / "hop").symlink_to(outside)
        (tmp_path / name / "secret.txt").symlink_to(target)
        with pytest.raises(Invalid, match=r"'secret.txt' leads outside"):
            embedded.new_run(tmp_path / name)


def test_a_shard_that_disagrees_with_its_index_is_named(embedded, tmp_path):
    source = folder(tmp_path / "in", sharded=True)
    safetensors.torch.save_file({"other": torch.ones(1)}, source / "model-1-of-2.safetensors")
    with pytest.raises(MalformedFile, match=r"'a.bias' in model-1-of-2"):
        embedded.new_run(source)
    (source / "model-1-of-2.safetensors").unlink()
    with pytest.raises(Invalid, match=r"model-1-of-2.safetensors: No such file"):
        embedded.new_run(source)


def test_side_files_are_bounded_data(embedded):
    run = embedded.new_run()
    route = f"/v1/runs/{run.name}/files"
    for name in ("run.py", "weights.bin", ".hidden.json", "..%5Cup.json", "a%22b.json", "a%00.json"):
        assert "cannot be a side file" in problem(
            embedded.http.put(f"{route}/{name}", content=b"x"), 422, "invalid"
        )
    for number in [0, *range(side_files.MAX_FILES)]:
        assert embedded.http.put(f"{route}/{number}.txt", content=b"<script>").status_code == 201
    assert "limit is 64" in problem(embedded.http.put(f"{route}/more.txt", content=b"x"), 413, "too_large")
    assert embedded.http.get(f"{route}/0.txt").headers["content-type"] == "application/octet-stream"
    kept = embedded.blobs()
    run.cancel().delete()
    assert len(kept - embedded.blobs()) >= side_files.MAX_FILES + 1


def test_order_and_format_last_from_import_to_export(stack, tmp_path):
    model = {str(n): np.full(2, n, ("float16", "float64", "float32")[n % 3]) for n in range(12)}
    run = stack.new_run(model, sites=["a"])
    assert list(stack.task(run, "a").weights()) == list(model)
    stack.play(run, {"a": dict(reversed(model.items()))})
    run.model().save(tmp_path / "out.npz")
    assert list(run.model().weights()) == list(np.load(tmp_path / "out.npz")) == list(model)

    safetensors.torch.save_file(WEIGHTS, tmp_path / "in.safetensors", {"format": "pt"})
    run = stack.new_run(tmp_path / "in.safetensors", sites=["a"])
    stack.play(run, {"a": WEIGHTS})
    run.model().save(tmp_path / "out.safetensors")
    assert safetensors.safe_open(tmp_path / "out.safetensors", "pt").metadata() == {"format": "pt"}


@pytest.mark.parametrize("compression", [None, "int8"])
def test_frozen_tensors_of_any_type_are_carried_and_complex_ones_averaged(embedded, tmp_path, compression):
    bits = np.uint8([0x38, 0x7F, 0xFF, 0x01])
    frozen = {"base.e4m3": bits.view(ml_dtypes.float8_e4m3fn), "base.f6": Packed("F6_E2M3", (4,), bits[:3])}
    run = embedded.new_run(
        {"c": np.complex64([0]), **w(0), **frozen}, frozen=["base.*"], compression=compression
    )
    with pytest.raises(NotFinite, match="'c' holds NaN"):
        embedded.task(run, "a").submit({"c": np.complex64([complex(1, np.nan)]), **w(0)}, examples=1)
    with pytest.raises(TensorMismatch, match="send C64"):
        embedded.task(run, "a").submit({"c": np.float32([1]), **w(0)}, examples=1)
    embedded.play(
        run,
        {"a": {"c": np.complex64([1 + 2j]), **w(0), **frozen}, "b": {"c": np.complex64([3 - 4j]), **w(0)}},
    )
    weights = run.model().weights()
    assert weights["c"].tolist() == [2 - 1j]
    assert (weights["base.e4m3"].tobytes(), weights["base.f6"].data.tobytes()) == (
        bits.tobytes(),
        bits[:3].tobytes(),
    )
    assert run.model().weights("torch")["base.e4m3"].dtype == torch.float8_e4m3fn


def test_the_master_follows_a_rollback(stack):
    run = stack.new_run({"w": np.ones(1, ml_dtypes.bfloat16)}, rounds=4, sites=["a"], keep_updates=1)
    for step in (0.003, -0.003):
        stack.play(run, {"a": [step]}, delta=True)
    run.pause().rollback("v1").resume()
    round = stack.play(run, {"a": [0.003]}, delta=True)
    assert [float(model.weights()["w"][0]) for model in run.models()] == [1, 1, 1, 1.0078125]
    assert run.verify(round.number).state == "confirmed"

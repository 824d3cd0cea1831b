"""How 0.1.0 moved tensors: compressed, and over a link that breaks."""

import numpy as np
import pytest

MIB = 1 << 20


def large(seed):
    """Four MiB of whole numbers, whose differences and means are exact."""
    return {"w": np.random.default_rng(seed).integers(-99, 99, MIB).astype(np.float32)}


@pytest.mark.parametrize(("form", "bytes_a_value"), [("bf16", 2), ("int8", 1)])
def test_what_compression_leaves_out_comes_with_the_next_update(start, take, form, bytes_a_value):
    step = np.random.default_rng(1).uniform(-1, 1, 10_000).astype(np.float32)
    run = start(
        {"w": np.zeros_like(step), "bn.running_var": np.ones(1, np.float32)}, rounds=2, compression=form
    )
    take(run).submit({"w": step, "bn.running_var": np.float32([1.2345])}, examples=1)
    task = take(run)
    task.submit(task.weights(), examples=1)
    first, second = (run.wait(60).model(name).weights() for name in ("v1", "v2"))
    assert 1e-3 < abs(first["w"] - step).max() < 5e-3
    assert abs(second["w"] - step).max() < 5e-5
    assert first["bn.running_var"] == np.float32(1.2345)
    assert run.round(1).bytes_uploaded == pytest.approx(bytes_a_value * step.size, rel=0.1)


def test_an_update_goes_on_in_parts_after_the_link_breaks(start, take, link):
    run = start(large(1))
    task = take(run, url=link.url)
    link.break_once("up", after=MIB)
    assert task.submit(large(2), examples=3, metrics={"loss": 0.5}).accepted
    assert b"/update/parts/2" in link.carried["up"]
    assert np.array_equal(run.wait(60).model().weights()["w"], large(2)["w"])
    assert (run.tasks(1)[0].examples, run.tasks(1)[0].metrics) == (3, {"loss": 0.5})


def test_an_initial_model_goes_on_in_parts_after_the_link_breaks(admin, connect, link):
    run = connect(None, url=link.url).runs.create({"name": "in-parts", "rounds": 1, "sites": ["a"]})
    link.break_once("up", after=MIB)
    run.set_initial_model(large(3))
    assert b"/initial/parts/2" in link.carried["up"]
    assert np.array_equal(admin.runs.get(run.name).model("v0").weights()["w"], large(3)["w"])


def test_a_download_goes_on_from_where_the_link_broke(start, take, link):
    task = take(start(large(4)), url=link.url)
    link.break_once("down", after=2 * MIB)
    assert np.array_equal(task.weights()["w"], large(4)["w"])
    assert b"HTTP/1.1 206" in link.carried["down"]
    assert len(link.carried["down"]) < 5 * MIB

import hashlib

import numpy as np
import pytest
from safetensors.numpy import load_file

from fedmill.aggregation.engine.aggregation import Update, apply_update
from fedmill_client.errors import Invalid, NotFinite
from tests.aggregation.rounds import Requests, f32, federation


def tensors(weight, variance, steps):
    return {"w": f32([weight]), "running_var": f32([variance]), "steps": np.array(steps)}


@pytest.mark.parametrize("options", [{}, {"shards": 2, "wrap": Requests}])
@pytest.mark.parametrize("delta", [False, True])
def test_a_stale_delta_is_from_its_own_model_and_discounted(each_device, delta, options):
    save = each_device.save
    stale = save(tensors(8, -0.5, 10) if delta else tensors(10, 0.5, 20))
    updates = [
        Update("fresh", save(tensors(104, 0.25, 60)), examples=3),
        Update("stale", stale, delta=delta, base=save(tensors(2, 1, 10)), staleness=3),
    ]
    got = each_device.round(tensors(100, 0.01, 50), updates, asynchronous=True, **options)
    assert got["w"] == 100 + 0.75 * 4 + 0.25 * 8 / 2
    assert (got["running_var"], got["steps"]) == (0.75 * 0.25 + 0.25 * 0.5, 50)
    assert got.result.weights == {"fresh": 0.75, "stale": 0.125}


def test_the_discount_follows_the_filters(each_device):
    update = Update("stale", each_device.save([12]), base=each_device.save([2]), staleness=3)
    method = {"filters": {"type": "clip", "norm": 6}, "measurements": "update_norm"}
    got = each_device.round([100], [update], method, asynchronous=True)
    assert (got["w"], got.measurements["update_norm"]) == (103, {"stale": 10})


def test_a_synchronous_round_takes_no_stale_update(bench):
    with pytest.raises(Invalid, match="only in an asynchronous round"):
        bench.round([0], [Update("a", bench.save([1]), staleness=1)])


@pytest.mark.parametrize("width", [100, 1 << 18])
@pytest.mark.parametrize("method", [{}, {"aggregator": "median", "filters": {"type": "clip", "norm": 900}}])
def test_int8_deltas_give_what_their_float32_values_give(each_device, tile_width, method, width):
    tile_width(width)
    random = np.random.default_rng(0)
    model = {"a": random.normal(size=(7, 100)).astype("f4"), "b": random.normal(size=9), "c": f32([1])}
    packed, plain = [{"c": f32([row])} for row in range(3)], [{"c": f32([row])} for row in range(3)]
    for sent, values in zip(packed, plain, strict=True):
        for name in "ab":
            shape, size = model[name].shape, model[name].size
            sent[name] = random.integers(-128, 128, shape).astype(np.int8)
            sent[f"__scale__.{name}"] = scales = random.random(-(-size // 256), np.float32)
            values[name] = sent[name] * np.repeat(scales, 256)[:size].reshape(shape)
    expected = each_device.round(model, plain, method, delta=True).bytes
    assert each_device.round(model, packed, method, delta=True).bytes == expected
    assert each_device.round(model, packed, method, delta=True, wrap=Requests).bytes == expected


def test_a_sites_own_model_has_its_exact_values_and_the_models_frozen_ones(bench):
    model, (sent, *_) = federation()
    model["conv.weight"] *= 1e12
    expected = bench.save({**sent, "half": model["half"]}).read_bytes()
    sent["scalar"] = sent["scalar"].astype(np.float64)
    digest = apply_update(
        bench.save(model), Update("a", Requests(bench.save(sent))), ["half"], out := bench.path()
    )
    assert out.read_bytes() == expected
    assert digest == hashlib.sha256(expected).hexdigest()


def test_a_sites_own_model_from_a_delta(bench):
    update = Update("a", bench.save(tensors(2, -0.25, -3)), delta=True)
    apply_update(bench.save(tensors(1, 1, 10)), update, [], out := bench.path())
    assert load_file(out) == tensors(3, 0.75, 7)
    with pytest.raises(NotFinite, match="'w' of the model of 'a'"):
        apply_update(bench.save([3e38]), Update("a", bench.save([3e38]), delta=True), [], out)

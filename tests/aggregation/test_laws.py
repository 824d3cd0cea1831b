"""What every rule obeys."""

import numpy as np
import pytest

from tests.aggregation.reference import is_float
from tests.aggregation.rounds import ROBUST, RULES, Requests, f32, federation

every_rule = pytest.mark.parametrize("rule", RULES)
BUSY = {
    "filters": [{"type": "zero", "norm": "adaptive"}, {"type": "clip", "norm": 28}],
    "optimizer": {"type": "adam", "lr": 0.1},
    "measurements": ["update_norm", "cosine", "aggregate_norm"],
    "frozen": ["half"],
}


@every_rule
@pytest.mark.parametrize("rest", [{}, BUSY], ids=["plain", "busy"])
def test_the_bytes_depend_on_neither_order_threads_shards_nor_storage(each_device, tile_width, rule, rest):
    tile_width(80)
    model, sent = federation()
    updates, method = (
        each_device.updates(sent, examples=[3, 1, 4, 1, 5, 9, 2]),
        {"aggregator": RULES[rule], **rest},
    )
    first = each_device.round(model, updates, method, threads=1)
    for other in [
        each_device.round(model, updates[::-1], method, threads=3),
        each_device.round(model, updates, method, shards=2, wrap=Requests),
        each_device.round(model, updates, method, shards=13, threads=1),
    ]:
        assert other.bytes == first.bytes
        assert other.measurements == first.measurements
        assert (other.result.state.values, other.result.weights) == (
            first.result.state.values,
            first.result.weights,
        )


@every_rule
def test_an_unchanged_model_stays_exactly_as_it_is(each_device, rule):
    model, _ = federation()
    for rest in ({}, BUSY):
        got = each_device.round(model, [model] * 7, {"aggregator": RULES[rule], **rest}, examples=range(1, 8))
        assert got.path.read_bytes() == each_device.save(model).read_bytes()


@pytest.mark.parametrize("rule", [rule for rule in RULES if rule != "sum"])
def test_equal_updates_are_a_fixed_point(each_device, rule):
    model, (update, *_) = federation()
    got = each_device.round(model, [update] * 7, {"aggregator": RULES[rule]}, examples=range(1, 8)).tensors
    for name, expected in update.items():
        assert (got[name].dtype, got[name].shape) == (expected.dtype, expected.shape)
        np.testing.assert_allclose(got[name], expected, rtol=0, atol=1e-14)


@every_rule
def test_deltas_give_what_weights_give(each_device, rule):
    model, sent = federation()
    deltas = [
        {
            name: np.array(u[name].astype(t := float if is_float(x) else int) - x.astype(t))
            for name, x in model.items()
        }
        for u in sent
    ]
    mixed = each_device.updates(sent)[:3] + each_device.updates(deltas, delta=True)[3:]
    expected = each_device.round(model, sent, {"aggregator": RULES[rule]}).tensors
    for updates in (mixed, each_device.updates(deltas, delta=True)):
        for name, got in each_device.round(model, updates, {"aggregator": RULES[rule]}).tensors.items():
            np.testing.assert_allclose(got, expected[name], atol=1e-5)


@every_rule
def test_measuring_changes_neither_the_result_nor_the_state(bench, rule):
    model, sent = federation()
    measured = bench.round(model, sent, {**BUSY, "aggregator": RULES[rule]})
    plain = bench.round(model, sent, {**BUSY, "aggregator": RULES[rule], "measurements": []})
    assert (measured.bytes, measured.result.state.values) == (plain.bytes, plain.result.state.values)
    assert measured.measurements.items() > plain.measurements.items()


@every_rule
def test_frozen_tensors_are_carried_over_whatever_is_sent(bench, rule):
    model = {"w": f32([0]), "mask": f32([-np.inf, np.nan, 1]), "ids": np.arange(3)}
    sent = [{"w": f32([1])}] * 6 + [{"w": f32([1]), "mask": f32([np.nan] * 3), "ids": np.zeros(3, int)}]
    got = bench.round(model, sent, {"aggregator": RULES[rule], "frozen": ["mask", "i*"]})
    assert got["mask"].tobytes() == model["mask"].tobytes()
    assert got["ids"].tolist() == [0, 1, 2]


@pytest.mark.parametrize(("dtype", "huge"), [(np.float32, 3e38), (np.float64, 1e200), (np.float64, 1.7e308)])
@pytest.mark.parametrize(
    "method",
    [{"aggregator": RULES[rule]} for rule in ROBUST]
    + [{"filters": {"type": kind, "norm": norm}} for kind in ("clip", "zero") for norm in (5, "adaptive")]
    + [{"filters": {"type": "clip", "norm": 5}, "aggregator": RULES[rule]} for rule in ("median", "krum")],
    ids=str,
)
def test_enormous_values_neither_fail_a_round_nor_win_it(each_device, method, dtype, huge):
    random = np.random.default_rng(2)
    model = {"w": np.zeros(40, dtype), "bn.running_var": np.ones(3, dtype)}
    sent = [
        {name: (x + random.normal(0.1, 0.01, x.shape)).astype(dtype) for name, x in model.items()}
        for _ in range(7)
    ]
    sent[0] = {name: (huge * random.choice([-1, 1], x.shape)).astype(dtype) for name, x in model.items()}
    got = each_device.round(model, sent, {**method, "measurements": BUSY["measurements"]})
    assert np.abs(got["w"] - 0.1).max() < 0.15
    assert np.abs(got["bn.running_var"] - 1.1).max() < 0.15
    assert "s000" not in got.measurements.get("chosen", [])
    assert "errors" not in got.measurements


@pytest.mark.parametrize("rule", [rule for rule in RULES if rule != "sum"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_buffers_skip_the_optimizer_and_stay_in_range(each_device, rule, dtype):
    model = {"bn.running_var": np.array([1, 0.05, 0.3, 1e8], dtype)}
    sent = [{"bn.running_var": np.array([0, 0.01, 0, 1e-3], dtype)}] * 7
    method = {"aggregator": RULES[rule], "optimizer": {"type": "adam", "lr": 0.1}}
    got = each_device.round(model, sent, method, examples=[7, 11, 13, 17, 19, 23, 1000])
    assert got["bn.running_var"].tolist() == sent[0]["bn.running_var"].tolist()

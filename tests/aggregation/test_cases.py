"""Cases worked by hand, most of which some other system gets wrong."""

import itertools
import math

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy

from fedmill_client.errors import Invalid, MalformedFile, NotFinite, TensorMismatch
from fedmill_client.wire.dtypes import DTYPES
from tests.aggregation.rounds import RULES, f32


def scalars(dtype, *values):
    return [{"w": np.array(value, dtype)} for value in values]


@pytest.mark.parametrize(
    ("dtype", "start", "sent", "method", "examples", "expected"),
    [
        (np.int64, 0, [10, 20], {}, None, 15),
        (np.int64, 1, [2, 3], {}, None, 2),
        (np.int64, 1, [3, 4], {}, None, 4),
        (np.int64, 0, [-2, -3], {}, None, -2),
        (np.int64, 0, [0, 100], {}, [3, 1], 25),
        (np.int64, 0, [2**63 - 1, 2**63 - 3], {}, [2**62, 2**62], 2**63 - 2),
        (np.uint64, 0, [2**64 - 1, 2**64 - 3], {"aggregator": "median"}, None, 2**64 - 2),
        (np.int64, 0, [2**53 + 1, 2**53 + 2], {"aggregator": "sum"}, None, 2**54 + 3),
        (np.int64, 0, [2**62] * 3, {"aggregator": "sum"}, None, 2**63 - 1),
        (np.uint8, 5, [0, 0], {"aggregator": "sum"}, None, 0),
        (np.int8, 0, [100, 100], {"aggregator": "sum"}, None, 127),
        (np.int64, 0, [1, 2, 10**9], {"filters": {"type": "clip", "norm": 1}}, None, 2),
        (np.int64, 0, [10, 20], {"optimizer": {"type": "adam", "lr": 0.1}}, None, 15),
        (np.bool_, False, [True, True, False], {}, None, True),
        (np.bool_, True, [True, False], {}, None, False),
        (ml_dtypes.bfloat16, 0, [1, 3], {}, None, 2),
        (np.float16, 0, [2, 2], {}, [40_000, 40_000], 2),
        (np.float16, 0, [60_000, 60_000], {}, None, 60_000),
        (np.float32, -(2.0**127), [2.0**127] * 2, {}, None, 2.0**127),
        (np.float32, 0, [1, 2, 4, 100], {"aggregator": "median"}, [1, 1, 1, 99], 3),
        (np.float32, 0, [0, 1, 2, 4, 9, 10], {"aggregator": {"type": "krum", "byzantine": 1}}, None, 2),
        (np.float32, 0, [5, 3, 7, 1], {"aggregator": {"type": "krum", "byzantine": 0}}, None, 5),
        # Bulyan picks 3, 2, 4, 1 and 5 of these; the three nearest their median are 2, 3 and 4.
        (np.float32, 0, [1, 2, 3, 4, 5, 50, -60], {"aggregator": RULES["bulyan"]}, None, 3),
        (np.float32, 0, [1, 100], {"filters": {"type": "zero", "norm": 1}}, [1, 3], 0.25),
        (np.float32, 0, [1, -100], {"filters": {"type": "clip", "norm": 2}}, None, -0.5),
    ],
)
def test_one_value(each_device, dtype, start, sent, method, examples, expected):
    got = each_device.round(*scalars(dtype, start), scalars(dtype, *sent), method, examples=examples)["w"]
    assert (got.dtype, got.shape, got.item()) == (dtype, (), expected)


def test_cancelling_values_give_one_file_in_any_order_of_arrival(each_device):
    updates = each_device.updates([[1e8], [1], [-1e8]])
    outcomes = [each_device.round([0], order) for order in itertools.permutations(updates)]
    assert len({outcome.bytes for outcome in outcomes}) == 1
    assert outcomes[0]["w"] == pytest.approx(1 / 3)


def test_tensors_are_matched_by_name_in_files_from_the_library(bench):
    paths = [bench.path(), bench.path()]
    safetensors.numpy.save_file({"a": f32([1]), "b": np.array([2.0])}, paths[0], {"note": 'é}"'})
    safetensors.numpy.save_file({"b": f32([4]), "a": np.array([3.0])}, paths[1])
    got = bench.round({"a": f32([0]), "b": f32([0])}, paths)
    assert (got["a"], got["b"]) == (2, 3)


@pytest.mark.parametrize("dtype", ["F16", "BF16"])
def test_every_finite_half_is_read_exactly(bench, dtype):
    values = np.arange(1 << 16, dtype=np.uint16).view(DTYPES[dtype])
    with np.errstate(invalid="ignore"):
        values = values[np.isfinite(values)]
    assert np.array_equal(bench.round(np.zeros(len(values)), [{"w": values}])["w"], values.astype(np.float32))


def test_trim_is_the_decimal_that_was_written(bench):
    sent = [[0]] * 71 + [[1000]] * 29
    assert bench.round([0], sent, {"aggregator": {"type": "trimmed_mean", "trim": 0.29}})["w"] == 0


def test_the_geometric_median_of_a_triangle(each_device):
    got = each_device.round([0, 0], [[0, 0], [4, 0], [0, 3]], {"aggregator": "geometric_median"})
    assert got["w"] == pytest.approx([0.696, 0.751], abs=5e-4)
    assert sum(got.result.weights.values()) == pytest.approx(1)


def test_the_geometric_median_can_be_one_of_the_deltas(each_device):
    got = each_device.round([0, 0], [[-5, 1], [1, 1], [9, 2]], {"aggregator": "geometric_median"})
    assert got["w"] == pytest.approx([1, 1], abs=1e-5)


@pytest.mark.parametrize(("offset", "unit"), [(1e4, 1 / 64), (0, 1e-30), (0, 1e25)])
def test_krum_chooses_rightly_where_float32_cancels_underflows_or_overflows(each_device, offset, unit):
    sent = [np.full(3000, offset + unit * value) for value in (0, 1, 2, 4, 9, 10)]
    got = each_device.round(np.zeros(3000), sent, {"aggregator": RULES["krum"]})
    assert got.measurements == {"chosen": ["s002"]}
    assert list(got.result.weights.values()) == [0, 0, 1, 0, 0, 0]


def test_an_enormous_delta_is_clipped_to_the_norm_and_not_to_zero(each_device):
    got = each_device.round(
        {"w": np.zeros(2)}, [{"w": np.array([3e200, 4e200])}], {"filters": {"type": "clip", "norm": 1}}
    )
    assert got["w"] == pytest.approx([0.6, 0.8])


def test_norms_span_weights_and_buffers_but_not_frozen_or_integer_tensors(each_device):
    model = {"w": f32([0]), "bn.running_mean": f32([0]), "fixed": f32([0]), "n": np.array(0)}
    sent = {"w": f32([3]), "bn.running_mean": f32([4]), "fixed": f32([99]), "n": np.array(99)}
    got = each_device.round(
        model, [sent], {"filters": [{"type": "clip", "norm": n} for n in (1, 2)], "frozen": "fixed"}
    )
    assert (got["w"], got["bn.running_mean"], got["fixed"], got["n"]) == (f32(0.6), f32(0.8), 0, 99)
    assert got.measurements == {
        "clipping_norm": 1,
        "clipped_count": 1,
        "clipping_norm_2": 2,
        "clipped_count_2": 0,
    }


def test_adaptive_norms_follow_their_quantiles_a_round_behind(bench):
    state, method = None, {"filters": [{"type": kind, "norm": "adaptive"} for kind in ("zero", "clip")]}
    for number in range(3):
        got = bench.round([0], [[10], [-10], [10], [1e6]], method, state=state)
        state = got.result.state
        # Three quarters of the peaks are within the estimate; of the norms, only the zeroed one.
        assert got.measurements == pytest.approx(
            {
                "zeroing_norm": 2 * 10 * 10 ** (0.23 * number) + 1,
                "zeroed_count": 1,
                "clipping_norm": math.exp(0.2 * 0.55 * number),
                "clipped_count": 3,
            }
        )
        assert got["w"] == pytest.approx(got.measurements["clipping_norm"] / 4)


def test_a_result_beyond_the_models_type_names_the_tensor(each_device):
    model, sent = {"a": np.zeros(2, "f2"), "b": np.zeros(2, "f2")}, {"a": f32([1, 1]), "b": f32([1, 60_000])}
    with pytest.raises(NotFinite, match="'b' of the result"):
        each_device.round(model, [sent, sent], {"aggregator": "sum"})


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("name", ["w", "running_var"])
def test_nan_in_an_unchecked_file_is_refused_by_site_and_tensor(each_device, rule, name):
    sent = [{name: f32([row, 2])} for row in range(6)] + [{name: f32([np.nan, 4])}]
    with pytest.raises(NotFinite, match=f"'{name}' of the update of 's006'"):
        each_device.round({name: f32([0, 0])}, sent, {"aggregator": RULES[rule]})


def test_a_shape_that_would_broadcast_is_refused(bench):
    with pytest.raises(TensorMismatch, match=r"'s001': tensor 'w' has shape \[1\]"):
        bench.round([0, 0, 0], [[1, 2, 3], [1]])


@pytest.mark.parametrize("keep", [0, 5, 20, -1])
def test_a_cut_off_file_is_refused(bench, keep):
    updates = bench.updates([[2, 4], [1, 1]])
    updates[1].source.write_bytes(updates[1].source.read_bytes()[:keep])
    with pytest.raises(MalformedFile, match="'s001'"):
        bench.round([0, 0], updates)


@pytest.mark.parametrize("examples", [0, -1, 1.5, math.nan, True])
def test_examples_must_be_a_positive_integer(bench, examples):
    with pytest.raises(Invalid, match="examples of 's000'"):
        bench.round([0], [[1]], examples=[examples])


def test_a_round_needs_updates_from_different_sites(bench):
    with pytest.raises(Invalid, match="no updates"):
        bench.round([0], [])
    with pytest.raises(Invalid, match="two updates are from 's000'"):
        bench.round([0], bench.updates([[1]]) * 2)

"""What real models bring: half precision, complex and fp8 tensors, other libraries' buffers, counts."""

import ml_dtypes
import numpy as np
import pytest

from fedmill.aggregation import State, aggregate
from fedmill.aggregation.editions import FIRST
from fedmill_client.errors import Invalid, InvalidSpec, TensorMismatch
from fedmill_client.wire import tensors
from tests.aggregation.rounds import ROBUST, RULES, f32

ADAM = {"optimizer": {"type": "adam", "lr": 0.003}}
ZERO = {"filters": [{"type": "zero", "norm": 10}]}
UPLOADS = {"aggregator": {"type": "sum", "of": "uploads"}}


def small_steps(bench, dtype, method, delta, **options):
    model, state = {"w": np.ones(3, dtype)}, None
    for _ in range(20):
        outcome = bench.round(model, [[delta] * 3], method, delta=True, state=state, **options)
        model, state = outcome.path, outcome.result.state
    return tensors.load(model)["w"]


@pytest.mark.parametrize("shards", [1, 3])
@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, np.float16])
@pytest.mark.parametrize(("method", "delta", "reached"), [(ADAM, 0.01, 1.0545), ({}, 0.0004, 1.008)])
def test_small_steps_add_up_in_half_precision(each_device, dtype, method, delta, reached, shards):
    weights = small_steps(each_device, dtype, method, delta, shards=shards)
    assert (weights.dtype, weights.tolist()) == (dtype, [float(dtype(reached))] * 3)


def test_a_run_of_the_first_edition_keeps_its_numbers_and_its_order(bench):
    assert small_steps(bench, ml_dtypes.bfloat16, ADAM, 0.01, edition=FIRST).tolist() == [1] * 3
    model = bench.save({"z": f32([0]), "a": f32([0])}, {"format": "pt"})
    header = tensors.map_file(bench.round(model, [model], edition=FIRST).path)[1]
    assert (header.order, header.metadata) == (("a", "z"), {})


def test_a_model_that_was_changed_by_hand_wins_over_its_master(bench):
    state = bench.round({"w": np.ones(2, np.float16)}, [[0.0004] * 2], delta=True).result.state
    outcome = bench.round({"w": np.float16([1, 5])}, [[0.0004] * 2], delta=True, state=state)
    assert outcome["w"].tolist() == np.float16([1.0008, 5]).tolist()


@pytest.mark.parametrize("name", ["bn/moving_variance", "bn/moving_mean:0", "batch_stats.BatchNorm_0.var"])
def test_running_statistics_skip_the_optimizer(bench, name):
    outcome = bench.round(
        {name: f32([0.05])}, [{name: f32([0.01])}], {"optimizer": {"type": "adam", "lr": 0.1}}
    )
    assert outcome[name] == f32(0.01)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("delta", [False, True])
def test_complex_weights_are_aggregated_as_pairs_of_reals(each_device, rule, delta):
    sent = np.random.default_rng(0).normal(size=(8, 5, 2)).astype(np.float32)
    method = {"aggregator": RULES[rule], "measurements": ["update_norm"], **ADAM}
    real, complex_ = (
        each_device.round({"w": files[0]}, [{"w": one} for one in files[1:]], method, delta=delta)
        for files in (sent, sent.view(np.complex64)[..., 0])
    )
    assert tensors.load(complex_.path)["w"].tolist() == real["w"].view(np.complex64)[:, 0].tolist()
    assert complex_.measurements == real.measurements


def test_fp8_must_be_frozen(bench):
    model = {"w": f32([0]), "base": np.ones(3, ml_dtypes.float8_e5m2)}
    with pytest.raises(TensorMismatch, match=r"'base' is F8_E5M2.*frozen"):
        bench.round(model, [model])


@pytest.mark.parametrize("method", [{"aggregator": "sum"}, UPLOADS])
@pytest.mark.parametrize("shards", [1, 2])
def test_a_zeroed_sites_integers_are_not_added(bench, method, shards):
    start, *sent = (
        {"sum": f32(a), "count": np.array(b)} for a, b in [(0, 0), (10, 5), (10, 5), (1e9, 10**6)]
    )
    outcome = bench.round(start, sent, method | {"filters": [{"type": "zero", "norm": 100}]}, shards=shards)
    assert (outcome["sum"], outcome["count"]) == (20, 10)


def test_krum_does_not_choose_a_zeroed_site(each_device):
    honest = [[1, 0], [-1, 0], [0, 1], [0, -1]]
    outcome = each_device.round([0, 0], [[1e6, 1e6], *honest], {"aggregator": RULES["krum"], **ZERO})
    assert (outcome["w"].tolist() in honest, outcome.result.weights["s000"]) == (True, 0)


@pytest.mark.parametrize("rule", ROBUST)
@pytest.mark.parametrize("honest", range(8))
def test_no_robust_rule_is_drawn_to_the_zeroed_sites(each_device, rule, honest):
    sent = [
        {"w": f32([3 if row < honest else 1e6]), "n": np.array(4 if row < honest else 999)}
        for row in range(7)
    ]
    outcome = each_device.round(
        {"w": f32([1]), "n": np.array(2)}, sent, {"aggregator": RULES[rule], **ZERO}, shards=2
    )
    assert (outcome["w"][0], outcome["n"]) == ((3, 4) if honest else (1, 2))


@pytest.mark.parametrize(
    ("method", "totals"), [({"aggregator": "sum"}, [30, -30, 90]), (UPLOADS, [30, 30, 30])]
)
def test_counts_over_several_rounds(each_device, method, totals):
    model, *sent = ({"w": f32([count]), "n": np.array(count)} for count in (0, 5, 10, 15))
    for total in totals:
        model = (outcome := each_device.round(model, sent, method)).path
        assert (outcome["w"][0], outcome["n"]) == (total, total)


def test_the_sum_of_uploads_takes_a_delta_for_the_values_that_it_stands_for(each_device):
    method = UPLOADS | {"measurements": ["update_norm"]}
    outcome = each_device.round(
        {"w": f32([10]), "n": np.array(10)}, [{"w": f32([-7]), "n": np.array(-7)}] * 9, method, delta=True
    )
    assert (outcome["w"][0], outcome["n"], outcome.measurements["update_norm_mean"]) == (27, 27, 3)
    with pytest.raises(InvalidSpec, match="optimizer: the sum of the uploads"):
        each_device.round([0], [[1]], UPLOADS | ADAM)


def epsilon_after(bench, methods, state=None):
    model = bench.save([0])
    for method in methods:
        result = aggregate(model, [model], bench.path(), method, state=state)
        state = result.state
    return result.measurements["epsilon"]


def private(multiplier, **more):
    return {"privacy": {"noise_multiplier": multiplier, "clip_norm": 1, **more}}


@pytest.mark.parametrize("first", [{}, {"optimizer": {"type": "sgd", "momentum": 0.5}}])
def test_the_privacy_account_outlasts_the_optimizer(bench, first):
    assert epsilon_after(bench, [private(4) | first] * 6 + [private(4) | ADAM] * 6) == pytest.approx(
        3.71, abs=0.005
    )
    with pytest.raises(Invalid, match="round 12 would pass it"):
        epsilon_after(bench, [private(4) | first] * 6 + [private(4, max_epsilon=3.7) | ADAM] * 6)


def test_the_privacy_account_outlasts_the_multiplier_and_opens_the_first_releases_state(bench):
    twelve = epsilon_after(bench, [private(4)] * 12)
    assert epsilon_after(bench, [private(2)] * 2 + [private(4)] * 4) == pytest.approx(twelve)
    assert epsilon_after(bench, [private(4)], State({"steps": 11})) == pytest.approx(twelve)

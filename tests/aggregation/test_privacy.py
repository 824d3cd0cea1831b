import numpy as np
import pytest
from scipy import optimize, special, stats

from fedmill.aggregation.method import Method
from fedmill.aggregation.method.privacy import Privacy
from fedmill_client.errors import InvalidSpec
from tests.aggregation.rounds import f32

PRIVACY = {"noise_multiplier": 1, "clip_norm": 1}


def exact_epsilon(multiplier, rounds, delta=1e-5):
    """The Gaussian mechanism's curve in closed form."""
    mu = rounds**0.5 / multiplier

    def excess(eps):
        return special.ndtr(mu / 2 - eps / mu) - np.exp(eps + special.log_ndtr(-mu / 2 - eps / mu)) - delta

    return optimize.brentq(excess, 0, mu * mu + 10 * mu)


@pytest.mark.parametrize("shards", [1, 3])
def test_noise_has_the_configured_deviation_and_spares_counters(each_device, tile_width, shards):
    tile_width(10_000)
    model = {"w": np.zeros(60_000, np.float32), "n": np.array(5), "fixed": f32([1])}
    method = {
        "privacy": {"noise_multiplier": 2, "clip_norm": 3},
        "frozen": "fixed",
        "measurements": "aggregate_norm",
    }
    sent = [{**model, "n": np.array(9)}] * 2
    first, second = (
        each_device.round(model, sent, method, updates_per_round=4, shards=shards) for _ in range(2)
    )
    assert stats.kstest(first["w"], "norm", (0, 2 * 3 / 4)).pvalue > 1e-9
    assert (first["n"], first["fixed"]) == (5, 1)
    assert first.measurements["aggregate_norm"] == pytest.approx(np.linalg.norm(first["w"]), rel=1e-5)
    tiles = np.concatenate([first["w"], second["w"]]).reshape(12, -1)
    assert np.abs(np.corrcoef(tiles) - np.eye(12)).max() < 0.07


def test_deltas_are_clipped_unweighted_and_divided_by_the_planned_count(each_device):
    method = {"privacy": {"noise_multiplier": 1e-3, "clip_norm": 5}}
    got = each_device.round([0, 0], [[30, 40], [1, 0]], method, examples=[1, 1000], updates_per_round=4)
    assert got["w"] == pytest.approx([1, 1], abs=0.01)
    assert got.result.weights == {"s000": 0.25, "s001": 0.25}


def test_a_round_measures_the_total_so_far(bench):
    assert bench.round([0], [[1]], {"privacy": PRIVACY}).measurements["epsilon"] == pytest.approx(
        4.38, abs=0.005
    )
    later = bench.round([0], [[1]], {"privacy": PRIVACY}, rounds_spent=9, shards=2)
    assert later.measurements["epsilon"] == pytest.approx(exact_epsilon(1, 10), rel=1e-3)


@pytest.mark.parametrize(
    ("multiplier", "rounds"), [(1, 1), (50, 1), (5, 300), (0.3, 50), (0.05, 1000), (0.001, 10**6)]
)
def test_epsilon_is_tight_and_never_too_low(multiplier, rounds):
    exact = exact_epsilon(multiplier, rounds)
    assert (
        exact * (1 - 1e-9)
        <= Privacy(noise_multiplier=multiplier, clip_norm=1).epsilon(rounds)
        <= exact * 1.005
    )


def test_the_budget_covers_the_rounds_before_the_one_that_would_pass_it():
    method = Method(privacy={**PRIVACY, "noise_multiplier": 4, "max_epsilon": 8})
    rounds = method.affordable_rounds(1000)
    assert exact_epsilon(4, rounds) <= 8 < exact_epsilon(4, rounds + 1)
    assert [method.affordable_rounds(limit) for limit in (3, rounds, rounds + 1)] == [3, rounds, rounds]
    assert Method(privacy=PRIVACY).affordable_rounds(1000) == Method().affordable_rounds(1000) == 1000


def test_shared_buffers_are_refused():
    layout = {"w": ("F32", (1,)), "bn.running_var": ("F32", (1,))}
    with pytest.raises(InvalidSpec, match=r"'bn\.running_var'.*frozen or local"):
        Method(privacy=PRIVACY).check_layout(layout)
    Method(privacy=PRIVACY, frozen="bn.*").check_layout(layout)

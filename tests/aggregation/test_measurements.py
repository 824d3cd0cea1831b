import json

import numpy as np
import pytest

from tests.aggregation.rounds import Requests, f32

SENT = [{"a": f32([3]), "running_mean": f32([4])}, {"a": f32([0]), "running_mean": f32([0])}]
SENT += [{"a": f32([-1]), "running_mean": f32([0])}]
MODEL = SENT[1]


def test_the_built_in_figures(each_device):
    method = {
        "filters": {"type": "clip", "norm": 2.5},
        "optimizer": {"type": "sgd", "lr": 7},
        "measurements": ["update_norm", "cosine", "aggregate_norm"],
    }
    got = each_device.round(MODEL, SENT, method, examples=[2, 1, 1]).measurements
    aggregate = np.array([2 * 1.5 - 1, 2 * 2]) / 4
    norm = np.linalg.norm(aggregate)
    assert got.pop("update_norm") == pytest.approx({"s000": 5, "s001": 0, "s002": 1})
    assert got.pop("cosine") == pytest.approx(
        {"s000": aggregate @ [3, 4] / 5 / norm, "s001": None, "s002": -0.5 / norm}
    )
    assert got == pytest.approx(
        {
            "clipping_norm": 2.5,
            "clipped_count": 1,
            "update_norm_mean": 2.75,
            "update_norm_std": np.std([5, 5, 0, 1]),
            "aggregate_norm": norm,
            "aggregate_min": 0.5,
            "aggregate_max": 1,
        }
    )


def test_a_model_without_floats_has_null_figures(bench):
    got = bench.round(
        {"n": np.array(0)}, [{"n": np.array(1)}], {"measurements": ["cosine", "aggregate_norm"]}
    )
    assert got.measurements == {
        "cosine": {"s000": None},
        "aggregate_norm": 0,
        "aggregate_min": None,
        "aggregate_max": None,
    }


@pytest.mark.parametrize("options", [{}, {"shards": 2, "wrap": Requests}])
def test_a_function_sees_unfiltered_deltas_weights_and_the_aggregate(bench, options):
    def everything(deltas, weights, aggregate):
        return {"deltas": deltas, "weights": weights, "aggregate": aggregate}

    method = {"filters": {"type": "zero", "norm": 2}, "measurements": [everything]}
    got = bench.round({**MODEL, "a": f32([1])}, SENT, method, examples=[2, 1, 1], **options).measurements
    assert got["deltas"]["s000"] == {"a": [2], "running_mean": [4]}
    assert got["weights"] == {"s000": 2, "s001": 1, "s002": 1}
    assert got["aggregate"] == {"a": [-0.75], "running_mean": [0]}
    assert not [path for path in bench.directory.iterdir() if path.is_dir()]


def test_weights_are_optional_under_a_rule_that_has_none(bench):
    def weighed(deltas, weights="none"):
        return {"seen": weights}

    assert bench.round(MODEL, SENT, {"aggregator": "median", "measurements": [weighed]}).measurements == {
        "seen": "none"
    }


def test_a_faulty_measurement_is_recorded_and_fails_nothing(bench):
    def raises(deltas):
        raise RuntimeError("no\0good")

    def no_mapping(aggregate):
        return 3

    def collides(aggregate):
        return {"cosine": 1}

    def scribbles(deltas, aggregate):
        deltas["s000"]["a"][:] = aggregate["a"][:] = np.nan
        return {"odd": [np.float32("inf"), deltas["s000"]["a"][0]]}

    got = bench.round(MODEL, SENT, {"measurements": ["cosine", raises, no_mapping, collides, scribbles]})
    assert got.bytes == bench.round(MODEL, SENT).bytes
    assert got.measurements["errors"].keys() == {"raises", "no_mapping", "collides"}
    assert got.measurements["errors"]["raises"] == r"RuntimeError: no\x00good"
    assert got.measurements["odd"] == [None, 3]
    assert json.loads(json.dumps(got.measurements, allow_nan=False)) == got.measurements

"""Auxiliary tensors take the rule's recipe, and nothing else of a round."""

import numpy as np
import pytest

from fedmill.aggregation.engine.aggregation import Update
from tests.aggregation.rounds import RULES, f32, federation

AUXILIARY = {"auxiliary": ["aux.*"]}
EXAMPLES = [5, 1, 9, 2, 7, 3, 4]


def beside(tensors, seed):
    """Far larger than the weights, so that any norm which took them in would show it."""
    random = np.random.default_rng(seed)
    return tensors | {
        "aux.control": f32(1e4 * random.normal(size=300)),
        "aux.half": (100 * random.normal(size=5)).astype(np.float16),
        "aux.count": random.integers(1000, size=4),
    }


@pytest.mark.parametrize("rule", RULES)
def test_they_change_neither_the_weights_nor_the_state_nor_a_measurement_and_shards_change_nothing(
    bench, rule
):
    method = {
        "aggregator": RULES[rule],
        "filters": [{"type": "zero", "norm": 50}, {"type": "clip", "norm": "adaptive"}],
        "optimizer": {"type": "adam", "lr": 0.1},
        "measurements": ["update_norm", "cosine", "aggregate_norm"],
    }
    model, sent = federation()
    plain = bench.round(model, sent, method, examples=EXAMPLES)
    model, sent = beside(model, 9), [beside(update, seed) for seed, update in enumerate(sent)]
    whole, sharded = (
        bench.round(model, sent, method | AUXILIARY, examples=EXAMPLES, shards=shards) for shards in (1, 3)
    )
    assert whole.bytes == sharded.bytes
    assert (whole.measurements, whole.bytes[1]) == (plain.measurements, plain.bytes[1])
    for name, expected in plain.tensors.items():
        np.testing.assert_array_equal(whole[name], expected)
    assert (whole["aux.control"] != model["aux.control"]).all()


def one_round(bench, rows, method, **options):
    """Each row is a weight, and the value of both auxiliary tensors. They start at 0 and 10."""

    def tensors(weight, value):
        return {"w": f32([weight]), "aux.c": f32([value]), "aux.n": np.array([value])}

    outcome = bench.round(tensors(0, 10), [tensors(*row) for row in rows], method | AUXILIARY, **options)
    return [outcome[name].item() for name in ("w", "aux.c", "aux.n")]


ZERO = {"filters": {"type": "zero", "norm": 5}}


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        ({}, [25.75, 40, 40]),
        ({"optimizer": {"type": "sgd", "lr": 2}}, [51.5, 40, 40]),
        ({"filters": {"type": "clip", "norm": 1}}, [0.75, 40, 40]),
        (ZERO, [0.75, 40, 40]),
        (ZERO | {"aggregator": "sum"}, [3, 130, 130]),
        ({"aggregator": {"type": "sum", "of": "uploads"}}, [103, 160, 160]),
        ({"aggregator": "median"}, [1.5, 25, 25]),
        (ZERO | {"aggregator": "median"}, [1, 20, 20]),
        ({"frozen": ["aux.c"]}, [25.75, 10, 40]),
    ],
)
def test_cases_worked_by_hand(bench, method, expected):
    assert one_round(bench, [(0, 10), (1, 30), (2, 20), (100, 100)], method) == expected


def test_a_robust_rule_that_is_left_with_no_update_leaves_them_unchanged(bench):
    assert one_round(bench, [(50, 1), (60, 2), (70, 3)], ZERO | {"aggregator": "median"}) == [0, 10, 10]


def test_krum_chooses_by_the_weights_alone_and_takes_that_sites_floats(bench):
    rows = [(0, 1), (2, 2), (3, 9000), (4, 4), (50, 5)]
    assert one_round(bench, rows, {"aggregator": {"type": "krum", "byzantine": 1}}) == [3, 9000, 4]


def test_a_stale_update_counts_with_its_own_values_undiscounted(bench):
    def file(weight, value):
        return bench.save({"w": f32([weight]), "aux.c": f32([value])})

    stale = Update("old", file(4, 4), 1, True, base=file(0, 2), staleness=3)
    outcome = bench.round(file(0, 10), [stale, Update("new", file(0, 20), 1)], AUXILIARY, asynchronous=True)
    assert (outcome["w"].item(), outcome["aux.c"].item()) == (1, 13)

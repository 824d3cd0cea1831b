import ml_dtypes
import numpy as np
import pytest

from tests.aggregation import reference
from tests.aggregation.rounds import RULES

FLOATS = [np.float32, np.float32, np.float64, np.float16, ml_dtypes.bfloat16]
INTEGERS = [np.int64, np.int32, np.int8, np.uint16, np.uint64, np.bool_]
FILTERS = [
    [],
    [],
    [{"type": "clip", "norm": 9.0}],
    [{"type": "zero", "norm": 6.0}, {"type": "clip", "norm": 12.0}],
]


def random_round(random):
    def pick(choices):
        return choices[random.integers(len(choices))]

    def shape():
        return tuple(random.integers(0, 8, size=random.integers(4)))

    model = {"dense": random.normal(size=random.integers(20, 200)).astype(pick(FLOATS))}
    for index in range(4):
        model[f"{index}.{pick(['weight', 'running_mean'])}"] = np.array(
            random.normal(size=shape()), pick(FLOATS)
        )
    model["counts"] = np.array(random.integers(100, size=shape()), pick(INTEGERS))

    def update():
        spread, own_types = random.uniform(0.2, 2.2), random.random() < 0.3
        return {
            name: np.array(
                random.normal(x.astype(float), spread, x.shape), pick(FLOATS) if own_types else x.dtype
            )
            if reference.is_float(x)
            else np.array(random.integers(2 if x.dtype == bool else 100, size=x.shape), x.dtype)
            for name, x in model.items()
        }

    sent = [update() for _ in range(random.integers(7, 20))]
    return model, sent, random.integers(1, 1000, len(sent)).tolist()


@pytest.mark.parametrize("rule", RULES)
def test_every_rule_matches_float64_over_shapes_types_and_tile_sizes(each_device, tile_width, rule):
    for seed in range(8):
        random = np.random.default_rng([seed, list(RULES).index(rule)])
        model, sent, examples = random_round(random)
        filters = FILTERS[seed % 4]
        tile_width(int(random.choice([37, 64, 100, 1 << 18])))
        got = each_device.round(
            model, sent, {"aggregator": RULES[rule], "filters": filters}, examples=examples
        )
        tensors = got.tensors
        for name, expected in reference.next_model(model, sent, examples, RULES[rule], filters).items():
            assert (tensors[name].dtype, tensors[name].shape) == (model[name].dtype, model[name].shape)
            if reference.is_float(expected):
                rounding = float(ml_dtypes.finfo(model[name].dtype).eps)
                slack = (
                    1e-5
                    if rule == "geometric_median"
                    else 1e-6
                    if "krum" in rule or rule == "bulyan"
                    else 1e-7
                )
                np.testing.assert_allclose(
                    tensors[name].astype(float), expected, rtol=rounding, atol=slack, err_msg=f"{seed} {name}"
                )
            else:
                np.testing.assert_array_equal(tensors[name], expected, err_msg=f"{seed} {name}")


def test_the_sorting_network_sorts_every_number_of_rows(bench):
    values = np.random.default_rng(0).normal(size=(130, 150)).astype(np.float32)
    model, updates = bench.save(np.zeros(150)), bench.updates(values)
    for n in [*range(1, 42), 63, 64, 65, 100, 127, 130]:
        ranked = np.sort(values[:n], axis=0).astype(float)
        for trim in (0.1, 0.3, 0.499):
            drop = int(trim * n + 1e-9)
            got = bench.round(model, updates[:n], {"aggregator": {"type": "trimmed_mean", "trim": trim}})
            np.testing.assert_allclose(got["w"], ranked[drop : n - drop].mean(axis=0), rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("rule", ["mean", "median", "multi_krum"])
def test_tensors_larger_than_a_tile_are_mapped_aligned_or_not(each_device, rule):
    random = np.random.default_rng(1)
    model, *sent = ({"w": random.normal(size=300_001).astype(np.float32)} for _ in range(10))
    updates = each_device.updates(sent)
    data = updates[2].source.read_bytes()
    length = int.from_bytes(data[:8], "little")
    updates[2].source.write_bytes(
        (length + 1).to_bytes(8, "little") + data[8 : 8 + length] + b" " + data[8 + length :]
    )
    got = each_device.round(model, updates, {"aggregator": RULES[rule]})
    np.testing.assert_allclose(
        got["w"], reference.next_model(model, sent, [1] * 9, RULES[rule])["w"], atol=3e-7
    )

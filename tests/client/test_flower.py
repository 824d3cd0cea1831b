"""The Flower adapter: against the real ``flwr``, and with clients that do what Flower's users do."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from fedmill_client import flower
from fedmill_client.errors import Invalid, TensorMismatch
from tests.examples.running import with_flower
from tests.support.programs import ROOT

TWO = [np.zeros(2), np.zeros(1)]


def one_site(stack, model=None, **spec):
    run = stack.new_run(model or flower.initial_model(TWO), sites=["a"], **spec)
    return run, stack.task(run, "a")


def fitting(fit):
    return SimpleNamespace(fit=fit)


@pytest.mark.long
def test_a_real_client_gives_the_numbers_that_it_gives_under_flower(embedded, tmp_path):
    with_flower(tmp_path, ROOT / "tests/examples/flower_strategies.py", embedded)
    results = json.loads((tmp_path / "results.json").read_text())
    assert results["version"] == "1.42.0"
    assert len({theirs[-1] for theirs, _ in results["strategies"].values()}) == 7
    for name, (theirs, ours) in results["strategies"].items():
        np.testing.assert_allclose(ours, theirs, rtol=1e-6, err_msg=name)


@pytest.mark.parametrize("names", [None, list("zyx:wvutsrqp")])
def test_arrays_keep_their_order_whatever_their_number_types_and_names(embedded, names):
    dtypes = ["float16", "int64", "float32", "float64"] * 3
    arrays = [np.full((2,) * (place % 3), place, dtype) for place, dtype in enumerate(dtypes)]
    run, task = one_site(embedded, flower.initial_model(arrays, names))

    def fit(parameters, config):
        return [array + place for place, array in enumerate(parameters)], 1, {}

    assert flower.answer(task, fitting(fit)).accepted
    for actual, array in zip(flower.parameters(run.wait().model().weights()), arrays, strict=True):
        np.testing.assert_array_equal(actual, array * 2, strict=True)


def test_numbers_become_metrics_and_the_rest_extras(embedded):
    run, task = one_site(embedded, evaluate={"every": 1})
    numbers = {"loss": 0.5, "steps": 3, "auc": np.float32(0.25), "norm": torch.tensor(2.0)}
    others = {"device": "cpu", "mask": b"\x00\xff", "converged": True, "stopped": np.False_}
    client = SimpleNamespace(
        fit=lambda parameters, config: (parameters, 7, numbers | others),
        evaluate=lambda parameters, config: (1.5, 4, numbers | others),
    )
    embedded.site("a").next_task(run.name, kinds="evaluate")
    flower.answer(task, client)
    flower.answer(embedded.task(run, "a", "evaluate"), client)

    [update], [report] = run.wait().tasks(1), run.model().tasks()
    assert (update.examples, update.metrics, update.extras) == (7, numbers, others)
    assert update.extras["converged"] is True
    assert (report.examples, report.metrics) == (4, numbers | {"loss": 1.5})
    assert report.extras == others | {"loss": 0.5}


def test_the_client_gets_the_runs_config_under_the_sites_own(embedded):
    _, task = one_site(embedded, config={"lr": 0.1, "epochs": 1, "salt": b"\x01"})
    seen = []

    def fit(parameters, config):
        seen.append(config)
        return parameters, 1, {}

    flower.answer(task, fitting(fit), {"epochs": 2, "server_round": task.round})
    assert seen == [{"lr": 0.1, "epochs": 2, "salt": b"\x01", "server_round": 1}]


class Counting:
    """Keeps its arrays between calls and changes them in place, as a client with a network does."""

    def __init__(self):
        self.arrays = [np.zeros(1), np.zeros(1), np.zeros(1), np.zeros(1)]

    def get_parameters(self, config):
        return self.arrays

    def fit(self, parameters, config):
        for own, given in zip(self.arrays, parameters, strict=True):
            own[:] = given + 1
        return self.arrays, 1, {}


def test_names_let_a_spec_freeze_tensors_and_keep_them_local(embedded):
    client = Counting()
    model = flower.initial_model(client, ["stem", "norm.scale", "head", "norm.running_var"])
    run, task = one_site(embedded, model, rounds=2, local=["*:norm.*"], frozen=["*:stem"])
    flower.answer(task, client)
    flower.answer(embedded.task(run, "a"), client)

    weights = run.wait().model().weights()
    assert {name: array.item() for name, array in weights.items()} == {"0:stem": 0, "2:head": 2}
    assert [array.item() for array in client.arrays] == [1, 2, 2, 2]
    assert not any(array.any() for array in model.values())
    with pytest.raises(Invalid, match="no array 1; if that one is local"):
        flower.parameters(weights)
    with pytest.raises(TensorMismatch, match="get_parameters must return all the arrays; it returned 0"):
        flower.answer(task, SimpleNamespace(get_parameters=lambda config: []))


def test_the_operator_hears_of_an_exception_but_not_its_message(embedded):
    run, task = one_site(embedded)
    with pytest.raises(KeyError, match="patient 17"):
        flower.answer(task, fitting(lambda parameters, config: {}["patient 17"]))
    assert run.tasks(1)[0].failure["reason"] == "fit raised KeyError"


def test_a_client_without_evaluate_does_not_hold_up_the_run(embedded):
    run, task = one_site(embedded, evaluate={"every": 1})
    client = SimpleNamespace(fit=lambda p, config: (p, 1, {}), evaluate=lambda p, config: (0.0, 0, {}))
    embedded.site("a").next_task(run.name, kinds="evaluate")
    flower.answer(task, client)
    assert not flower.answer(embedded.task(run, "a", "evaluate"), client).accepted
    assert (run.wait(60).state, run.model().metrics) == ("finished", {})
    assert "not implemented" in run.model().tasks()[0].failure["reason"]


def test_a_wrong_result_is_refused_by_its_cause_and_the_task_stays_open(embedded):
    _, task = one_site(embedded)
    for result, cause in [
        (None, "fit must return three things"),
        ((TWO, 1), "fit must return three things"),
        ((TWO[:1], 1, {}), "given 2 arrays and returned 1"),
        ((TWO * 2, 1, {}), "given 2 arrays and returned 4"),
        ((TWO[::-1], 1, {}), "shape"),
        ((TWO, 1.5, {}), "examples must be a positive integer"),
    ]:
        with pytest.raises(Invalid, match=cause):
            flower.answer(task, fitting(lambda parameters, config, result=result: result))
    assert flower.answer(task, fitting(lambda parameters, config: ([[1.0, 2.0], [3.0]], 1, {}))).accepted


def test_a_model_that_was_not_made_for_flower_is_refused(embedded):
    _, task = one_site(embedded, {"fc.weight": np.zeros(2)})
    with pytest.raises(Invalid, match=r"'fc\.weight' has no place .* flower\.initial_model"):
        flower.answer(task, Counting())
    with pytest.raises(Invalid, match="'0:b' has no place of its own"):
        flower.parameters({"0:a": TWO[0], "0:b": TWO[1]})


@pytest.mark.parametrize(
    ("source", "names", "cause"),
    [
        (SimpleNamespace(get_parameters=lambda config: []), None, "implement get_parameters"),
        (TWO, ["only"], "1 names for 2 arrays"),
        (Counting, None, "an instance of a NumPyClient, not a type"),
        (lambda context: Counting(), None, "an instance of a NumPyClient, not a function"),
    ],
)
def test_an_initial_model_names_what_it_lacks(source, names, cause):
    with pytest.raises(Invalid, match=cause):
        flower.initial_model(source, names)

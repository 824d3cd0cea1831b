"""Tensors that other federated systems get wrong, through the SDK, the coordinator and a worker."""

import itertools

import ml_dtypes
import numpy as np
import pytest
import torch

from fedmill_client.errors import Invalid, TensorMismatch
from tests.support.files import file_of, problem, put_update, values_of, w


def result(stack, model, updates, framework="numpy", examples=1, **spec):
    run = stack.new_run(model, sites=list(updates), **spec)
    assert stack.play(run, updates, examples=examples).state == "completed"
    return run.model().weights(framework)


def test_integer_counters_are_averaged_as_integers(stack):
    counter = result(
        stack, {"n": np.zeros((), np.int64)}, {"a": {"n": np.int64(10)}, "b": {"n": np.array(20)}}
    )["n"]
    assert (counter.dtype, counter.shape, counter) == (np.int64, (), 15)


@pytest.mark.parametrize(
    ("framework", "make"),
    [
        ("torch", lambda value: torch.full((2,), value, dtype=torch.bfloat16)),
        ("numpy", lambda value: np.full(2, value, ml_dtypes.bfloat16)),
    ],
)
def test_bfloat16_stays_bfloat16(embedded, framework, make):
    mean = result(embedded, {"w": make(0)}, {"a": {"w": make(1)}, "b": {"w": make(3)}}, framework)["w"]
    assert mean.dtype == make(0).dtype
    assert mean.tolist() == [2, 2]


def test_half_precision_does_not_overflow_with_many_examples(embedded):
    two = {"w": np.full(2, 2, np.float16)}
    mean = result(embedded, {"w": np.zeros(2, np.float16)}, {"a": two, "b": two}, examples=40_000)["w"]
    assert (mean.dtype, mean.tolist()) == (np.float16, [2, 2])


def test_a_float_may_arrive_in_any_float_type(embedded):
    mean = result(
        embedded, w(0), {"a": {"w": np.ones(1, np.float64)}, "b": {"w": np.full(1, 3, np.float16)}}
    )["w"]
    assert (mean.dtype, mean.tolist()) == (np.float32, [2])


def test_tied_weights_upload_and_stay_equal(embedded):
    def tied(value):
        return dict.fromkeys(["embed", "head"], torch.full((2, 2), value, requires_grad=True))

    mean = result(embedded, tied(0.0), {"a": tied(1.0), "b": tied(3.0)})
    assert mean["embed"].tolist() == mean["head"].tolist() == [[2, 2], [2, 2]]


@pytest.mark.parametrize("convert", [np.asarray, torch.from_numpy])
def test_a_transposed_array_has_the_values_that_the_user_sees(embedded, convert):
    transposed = convert(np.arange(6, dtype=np.float32).reshape(3, 2)).T
    assert result(embedded, {"w": np.zeros((2, 3), np.float32)}, {"a": {"w": transposed}})["w"].tolist() == [
        [0, 2, 4],
        [1, 3, 5],
    ]


def test_tensors_are_matched_by_name(embedded):
    one, ten = np.ones(1), np.full(1, 10.0)
    mean = result(
        embedded, {"a": 0 * one, "b": 0 * one}, {"a": {"a": one, "b": ten}, "b": {"b": ten, "a": one}}
    )
    assert (mean["a"], mean["b"]) == (1, 10)


def test_the_order_of_arrival_does_not_change_a_byte(stack):
    updates, digests = {"a": [1e8, 0], "b": [1, 0], "c": [-1e8, 0]}, set()
    for order in itertools.permutations(updates):
        run = stack.new_run(sites=list(updates))
        stack.play(run, {site: updates[site] for site in order})
        digests.add(run.model().sha256)
    assert len(digests) == 1


def test_a_running_variance_does_not_round_below_zero(embedded):
    examples = {"a": 1, "b": 7, "c": 3, "d": 11, "e": 13, "f": 29}
    run = embedded.new_run({"bn.running_var": np.ones(1, np.float32)}, sites=list(examples))
    for site, count in examples.items():
        embedded.task(run, site).submit({"bn.running_var": np.zeros(1, np.float32)}, examples=count)
    assert values_of(run.wait(), name="bn.running_var") == [0]


def test_a_delta_is_added_to_the_tasks_model(embedded):
    run = embedded.new_run(w(10, 20))
    embedded.task(run, "a").submit(w(1, 1), examples=1, delta=True)
    embedded.task(run, "b").submit(w(13, 23), examples=1)
    assert values_of(run.wait()) == [12, 22]


def test_frozen_tensors_are_carried_over_and_may_hold_infinity(embedded):
    model = w(0, 0) | {"mask": np.array([0, -np.inf], np.float32)}
    run = embedded.new_run(model, frozen=["mask"])
    embedded.task(run, "a").submit(w(1, 1) | {"mask": np.full(100_000, 5, np.float32)}, examples=1)
    body = file_of(w(3, 3) | {"mask": np.full(2, np.nan, np.float32)})
    assert put_update(embedded, embedded.task(run, "b"), body).status_code == 201
    assert (values_of(run.wait()), values_of(run, name="mask")) == ([2, 2], [0, -np.inf])
    assert run.round(1).bytes_uploaded < 1000


def test_local_tensors_are_in_no_model_and_no_upload(embedded):
    whole = w(1, 1) | {"head.w": np.ones(1, np.float32)}
    run = embedded.new_run(whole, sites=["a"], local=["head.*"])
    task = embedded.task(run, "a")
    assert list(task.weights()) == ["w"]
    assert "'head.w' is local" in problem(put_update(embedded, task, file_of(whole)), 422, "tensor_mismatch")
    assert task.submit(whole, examples=1).accepted
    assert list(run.wait().model().weights()) == ["w"]


def test_no_spec_overrides_never_send(embedded):
    whole = w(1, 1) | {"secret": np.ones(1, np.float32)}
    run = embedded.new_run(whole, sites=["a"])
    task = embedded.site("a", never_send="secret").next_task(run.name)
    with pytest.raises(TensorMismatch, match=r"'secret'.*never_send"):
        task.submit(whole, examples=1)
    assert embedded.site("a", never_send=["secret"]).task(task.id).state == "open"


def test_what_is_not_a_state_dict_is_named(embedded):
    task = embedded.task(embedded.new_run(), "a")
    with pytest.raises(Invalid, match="map names to tensors, and not be a list"):
        task.submit([torch.zeros(2)], examples=1)
    with pytest.raises(Invalid, match="'w' is a list"):
        task.submit({"w": [1.0, 2.0]}, examples=1)

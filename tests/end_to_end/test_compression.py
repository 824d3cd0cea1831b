"""Compressed deltas: smaller, with no change to a site's code, and with nothing lost in the long run."""

import numpy as np
import pytest

from tests.support.files import file_of, problem, put_update, values_of, w

SIZE = 100_000


@pytest.mark.parametrize(("form", "ratio", "error"), [("bf16", 1.99, 2**-8), ("int8", 3.9, 1 / 254)])
def test_an_update_shrinks_and_counters_and_buffers_stay_exact(stack, form, ratio, error):
    random = np.random.default_rng(0)
    start, step = random.normal(size=(2, SIZE)).astype(np.float32)
    exact = {
        "n": np.array(7, np.uint8),
        "bn.running_var": np.array([1e-12], np.float32),
        "flag": np.array([True]),
        "none": np.zeros(0, np.float32),
    }
    model = {
        "w": start,
        "scalar": np.array(1.0),
        **exact,
        "n": np.array(9, np.uint8),
        "bn.running_var": np.ones(1, np.float32),
    }
    run = stack.new_run(model, sites=["a"], compression=form)
    task = stack.task(run, "a")
    weights = task.weights()
    weights["w"] += step
    task.submit({"w": weights["w"], "scalar": np.array(3.0), **exact}, examples=1)

    result = run.wait().model().weights()
    assert 4 * SIZE / run.round(1).bytes_uploaded > ratio * 0.99
    assert np.abs(result["w"] - (start + step)).max() <= error * np.abs(step).max() * 1.01
    assert (result["n"], result["flag"], result["scalar"]) == (7, True, pytest.approx(3))
    assert result["bn.running_var"] == pytest.approx(1e-12, rel=1e-3, abs=0)


def test_what_rounding_leaves_out_arrives_later_even_across_restarts_and_late_updates(embedded):
    # In one block with 127, the step of int8 is 1, so 0.3 alone would be rounded away every time.
    run = embedded.new_run(w(0, 0), rounds=11, updates_per_round=1, compression="int8")
    for number in range(11):
        task = embedded.task(run, "a")  # A new client each time.
        if number == 4:
            embedded.play(run, {"b": [0, 0]}, delta=True)
        assert task.submit(w(127, 0.3), examples=1, delta=True).accepted == (number != 4)
    assert values_of(run.wait()) == [1270, 3]


def test_a_malformed_compressed_update_is_refused(embedded):
    integers, scales = np.zeros(300, np.int8), np.ones(2, np.float32)
    model = {"w": np.zeros(300, np.float32)}
    task = embedded.task(embedded.new_run(model, compression="int8"), "a")
    for tensors, delta, code in [
        ({"w": integers}, True, "tensor_mismatch"),
        ({"w": integers, "__scale__.w": scales[:1]}, True, "tensor_mismatch"),
        ({"w": integers, "__scale__.w": scales.astype(np.float16)}, True, "tensor_mismatch"),
        ({"w": integers, "__scale__.w": scales}, False, "tensor_mismatch"),
        ({**model, "__scale__.w": scales}, True, "tensor_mismatch"),
        ({"w": integers, "__scale__.w": scales * np.nan}, True, "not_finite"),
        ({"w": integers + 127, "__scale__.w": scales * 1e38}, True, "not_finite"),
    ]:
        assert "w'" in problem(put_update(embedded, task, file_of(tensors), delta=delta), 422, code)
    good = file_of({"w": integers, "__scale__.w": scales})
    problem(
        put_update(embedded, embedded.task(embedded.new_run(model), "a"), good, delta=True),
        422,
        "tensor_mismatch",
    )
    assert put_update(embedded, task, good, delta=True).status_code == 201

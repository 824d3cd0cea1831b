"""Secure rounds among simulated sites, which take turns."""

import threading

import numpy as np
import pytest

import fedmill
from fedmill_client import flower
from fedmill_client.errors import Conflict, Invalid

EXAMPLES = {"a": 10, "b": 3000, "c": 200, "d": 45}
SPEC = {"name": "masked", "rounds": 2, "sites": list(EXAMPLES), "secure": True, "seed": 1}
MODEL = {"w": np.ones(3, np.float32), "steps": np.int64([0])}


def train(task):
    weights, examples = task.weights(), EXAMPLES[task.site]
    update = {"w": weights["w"] * np.float32([0.5, -20, 1]) + examples, "steps": weights["steps"] + examples}
    return task.submit(update, examples=examples, metrics={"loss": 1 / examples})


def test_sites_that_take_turns_reach_the_plain_model_and_leave_no_thread():
    spec, receipts = SPEC | {"updates_per_round": 3}, []
    secure = fedmill.simulate(spec, MODEL, lambda task: receipts.append(train(task)))
    plain = fedmill.simulate(spec | {"secure": None}, MODEL, train)
    np.testing.assert_allclose(secure.model["w"], plain.model["w"], rtol=1e-6)
    assert secure.model["steps"] == plain.model["steps"]
    assert [round.metrics for round in secure.rounds] == [round.metrics for round in plain.rounds]
    assert [(receipt.accepted, receipt.round) for receipt in receipts] == [(True, 1)] * 3 + [(True, 2)] * 3
    for thread in threading.enumerate():
        if "secure round" in thread.name and "of masked" in thread.name:
            thread.join(30)
            assert not thread.is_alive()


@pytest.mark.long
def test_a_flower_client_needs_no_change():
    class Doubling:
        def fit(self, parameters, config):
            return [2 * array for array in parameters], 5, {"loss": 0.5}

    model = flower.initial_model([np.float32([1, -30])])
    result = fedmill.simulate(SPEC, model, lambda task: flower.answer(task, Doubling()), concurrency=2)
    np.testing.assert_allclose(flower.parameters(result.model)[0], [4, -120], rtol=1e-6)


@pytest.mark.long
def test_waiting_for_a_receipt_in_ones_turn_is_an_error_and_no_hang():
    with pytest.raises(Invalid, match="keep the receipt and read it later"):
        fedmill.simulate(SPEC, MODEL, lambda task: train(task).accepted)


@pytest.mark.long
def test_a_round_that_the_sites_withdraw_from_is_an_error_and_no_hang(caplog):
    def diverge(task):
        task.submit({**MODEL, "w": MODEL["w"] + (1e30 if task.site == "b" else 1)}, examples=1)

    with pytest.raises(Conflict, match="too few sites are left to open the sum"):
        fedmill.simulate(SPEC, MODEL, diverge)
    assert "under 8 bits" in caplog.text

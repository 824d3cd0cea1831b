"""Filters, rules, optimizers and privacy in a run: their state is kept with each model."""

import numpy as np
import pytest

from fedmill_client.errors import Conflict, Invalid, InvalidSpec
from tests.support.files import values_of, w

PRIVACY = {"noise_multiplier": 1.0, "clip_norm": 1.0, "delta": 1e-5}


def test_momentum_carries_from_round_to_round(stack):
    run = stack.new_run(rounds=3, sites=["a"], optimizer={"type": "sgd", "momentum": 0.5})
    for _ in range(3):
        stack.play(run, {"a": [1, 1]}, delta=True)
    assert [values_of(run, f"v{n}")[0] for n in (1, 2, 3)] == [1, 2.5, 4.25]


def test_an_adaptive_norm_carries_from_round_to_round(stack):
    run = stack.new_run(rounds=3, sites=["a"], filters=[{"type": "clip", "norm": "adaptive"}])
    norms = [stack.play(run, {"a": [10, 0]}, delta=True).measurements["clipping_norm"] for _ in range(3)]
    assert norms == pytest.approx([1, np.exp(0.16), np.exp(0.32)])


def test_a_round_records_its_measurements_and_device(stack):
    updates = {site: [value, 0] for site, value in zip("abcdef", (0, 1, 2, 4, 9, 3e38), strict=True)}
    method = {"aggregator": {"type": "krum", "byzantine": 1}, "measurements": ["update_norm", "cosine"]}
    run = stack.new_run(sites=list(updates), **method)
    round = stack.play(run, updates)
    assert values_of(run) == [2, 0]
    assert {one.site: one.weight for one in run.model().contributors if one.weight} == {"c": 1}
    assert {"update_norm", "cosine"} <= {name.partition(".")[0] for name in round.measurements}
    assert round.device == stack.admin.workers()[0].device


def test_a_result_that_is_not_finite_fails_the_round_and_pauses_the_run(stack):
    run = stack.new_run(aggregator={"type": "sum"})
    round = stack.play(run, {"a": [3e38, 0], "b": [3e38, 0]})
    assert (round.state, round.model, round.run_state) == ("failed", None, "paused")
    with pytest.raises(Conflict, match=r"round 1 failed.*'w'"):
        run.wait()

    assert stack.play(run.resume(), {"a": [1, 0], "b": [2, 0]}).number == 2
    assert (run.wait().latest, values_of(run)) == ("v1", [3, 0])


def test_a_private_run_finishes_before_it_passes_its_budget(stack):
    run = stack.new_run(rounds=10, privacy=PRIVACY | {"max_epsilon": 7})
    spent = [stack.play(run, {"a": [0, 0], "b": [0, 0]}).measurements["epsilon"] for _ in range(2)]
    assert spent == pytest.approx([4.38, 6.57], abs=0.01)
    assert (run.wait().completed_rounds, run.total_rounds, run.epsilon) == (2, 2, spent[1])
    assert "max_epsilon" in run.reason
    assert values_of(run) != [0, 0]


def test_privacy_that_is_spent_stays_spent_after_a_rollback(embedded):
    run = embedded.new_run(rounds=3, sites=["a"], privacy=PRIVACY, keep_updates=1)
    embedded.play(run, {"a": [0, 0]})
    with pytest.raises(Conflict, match="noise"):
        run.verify(1)
    run.pause().rollback("initial").resume()
    with pytest.raises(Invalid, match="share"):
        embedded.task(run, "a").submit(w(0, 0), examples=1, share=True)
    assert embedded.play(run, {"a": [0, 0]}).measurements["epsilon"] == pytest.approx(6.57, abs=0.01)


def test_a_private_run_that_could_not_work_is_refused_and_leaves_nothing(embedded):
    with pytest.raises(InvalidSpec, match="max_epsilon"):
        embedded.new_run(privacy=PRIVACY | {"max_epsilon": 1})
    with pytest.raises(InvalidSpec, match="running_var"):
        embedded.new_run(w(0) | {"bn.running_var": np.ones(1)}, name="shared-buffers", privacy=PRIVACY)
    assert "shared-buffers" not in [run.name for run in embedded.admin.runs.list()]

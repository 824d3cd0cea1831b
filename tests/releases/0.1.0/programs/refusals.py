"""The errors that a program written against 0.1.0 catches."""

import numpy as np
import pytest

from fedmill_client import errors


def w(*values):
    return {"w": np.array(values, np.float32)}


def test_a_token_is_unknown_or_not_enough(connect, site):
    with pytest.raises(errors.Unauthenticated):
        connect("no-such-token").whoami()
    with pytest.raises(errors.Forbidden):
        site("a").sites.create("another")


def test_an_operators_mistakes(admin, start):
    run = start()
    with pytest.raises(errors.NotFound, match="v9"):
        run.model("v9")
    with pytest.raises(errors.AlreadyExists, match=run.name):
        start(name=run.name)
    with pytest.raises(errors.InvalidSpec, match="dedline"):
        start(dedline=5)
    with pytest.raises(errors.Conflict):
        run.rollback("v0")
    with pytest.raises(errors.Invalid):
        admin.tokens.create("odd", "no-such-role")


def test_a_model_over_the_limit_leaves_no_run(admin, start):
    with pytest.raises(errors.TooLarge):
        start({"w": np.zeros(9 << 20, np.uint8)}, name="too-large")
    assert "too-large" not in [run.name for run in admin.runs.list()]


def test_what_was_not_kept_is_pruned(start, take):
    run = start(rounds=2, keep_models=1)
    for _ in range(2):
        take(run).submit(w(1, 1), examples=1)
    with pytest.raises(errors.Pruned):
        run.wait(60).model("v1").weights()
    with pytest.raises(errors.Pruned):
        run.verify(2)


@pytest.mark.parametrize(
    ("error", "cause", "answer"),
    [
        (errors.TensorMismatch, "'w'", {"weights": w(1, 2, 3)}),
        (errors.NotFinite, "'w'", {"weights": w(1, np.nan)}),
        (errors.Invalid, "examples", {"examples": 0}),
        (errors.ContractViolation, "loss", {"metrics": {}}),
        (errors.ContractViolation, "ssn.*nothing was sent", {"extras": {"ssn": 1}}),
    ],
)
def test_a_refused_update_can_be_mended(start, take, error, cause, answer):
    task = take(start(contract={"update": {"metrics": {"loss": "number"}, "blocked": ["ssn*"]}}))
    good = {"weights": w(1, 2), "examples": 1, "metrics": {"loss": 0.5}}
    with pytest.raises(error, match=cause):
        task.submit(**good | answer)
    assert task.submit(**good).accepted


def test_a_missing_tensor_is_blamed_on_never_send_only_if_that_withheld_it(start, take):
    model = {**w(0, 0), "secret": np.zeros(1, np.float32)}
    run = start(model)
    with pytest.raises(errors.TensorMismatch, match=r"'secret'.*never_send"):
        take(run, never_send=["sec*"]).submit(model, examples=1)
    with pytest.raises(errors.TensorMismatch, match="'secret'") as refusal:
        take(run, never_send=["other"]).submit(w(1, 1), examples=1)
    assert "never_send" not in str(refusal.value)


def test_an_answer_may_be_repeated_but_not_changed(start, site, take):
    task = take(start(sites=["a", "b"]))
    restarted = site("a").task(task.id)
    assert task.submit(w(1, 1), examples=1).accepted
    assert task.submit(w(1, 1), examples=1).accepted
    with pytest.raises(errors.AlreadyAnswered):
        task.submit(w(2, 2), examples=1)
    assert not restarted.submit(w(2, 2), examples=1).accepted


def test_waiting_fails_when_a_failed_round_pauses_the_run(start, take):
    run = start(sites=["a", "b"], aggregator="sum")
    for name in "ab":
        take(run, name).submit(w(3e38, 0), examples=1)
    with pytest.raises(errors.Conflict, match="paused"):
        run.wait(60)

"""``site_state`` and local tensors follow the model. Every task here comes from a new client, as after a restart."""

import shutil
from datetime import date
from types import SimpleNamespace

import numpy as np
import pytest

from fedmill_client import ValueType, flower
from fedmill_client.errors import AlreadyAnswered, Forbidden, Invalid, NotFinite
from fedmill_client.site import keeper
from tests.support.files import w


@pytest.fixture
def take(embedded, tmp_path):
    def take(run, kind="train", **options):
        return embedded.site("a", state_dir=tmp_path, **options).next_task(run.name, wait=60, kinds=kind)

    return take


@pytest.fixture
def play(embedded, take):
    def play(run, *numbers):
        """For each number, a round in which the site keeps it as its state and as its local tensor."""
        for number in numbers:
            task = take(run)
            task.submit({**w(1, 1), "head": np.array([number])}, examples=1, site_state={"n": number})
            embedded.ended(run, task.round)

    return play


def personal(stack, **spec):
    return stack.new_run(**{"rounds": 20, "updates_per_round": 1, "local": ["head"]} | spec)


def held(model):
    head = model.weights(local=True).get("head")
    return model.site_state and model.site_state["n"], head if head is None else head.item()


def files(folder):
    return list(folder.glob("kept/*/*.safetensors"))


def test_values_come_back_with_their_types_and_arrays_have_no_limit(embedded, take):
    run, types = (
        embedded.new_run(rounds=2, sites=["a"]),
        [ValueType(date, "date", date.isoformat, date.fromisoformat)],
    )
    large, plain = (
        np.arange(600_000.0).reshape(2, -1).T,
        {"when": date(2024, 2, 29), (1, 2): b"x", "f": np.float16(2)},
    )
    first = take(run, types=types)
    assert first.site_state is None
    first.submit(w(1, 1), examples=1, site_state={"moments": [large, np.array(True)], **plain})
    state = take(run, types=types).site_state
    for actual, expected in zip(state.pop("moments"), (large, np.array(True)), strict=True):
        np.testing.assert_array_equal(actual, expected, strict=True)
    assert (state, type(state["f"])) == (plain, np.float16)


@pytest.mark.parametrize(
    ("state", "cause"),
    [
        ([1], "must be a dict"),
        ({"x": {1}}, "site_state.x is a set"),
        ({"x": np.array(["text"])}, "has type str"),
        ({"x": np.ma.array([1], mask=[True])}, "masked array"),
    ],
)
def test_a_state_that_cannot_be_kept_is_refused_before_anything_leaves(embedded, take, state, cause):
    run = embedded.new_run()
    with pytest.raises(Invalid, match=cause):
        take(run).submit(w(1, 1), examples=1, site_state=state)
    assert run.round(1).accepted == 0


def test_a_late_update_does_not_move_the_state(embedded, take, play):
    run = personal(embedded)
    play(run, 1)
    slow = take(run)
    embedded.play(run, {"b": [2, 2]})
    assert not slow.submit({**w(1, 1), "head": np.array([2])}, examples=1, site_state={"n": 2}).accepted
    assert held(take(run)) == (1, 1)


def test_a_rollback_takes_the_state_back_and_an_older_model_is_scored_with_its_own(embedded, take, play):
    run = personal(embedded, evaluate={"every": 100})
    play(run, 1, 2, 3)
    run.pause().rollback("v1").resume()
    assert held(take(run)) == (1, 1)
    play(run, 4)
    run.evaluate("v2", "v3")
    scored = {}
    while not {"v2", "v3"} <= scored.keys():
        task = take(run, "evaluate")
        scored[task.model] = held(task)
        task.report(examples=1)
    assert (scored["v2"], scored["v3"], held(take(run))) == ((2, 2), (3, 3), (4, 4))
    run.pause().rollback("v0").resume()
    assert held(take(run)) == (None, None)


def test_under_async_a_state_counts_once_a_model_holds_its_update(embedded, take):
    run = personal(embedded, updates_per_round=2, mode="async")
    take(run).submit({**w(1, 1), "head": np.array([1])}, examples=1, site_state={"n": 1})
    second = take(run)
    assert (second.model, held(second)) == ("v0", (None, None))
    embedded.play(run, {"b": [1, 1]})
    second.submit({**w(1, 1), "head": np.array([2])}, examples=1, site_state={"n": 2})
    assert held(take(run)) == (1, 1)


def test_the_state_is_that_of_the_answer_that_counted(embedded, take):
    run = embedded.new_run(rounds=2)
    task, twin = take(run), take(run)
    with pytest.raises(NotFinite):
        task.submit(w(np.nan, 1), examples=1, site_state={"n": "refused"})
    assert task.submit(w(1, 1), examples=1, site_state={"n": "counted"}).accepted
    with pytest.raises(AlreadyAnswered):
        task.submit(w(2, 2), examples=1, site_state={"n": "again"})
    assert not twin.submit(w(3, 3), examples=1, site_state={"n": "twin"}).accepted
    embedded.play(run, {"b": [1, 1]})
    assert take(run).site_state == {"n": "counted"}


def test_having_kept_nothing_is_no_loss(embedded, take, play, caplog):
    run = personal(embedded)
    play(run, 1)
    task = take(run)
    assert task.weights().keys() == {"w"}
    task.weights(local=True)["head"] += 5
    task.submit(w(1, 1), examples=1)
    assert (held(take(run)), "is gone" in caplog.text) == ((None, 1), False)


@pytest.mark.parametrize("harm", ["removed", "cut short", "emptied"])
def test_a_state_that_is_gone_gives_one_warning(embedded, take, play, tmp_path, caplog, harm):
    run = personal(embedded)
    play(run, 1)
    (file,) = files(tmp_path)
    if harm == "removed":
        shutil.rmtree(tmp_path)
    else:
        file.write_bytes(file.read_bytes()[: -3 * (harm == "cut short")])
    assert held(take(run)) == (None, None)
    assert caplog.text.count(f"the state that goes with model v1 of run {run.name} is gone") == 1


def test_a_difference_is_added_to_the_local_tensor_that_was_kept(embedded, take, play, caplog):
    run = personal(embedded)
    take(run).submit({**w(1, 1), "head": np.array([5])}, examples=1, delta=True)
    assert "cannot keep the local tensor 'head': under delta=True" in caplog.text
    play(run, 10)
    take(run).submit({**w(1, 1), "head": np.array([5])}, examples=1, delta=True)
    assert held(take(run)) == (None, 15)


@pytest.mark.parametrize("limit", ["count", "bytes", "keep_models"])
def test_disk_use_is_bounded_but_a_model_with_an_alias_keeps_its_state(
    embedded, take, play, tmp_path, monkeypatch, limit
):
    monkeypatch.setattr(keeper, "ALWAYS_KEPT", 2)
    if limit != "keep_models":
        monkeypatch.setattr(keeper, *{"count": ("MOST_KEPT", 3), "bytes": ("MOST_BYTES", 1)}[limit])
    run = personal(embedded, keep_models=1 if limit == "keep_models" else None)
    play(run, 1)
    run.set_alias("good", "v1")
    play(run, 2, 3, 4, 5, 6)
    assert len(files(tmp_path)) == (3 if limit == "bytes" else 4)
    assert held(take(run)) == (6, 6)
    run.pause().rollback("good").resume()
    assert held(take(run)) == (1, 1)


def test_a_run_that_has_ended_makes_room_for_the_next(embedded, play, tmp_path, monkeypatch):
    ended, going = personal(embedded, rounds=3), personal(embedded)
    play(ended, 1, 2, 3)
    play(going, 1, 2, 3)
    monkeypatch.setattr(keeper, "ALWAYS_KEPT", 1)
    monkeypatch.setattr(keeper, "MOST_BYTES", 1)
    play(personal(embedded), 1)
    assert len(files(tmp_path)) == 1 + 3 + 1
    assert held(embedded.site("a", state_dir=tmp_path).model(ended.name)) == (3, 3)


def test_a_site_takes_home_the_latest_and_the_best_model_with_its_own_state(embedded, tmp_path, monkeypatch):
    monkeypatch.setattr(keeper, "ALWAYS_KEPT", 1)
    monkeypatch.setattr(keeper, "MOST_KEPT", 1)
    run = personal(embedded, rounds=4, sites=["a"], evaluate={}, best={"metric": "accuracy"})
    client = embedded.site("a", state_dir=tmp_path)
    with pytest.raises(Forbidden):
        client.model(run.name, "best")
    for task in client.tasks(run.name, ("train", "evaluate")):
        if task.kind == "train":
            n = task.round
            task.submit({**w(n, n), "head": np.array([n])}, examples=1, site_state={"n": n})
        else:
            task.report(examples=1, metrics={"accuracy": float(task.model == "v1")})
    run.wait(60)
    client = embedded.site("a", state_dir=tmp_path)
    latest, best = client.model(run.name), client.model(run.name, "best")
    assert (latest.weights()["w"][0], held(latest), best.weights()["w"][0], held(best)) == (
        4,
        (4, 4),
        1,
        (1, 1),
    )
    with pytest.raises(Invalid, match='"latest" or "best"'):
        client.model(run.name, "v2")


def test_a_site_that_asked_for_no_state_directory_goes_on_without_one(
    embedded, tmp_path, monkeypatch, caplog
):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "file"))
    run = personal(embedded)
    assert embedded.task(run, "a").submit({**w(1, 1), "head": np.array([1])}, examples=1).accepted
    assert "cannot keep its state" in caplog.text


def test_a_restarted_flower_client_gets_its_local_arrays_back(embedded, take):
    start = [np.zeros(1), np.zeros(1)]
    run = embedded.new_run(
        flower.initial_model(start, ["body", "head"]), rounds=3, sites=["a"], local=["*:head"]
    )
    given = []

    def fit(parameters, config):
        given.append([array.item() for array in parameters])
        return [parameters[0] + 1, parameters[1] + 10], 1, {}

    for _ in range(3):
        flower.answer(take(run), SimpleNamespace(get_parameters=lambda config: start, fit=fit))
    assert given == [[0, 0], [1, 10], [2, 20]]

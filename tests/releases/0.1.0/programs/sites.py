"""What a site could do with 0.1.0."""

import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest

from fedmill_client import SiteData, Transform, ValueType, errors, flower


def w(*values):
    return {"w": np.array(values, np.float32)}


def test_the_loop_trains_and_evaluates_until_the_run_ends(start, site):
    run = start(
        sites=["a", "b"], rounds=2, config={"step": 4}, evaluate={"every": 1}, best={"metric": "size"}
    )

    def work(name, sign, examples):
        done = []
        for task in site(name).tasks(run.name, kinds=("train", "evaluate")):
            weights = task.weights()["w"]
            if task.kind == "train":
                update = {"w": weights + sign * task.config["step"]}
                receipt = task.submit(update, examples=examples, metrics={"loss": np.float32(sign)})
                assert receipt.round == task.round
            else:
                receipt = task.report(examples=examples, metrics={"size": weights[0]})
            assert receipt.accepted
            done.append((task.kind, task.model))
        return sorted(done)

    with ThreadPoolExecutor() as pool:
        a, b = pool.map(work, "ab", (1, -1), (3, 1))
    assert a == b == [("evaluate", "v1"), ("evaluate", "v2"), ("train", "v0"), ("train", "v1")]
    assert (run.wait(60).state, run.best) == ("finished", "v2")
    assert run.model().weights()["w"].tolist() == [4, 4]
    assert run.model().metrics == {"size": 4}
    assert run.round(2).metrics == {"loss": 0.5}


def test_one_process_takes_a_task_and_another_does_it(start, site, take):
    run = start(rounds=2, deadline=600)
    taken = take(run)
    task = site("a").task(taken.id)
    assert (task.kind, task.state, task.run, task.site, task.model) == ("train", "open", run.name, "a", "v0")
    assert (task.round, task.rounds, task.completed_rounds, task.last_counted) == (1, 2, 0, None)
    assert 0 < (task.deadline - datetime.now(UTC)).total_seconds() <= 600
    assert task.submit(w(1, 2), examples=1).accepted
    assert take(run).last_counted == taken.id
    assert {one.name: one.state for one in site("a").runs.list()}[run.name] == "running"
    assert (site("a").whoami().role, site("a").whoami().site) == ("site", "a")


def test_progress_and_failure_reach_the_operator(start, take):
    run = start()
    task = take(run)
    assert task.progress(0.5, "epoch 1 of 2") is True
    assert run.tasks(1)[0].progress["fraction"] == 0.5
    assert run.tasks(1)[0].progress["message"] == "epoch 1 of 2"
    task.fail("no column 'age'", "age")
    (record,) = run.tasks(1)
    assert (record.state, record.failure["reason"], record.failure["field"]) == (
        "failed",
        "no column 'age'",
        "age",
    )


def test_being_late_is_no_error(start, site, take):
    run = start()
    task = take(run)
    run.cancel()
    assert task.progress() is False
    receipt = task.submit(w(1, 2), examples=1)
    assert not receipt.accepted
    assert receipt.reason
    assert site("a").next_task(run.name) is None
    assert list(site("a").tasks(run.name)) == []


def test_a_stale_update_counts_in_a_later_round(start, take):
    run = start(sites=["a", "b"], rounds=2, mode="async", updates_per_round=1)
    slow = take(run, "b")
    take(run, "a").submit(w(1, 1), examples=1)
    while run.refresh().latest != "v1":
        time.sleep(0.02)
    assert slow.submit(w(2, 2), examples=1, delta=True).round == 2
    assert [(one.site, one.base, one.staleness) for one in run.wait(60).model().contributors] == [
        ("b", "v0", 1)
    ]


def test_values_keep_their_types_both_ways(admin, connect, take):
    types = [ValueType(Fraction, "fraction", Fraction.as_integer_ratio, lambda parts: Fraction(*parts))]
    plain = {
        "all": [None, True, 2**70, 0.1, float("inf"), "blåbær\0", b"\xff", (1, [2]), {3: "three"}],
        "own": Fraction(1, 3),
    }
    values = {**plain, "array": np.arange(6, dtype=np.int16).reshape(2, 3), "scalar": np.float32(0.5)}
    spec = {"name": "values", "rounds": 1, "sites": ["a"], "config": values}
    run = connect(None, types=types).runs.create(spec, w(0, 0)).start()
    task = take(run, types=types)
    task.submit(w(1, 1), examples=1, metrics={"loss": float("nan")}, extras=values)
    (record,) = run.tasks(1)
    assert record.metrics == {"loss": None}
    for arrived in (task.config, record.extras):
        assert {key: repr(value) for key, value in arrived.items()} == {k: repr(v) for k, v in values.items()}
    assert admin.runs.get("values").tasks(1)[0]["extras"] == record["extras"]


def test_tensors_keep_their_types(start, take):
    dtypes = [np.float64, np.float32, np.float16, ml_dtypes.bfloat16, np.int64, np.int8, np.uint8, np.bool_]
    run = start({np.dtype(dtype).name: np.zeros((2, 1), dtype) for dtype in dtypes})
    task = take(run)
    task.submit({name: np.ones_like(tensor) for name, tensor in task.weights().items()}, examples=1)
    reached = {name: (t.dtype.name, t.tolist()) for name, t in run.wait(60).model().weights().items()}
    assert reached == {name: (name, [[1], [1]]) for name in (np.dtype(dtype).name for dtype in dtypes)}


def test_frozen_and_local_tensors_stay_behind(start, take):
    model = {**w(0, 0), "fixed": np.ones(1, np.float32), "head": np.ones(1, np.float32)}
    run = start(model, frozen=["fix*"], local=["head"])
    task = take(run)
    assert sorted(task.weights()) == ["fixed", "w"]
    task.submit({name: tensor + 2 for name, tensor in model.items()}, examples=1)
    reached = {name: tensor.tolist() for name, tensor in run.wait(60).model().weights().items()}
    assert reached == {"w": [2, 2], "fixed": [1]}


def test_a_site_reads_the_data_that_the_spec_describes(start, take, tmp_path):
    (tmp_path / "a.csv").write_text("age,name\n40,x\n2,y\n")
    total = Transform(lambda data: data["age"].sum(), {"age": "float32"})
    run = start(data={"uri": "file:{site}.csv", "type": {"age": "float32"}, "transform": "total"})
    assert take(run, data=SiteData(tmp_path, transforms={"total": total})).data() == 42

    run = start(data={"uris": {"a": "file:a.csv"}, "type": {"height": "float32"}})
    with pytest.raises(errors.DataError):
        take(run, data=SiteData(tmp_path)).data()
    assert run.tasks(1)[0].failure["field"] == "height"


def test_a_shared_local_model_is_scored_by_the_other_sites(start, site, take):
    run = start(sites=["a", "b"], evaluate={"cross_site": True})
    tasks = [take(run, name, ("train", "evaluate")) for name in "ab"]
    tasks[0].submit(w(2, 2), examples=1, share=True)
    tasks[1].submit(w(0, 0), examples=1)

    def score(name):
        for task in site(name).tasks(run.name, kinds=("evaluate",)):
            task.report(examples=1, metrics={"size": task.weights()["w"][0]})

    with ThreadPoolExecutor() as pool:
        list(pool.map(score, "ab"))
    rows = {row["trained_by"]: row["cells"]["b"]["metrics"] for row in run.wait(60).matrix().rows}
    assert rows == {None: {"size": 1}, "a": {"size": 2}}


def test_a_flower_client_is_a_site(start, take):
    class Doubling:
        def get_parameters(self, config):
            return [np.ones(2, np.float32)]

        def fit(self, parameters, config):
            return [2 * parameters[0]], 5, {"loss": 0.25}

    run = start(flower.initial_model(Doubling()))
    assert flower.answer(take(run), Doubling()).accepted
    assert flower.parameters(run.wait(60).model().weights())[0].tolist() == [2, 2]
    assert run.round(1).metrics == {"loss": 0.25}

import os
import re
import signal
import subprocess
import threading

import numpy as np
import pytest
import torch

import fedmill
from fedmill_client import Client
from fedmill_client.errors import Conflict, Invalid
from tests.support.files import w
from tests.support.processes import Process
from tests.support.stacks import FEDMILL

SPEC = {"name": "sim", "rounds": 3, "sites": list("abcdef")}


def add_one(task):
    task.submit({"w": task.weights("torch")["w"] + 1}, examples=1, metrics={"round": task.round})


def test_it_returns_the_rounds_and_the_final_model_and_ignores_the_environment(monkeypatch, tmp_path):
    monkeypatch.setenv("FEDMILL_DATABASE_URL", f"sqlite:///{tmp_path}/production.db")
    rounds, model = fedmill.simulate(SPEC, {"w": torch.zeros(2)}, add_one)
    assert [(round.accepted, round.metrics["round"]) for round in rounds] == [(6, 1), (6, 2), (6, 3)]
    assert torch.equal(model["w"], torch.full((2,), 3.0))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "keys", [{"sample": 3}, {"updates_per_round": 2}, {"sample": 4, "updates_per_round": 2}]
)
@pytest.mark.long
def test_the_seed_fixes_who_takes_part(keys):
    def taking_part(seed, concurrency):
        seen = set()

        def handle(task):
            seen.add((task.round, task.site))
            assert task.submit(w(1), examples=1).accepted

        fedmill.simulate(SPEC | keys | {"seed": seed}, w(0), handle, concurrency=concurrency)
        return seen

    assert taking_part(1, 1) == taking_part(1, 4) != taking_part(2, 1)


def test_a_sites_exception_is_raised_while_others_are_still_at_work():
    released = threading.Event()

    def handle(task):
        if task.site == "c":
            raise ZeroDivisionError("in training")
        released.wait(200)

    with pytest.raises(ZeroDivisionError, match="site 'c'"):
        fedmill.simulate(SPEC, w(0), handle, concurrency=6)
    released.set()


def test_a_round_that_can_never_close_is_an_error_and_not_a_hang():
    with pytest.raises(Conflict, match="5 of 6 updates; c has failed"):
        fedmill.simulate(SPEC, w(0), lambda task: task.fail("no data") if task.site == "c" else add_one(task))
    with pytest.raises(Conflict, match="paused: round 1 failed"):
        fedmill.simulate(
            SPEC | {"aggregator": {"type": "sum"}}, w(0), lambda task: task.submit(w(3e38), examples=1)
        )
    with pytest.raises(Invalid, match="list them"):
        fedmill.simulate(SPEC | {"sites": "*", "sample": 2}, w(0), add_one)


def test_a_data_directory_keeps_one_simulation_after_another(tmp_path):
    for name in ("first", "second"):
        result = fedmill.simulate(SPEC | {"name": name, "mode": "async"}, w(0), add_one, data_dir=tmp_path)
        assert result.model["w"] == np.float32(3)
    assert len([path for path in (tmp_path / "blobs").rglob("*") if path.is_file()]) == 8
    assert (tmp_path / "admin-token").stat().st_mode & 0o777 == 0o600


@pytest.mark.long
def test_the_demo_federates_to_within_three_points_of_pooling(tmp_path):
    output = subprocess.run(
        [*FEDMILL, "demo"],
        cwd=tmp_path,
        env=os.environ | {"COLUMNS": "100"},
        capture_output=True,
        text=True,
        check=True,
    ).stdout
    alone, federated, pooled = map(float, re.findall(r"([\d.]+)%", output)[-3:])
    assert alone + 5 < federated > pooled - 3
    assert pooled > 95
    assert not list(tmp_path.iterdir())


@pytest.mark.long
def test_the_demo_can_stay_up_until_ctrl_c(tmp_path):
    with Process([*FEDMILL, "demo", "--rounds", 1, "--stay"], log=tmp_path / "log", cwd=tmp_path) as demo:
        demo.wait_until(lambda: "Ctrl-C" in demo.output(), 120)
        url, token = re.search(r"Dashboard: (\S+)\nToken: (\S+)", demo.output()).groups()
        with Client(url, token) as admin:
            assert admin.runs.get("digits").state == "finished"
        os.kill(demo.pid, signal.SIGINT)
        assert demo.wait() == 0


def test_the_sites_scores_and_the_best_model_are_returned():
    def handle(task):
        if task.kind == "train":
            add_one(task)
        else:
            task.report(examples=1, metrics={"error": abs(task.weights()["w"][0] - 2)})

    result = fedmill.simulate(
        SPEC | {"evaluate": {}, "best": {"metric": "error", "mode": "min"}}, w(0), handle
    )
    assert [model.metrics.get("error") for model in result.models] == [None, 1, 0, 1]
    assert (result.best["w"], result.model["w"], len(result.matrix.sites)) == (2, 3, 6)

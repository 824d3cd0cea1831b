import math

import numpy as np
import pytest

from fedmill.federation.spec import parse_spec
from fedmill.federation.spec.schedule import config_at
from fedmill_client.errors import InvalidSpec
from tests.support.files import values_of, w

BASE = {"name": "x", "rounds": 5, "sites": ["a"], "config": {"lr": 7, "adam": {"beta": 0.9}, "on": True}}
STEPS = {"type": "steps", "values": {1: 0.1, 3: 0.01}}


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        (STEPS, [0.1, 0.1, 0.01, 0.01, 0.01, 0.01]),
        ({"type": "Steps", "values": {"4": 2}}, [7, 7, 7, 2, 2, 2]),
        ({"type": "linear", "from": 1, "to": 0}, [1, 0.75, 0.5, 0.25, 0, 0]),
        ({"type": "linear", "from": 1, "to": 2, "over": 1}, [1, 2, 2, 2, 2, 2]),
        ({"type": "cosine", "from": 2, "to": 0}, [2, 1 + math.sqrt(0.5), 1, 1 - math.sqrt(0.5), 0, 0]),
        ({"type": "exponential", "from": 1, "to": 0.001, "over": 4}, [1, 0.1, 0.01, 0.001, 0.001, 0.001]),
    ],
)
def test_each_type_gives_its_formulas_values(schedule, expected):
    spec = parse_spec(parse_spec(BASE | {"schedule": {"config.lr": schedule}}).model_dump(mode="json"))
    assert [config_at(spec.schedule, spec.config, step)["lr"] for step in range(1, 7)] == pytest.approx(
        expected
    )


def test_a_count_stays_an_integer_and_a_nested_number_is_reached():
    spec = parse_spec(
        BASE | {"schedule": {"config.lr": {"type": "linear", "from": 1, "to": 5}, "config.adam.beta": STEPS}}
    )
    assert repr(config_at(spec.schedule, spec.config, 3)) == "{'lr': 3, 'adam': {'beta': 0.01}, 'on': True}"


@pytest.mark.parametrize(
    ("key", "schedule", "words"),
    [
        ("config.lrr", STEPS, "did you mean 'config.lr'"),
        ("config.on", STEPS, "nor a number in config"),
        ("optimizer.lr", {"type": "linear", "from": 1, "to": 0}, "must stay above 0"),
        ("config.lr", {"type": "exponential", "from": 1, "to": 0}, "never reaches or crosses 0"),
        ("config.lr", {"type": "linear", "from": 1}, "to"),
        ("config.lr", {"type": "steps", "values": {0: 1}}, "values"),
        ("config.lr", {"type": "step"}, "steps"),
    ],
)
def test_an_impossible_schedule_is_refused_with_its_cause(key, schedule, words):
    with pytest.raises(InvalidSpec, match=f"^schedule.*{words}"):
        parse_spec(BASE | {"schedule": {key: schedule}})


def test_schedules_follow_the_lineage_in_training_scoring_and_verification(embedded):
    schedule = {"config.lr": STEPS, "optimizer.lr": {"type": "steps", "values": {2: 0.5, 3: 0.25}}}
    run = embedded.new_run(
        sites=["a"], rounds=9, config={"lr": 9, "note": "old"}, schedule=schedule, keep_updates=9
    )

    def play():
        task = embedded.task(run, "a")
        task.submit({"w": np.ones(2, np.float32)}, examples=1, delta=True)
        embedded.ended(run, task.round)
        assert task.spec["config"] == task.config
        return task.config["lr"], values_of(run)[0]

    assert [play() for _ in range(3)] == [(0.1, 1), (0.1, 1.5), (0.01, 1.75)]
    run.pause().rollback("v1").resume()
    assert [play() for _ in range(2)] == [(0.1, 1.5), (0.01, 1.75)]
    assert run.verify(2).state == "confirmed"

    with pytest.raises(InvalidSpec, match=r"config\.lr: follows the run's schedule"):
        run.update_config({"lr": 3})
    run.update_config({"note": "new"}).evaluate("v0", "v3", "v4")
    for lr in (0.1, 0.01, 0.1):
        task = embedded.task(run, "a", ["evaluate"])
        assert task.config == {"lr": lr, "note": "new"}
        task.report(examples=1)


def test_an_async_round_has_the_values_of_its_place_in_line(embedded):
    schedule = {"config.lr": {"type": "linear", "from": 1, "to": 3}}
    run = embedded.new_run(mode="async", rounds=3, updates_per_round=1, config={"lr": 0}, schedule=schedule)
    for site in "aba":
        embedded.task(run, site).submit(w(1, 1), examples=1)
    assert [round.settings["config"]["lr"] for round in run.wait(30).rounds()] == [1, 2, 3]

"""Reports, ``best``, the end of an evaluated run, and the cross-site matrix."""

import csv
import io
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from fedmill_client.errors import AlreadyAnswered, Conflict
from tests.support.files import values_of, w

BOTH = ("train", "evaluate")
BEST = {"evaluate": {}, "best": {"metric": "score"}}


def drive(stack, run, score, train=lambda task: {"weights": w(task.round, 0)}, sites="ab"):
    """Runs sites that train and evaluate. Returns what each was asked to do."""
    clients = [stack.site(site) for site in sites]
    for client in clients:
        client.next_task(run.name, kinds=BOTH)

    def loop(client):
        seen = []
        for task in client.tasks(run.name, BOTH):
            seen.append((task.kind, task.model))
            if task.kind == "train":
                task.submit(**train(task), examples=1)
            else:
                task.report(examples=1 if task.site == "a" else 3, metrics={"score": score(task)})
        return seen

    with ThreadPoolExecutor() as pool:
        return list(pool.map(loop, clients))


@pytest.mark.parametrize(
    ("scores", "mode", "best"),
    [((0.5, 0.6, 0.9), "max", "v3"), ((0.5, 0.9, 0.9), "max", "v2"), ((0.5, 0.6, 0.9), "min", "v1")],
)
def test_any_model_can_be_best_and_the_older_wins_a_tie(stack, scores, mode, best):
    run = stack.new_run(rounds=3, evaluate={}, best={"metric": "score", "mode": mode}, keep_models=1)
    drive(stack, run, lambda task: scores[int(task.model[1:]) - 1])
    assert (run.refresh().state, run.best, run.reason) == ("finished", best, None)
    assert values_of(run, "best") == [int(best[1:]), 0]


def test_every_nth_model_and_the_last_are_scored_before_training_goes_on(stack):
    run = stack.new_run(rounds=3, evaluate={"every": 2})
    seen = drive(stack, run, lambda task: {"a": 0.0, "b": 1.0}[task.site])
    assert (
        seen[0]
        == seen[1]
        == [("train", "v0"), ("train", "v1"), ("evaluate", "v2"), ("train", "v2"), ("evaluate", "v3")]
    )
    assert [model.metrics for model in run.models()] == [{}, {}, {"score": 0.75}, {"score": 0.75}]
    assert {task.site: task.metrics["score"] for task in run.model("v3").tasks()} == {"a": 0, "b": 1}


def test_no_round_waits_for_reports_and_too_few_make_no_best(stack):
    run = stack.new_run(rounds=2, **BEST)
    assert stack.site("a").next_task(run.name, kinds=["evaluate"]) is None
    for _ in range(2):
        stack.play(run, {"a": [1, 1], "b": [1, 1]})
    assert run.refresh().state == "running"
    assert "for a to report on v2" in run.waiting_for
    for task in stack.site("a").tasks(run.name, ["evaluate"]):
        task.report(examples=1, metrics={"score": 1})
    assert (run.refresh().state, run.best, [model.reports for model in run.models()]) == (
        "finished",
        None,
        [0, 1, 1],
    )


def test_the_run_finishes_at_the_deadline_if_a_site_never_reports(stack):
    run = stack.new_run(sites=["a"], evaluate={"deadline": 600})
    stack.task(run, "a", BOTH).submit(w(1, 1), examples=1)
    silent = stack.task(run, "a", BOTH)
    stack.pass_time(run, 600)
    assert "evaluate.deadline" in run.wait().reason
    assert not silent.report(examples=1).accepted


def test_a_run_does_not_wait_for_a_site_that_never_asked_or_cannot_score(embedded):
    unasked = embedded.new_run(sites=["a"], **BEST)
    embedded.play(unasked, {"a": [1, 1]})
    assert unasked.wait(30).reason == "no site asked for evaluate tasks"

    run = embedded.new_run(sites=["a"], **BEST)
    embedded.task(run, "a", BOTH).submit(w(1, 1), examples=1)
    embedded.task(run, "a", BOTH).fail("no held-out data")
    assert (run.wait(30).best, run.model().tasks()[0].state) == (None, "failed")


def test_a_report_is_counted_once_and_only_answers_an_evaluate_task(stack):
    run = stack.new_run(rounds=2, sites=["a"], evaluate={})
    train = stack.task(run, "a", BOTH)
    with pytest.raises(Conflict, match=r"task\.submit"):
        train.report(examples=1)
    train.submit(w(1, 1), examples=1)
    task = stack.task(run, "a", BOTH)
    with pytest.raises(Conflict, match=r"task\.report"):
        task.submit(w(1, 1), examples=1)
    assert all(task.report(examples=2, metrics={"score": np.float32(0.5)}).accepted for _ in range(2))
    with pytest.raises(AlreadyAnswered):
        task.report(examples=2, metrics={"score": 0.6})
    assert (run.model("v1").reports, run.model("v1").metrics) == (1, {"score": 0.5})


def test_the_matrix_has_best_latest_and_only_the_local_models_that_were_shared(stack):
    run = stack.new_run(
        w(0, 0) | {"fixed": np.ones(1)},
        rounds=2,
        frozen=["fixed"],
        keep_models=1,
        evaluate={"cross_site": True},
        best={"metric": "score", "mode": "min"},
    )

    def train(task):
        own = {"a": 0.1, "b": 0.7}[task.site] * task.round
        return {"weights": w(own, 0), "share": task.site == "a" or task.round == 1}

    def score(task):
        weights = task.weights()
        return float(weights["w"][0] * weights["fixed"][0]) + (task.site == "b")

    drive(stack, run, score, train)
    matrix = run.matrix()
    assert [(row["model"], row["aliases"], row["trained_by"]) for row in matrix.rows] == [
        ("v1", ["best"], None),
        ("v2", ["latest"], None),
        ("local-a-2", [], "a"),
    ]
    cells = [[row["cells"][site]["metrics"]["score"] for site in matrix.sites] for row in matrix.rows]
    np.testing.assert_allclose(cells, [[0.4, 1.4], [0.8, 1.8], [0.2, 1.2]], rtol=1e-6)
    rows = list(csv.DictReader(io.StringIO(run.matrix_csv())))
    assert [float(row["metrics.score"]) for row in rows] == [value for row in cells for value in row]
    assert (rows[-1]["model"], rows[-1]["site"], rows[-1]["examples"]) == ("local-a-2", "b", "3")


def test_after_the_end_an_admin_can_ask_sites_that_follow_or_come_back(stack):
    run = stack.new_run(**BEST)
    drive(stack, run, lambda task: 0.5)
    with ThreadPoolExecutor() as pool:
        following = stack.site("a").tasks(run.name, BOTH, follow=True)
        first = pool.submit(next, following)
        time.sleep(0.2)
        run.evaluate("initial", "latest")
        first.result().report(examples=1, metrics={"score": 0.8})
    next(following).report(examples=1, metrics={"score": 0.1})
    for task in stack.site("b").tasks(run.name, BOTH):
        task.report(examples=1, metrics={"score": 0.3})
    assert [(row["model"], row["metrics"], row["open"]) for row in run.matrix().rows] == [
        ("v0", {"score": 0.55}, False),
        ("v1", {"score": 0.2}, False),
    ]
    assert (run.refresh().state, run.best, run.model("v1").reports) == ("finished", "v0", 2)


def test_more_rounds_can_be_added_while_the_last_reports_are_awaited(embedded):
    run = embedded.new_run(sites=["a"], evaluate={"cross_site": True})
    embedded.task(run, "a", BOTH).submit(w(1, 1), examples=1, share=True)
    embedded.ended(run, 1)
    run.change(rounds=2)
    drive(embedded, run, lambda task: 1, lambda task: {"weights": w(2, 2), "share": True}, "a")
    assert [row["model"] for row in run.matrix().rows] == ["v2", "local-a-2"]


def test_a_site_that_scores_more_slowly_than_rounds_go_by_still_trains_and_pins_few_models(embedded):
    run = embedded.new_run(rounds=50, updates_per_round=1, evaluate={}, keep_models=1)
    embedded.play(run, {"a": [1, 1]})
    scoring = embedded.task(run, "b", BOTH)
    for _ in range(11):
        embedded.play(run, {"a": [1, 1]})
    assert [model.name for model in run.models() if not model.pruned] == [
        f"v{n}" for n in (0, 1, *range(5, 13))
    ]
    scoring.report(examples=1)
    assert embedded.task(run, "b", BOTH).submit(w(1, 1), examples=1).round == 13
    assert embedded.task(run, "b", BOTH).kind == "evaluate"


def test_a_misspelt_metric_is_named_when_the_run_ends_without_a_best(embedded):
    run = embedded.new_run(evaluate={}, best={"metric": "scroe"})
    drive(embedded, run, lambda task: 1)
    assert run.refresh().reason == "there is no best, which needs 'scroe' from 2 sites; they reported 'score'"


@pytest.mark.parametrize(
    ("scores", "best"),
    [
        ({"v1": (0.2, 0.2), "v2": (0.9, 0.9)}, "v1"),
        ({"v1": (0.5, 0.5), "v2": (0.1, None)}, "v1"),
        ({"v1": (0.1, np.inf), "v2": (0.5, 0.5)}, "v2"),
        ({"v1": (0.5, np.nan), "v2": (0.1, np.nan)}, "v2"),
        ({"v1": (None, None), "v2": (None, None)}, None),
    ],
)
def test_a_loss_is_minimised_and_fewer_gaps_rank_first(stack, scores, best):
    run = stack.new_run(rounds=2, evaluate={}, best={"metric": "loss"})
    for model, losses in scores.items():
        stack.play(run, {"a": [1, 1], "b": [1, 1]})
        for task, loss in zip([stack.task(run, site, ["evaluate"]) for site in "ab"], losses, strict=True):
            assert (task.model, task.report(examples=1, metrics={"loss": loss}).accepted) == (model, True)
    assert (run.wait().best, run.spec["best"]["mode"]) == (best, "min")


def test_a_run_of_the_first_release_still_ranks_without_regard_to_gaps(embedded):
    run = embedded.new_run(rounds=2, evaluate={}, best={"metric": "loss"}, updates_per_round=1, start=False)
    embedded.sql("UPDATE runs SET edition = 1 WHERE name = :name", name=run.name)
    run.start()
    for losses in [(0.5, 0.5), (0.1, None)]:
        embedded.play(run, {"a": [1, 1]})
        for task, loss in zip([embedded.task(run, site, ["evaluate"]) for site in "ab"], losses, strict=True):
            task.report(examples=1, metrics={"loss": loss})
    assert run.wait().best == "v2"

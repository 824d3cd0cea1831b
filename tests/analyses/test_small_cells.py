"""A site's ``min_cell`` holds for what leaves it."""

import numpy as np
import pytest

from fedmill_client.analyses import small_cells
from tests.analyses.studies import Study, play

STATISTICS = {"type": "statistics", "by": "arm", "min_cell": 0, "fields": ["age", "flag", "ward"]}
CURVES = {"type": "kaplan_meier", "time": "age", "event": "died", "by": "arm", "min_cell": 0}


def cohort(rows, seed=0):
    random = np.random.default_rng(seed)
    return Study.of(
        {
            "arm": random.choice(["a", "b", "c"], rows, p=[0.6, 0.35, 0.05]),
            "ward": np.ma.array(
                random.choice(["x", "y", "z"], rows, p=[0.8, 0.17, 0.03]), mask=random.random(rows) < 0.02
            ),
            "age": np.where(random.random(rows) < 0.02, np.nan, random.normal(60, 10, rows)),
            "flag": (random.random(rows) < 0.04).astype(float),
            "died": random.random(rows) < 0.4,
        }
    )


def none_is_small(counts):
    return not np.isin(np.abs(counts), [1, 2, 3, 4]).any()


@pytest.mark.parametrize("rows", [40, 150, 900])
@pytest.mark.parametrize("site", range(3))
def test_statistics_send_no_small_count_and_none_that_differ_by_one(rows, site):
    played = play(STATISTICS, cohort(rows), min_cell=5)
    answers, below = [answers[site] for answers in played.answers], {}
    for request, answer in zip(played.requests, answers, strict=True):
        assert all(
            none_is_small(answer[name]) for name in ("sizes", "counts", "bins", "outside") if name in answer
        )
        for (field, line, *_), counts in zip(
            request.get("windows", ()), answer.get("windows", ()), strict=True
        ):
            below.setdefault((field, line), set()).update(counts.ravel().tolist())
    assert all(none_is_small(np.diff(sorted({0, *counts}))) for counts in below.values())
    first = answers[0]
    assert none_is_small(first["notes"][:, :2])
    assert none_is_small(first["moments"][1])  # The sums of a field of zeros and ones.
    for table in np.hsplit(first["counts"], [2, 4]):
        assert none_is_small(first["sizes"] - table.sum(axis=1))


def test_statistics_say_by_how_much_they_changed():
    study = cohort(900)
    guarded, free = play(STATISTICS, study, min_cell=5).result, play(STATISTICS, study).result
    assert (free["small_cells"], free["warnings"]) == (None, [])
    for name, change in guarded["small_cells"].items():
        summary = guarded["fields"][name]
        assert 900 - summary["count"] - summary["missing"] == change["withheld_at_most"] > 0
    change, age = guarded["small_cells"]["age"], guarded["fields"]["age"]
    below = [(study.columns["age"] < edge).sum() for edge in age["histogram"]["edges"][1:-1]]
    assert 0 < np.abs(np.cumsum(age["histogram"]["counts"])[:-1] - below).max() <= sum(change.values())
    assert f"'age' lacks at most {change['withheld_at_most']} rows" in guarded["warnings"][0]


def test_nothing_changes_where_no_cell_is_small():
    study = Study.of({"arm": np.tile(["a", "b"], 900), "score": np.arange(1800) % 5})
    analysis = {"type": "statistics", "by": "arm"}
    assert play(analysis, study, min_cell=5).result == play(analysis, study).result


@pytest.mark.parametrize("rows", [40, 200])
def test_curves_send_no_small_count_and_say_by_how_much_they_changed(rows):
    guarded, free = play(CURVES, cohort(rows), min_cell=5), play(CURVES, cohort(rows)).result
    assert all(
        none_is_small(array) for answers in guarded.answers for site in answers for array in site.values()
    )
    change = guarded.result["small_cells"]
    assert 0 < free["n"] - guarded.result["n"] <= change["withheld_at_most"]
    assert 0 <= guarded.result["dropped"] - free["dropped"] <= change["dropped_overstated_by_at_most"]
    ours, true = guarded.result["curves"]["a"], free["curves"]["a"]
    at_risk = dict(zip(true["times"], true["at_risk"], strict=True))
    errors = [abs(at_risk[time] - n) for time, n in zip(ours["times"], ours["at_risk"], strict=True)]
    assert 0 < max(errors) <= change["withheld_at_most"] + change["moved_at_most"]


@pytest.mark.parametrize(
    ("counts", "left"),
    [
        ([50, 2, 9], [47, 0, 9]),
        ([50, 4, 4], [48, 0, 0]),
        ([6, 1, 5], [0, 0, 5]),
        ([3, 1, 0], [0, 0, 0]),
        ([5, 0, 7], [5, 0, 7]),
    ],
)
def test_withheld_rows_hide_among_others(counts, left):
    cells = np.repeat(range(3), counts)
    assert np.bincount(cells[small_cells.kept(cells, 5)], minlength=3).tolist() == left

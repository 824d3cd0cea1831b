import json

import ml_dtypes
import numpy as np
import pytest

from tests.analyses import studies
from tests.analyses.references import check_statistics
from tests.analyses.studies import Study, play

OPEN = {"type": "statistics", "min_cell": 0}


def summary(values, **options):
    return play({**OPEN, **options}, Study.of({"x": values}), ring=True).result["fields"]["x"]


@pytest.mark.long
@pytest.mark.parametrize(
    ("study", "options", "rounds"),
    [
        (studies.gbsg2, {"by": "tgrade"}, 4),
        (studies.lung, {"by": "sex", "bins": 7}, 4),
        (studies.fair, {"by": "affairs", "fields": ["occupation", "age"]}, 4),
        (studies.randhie, {"quantiles": [0.01, 0.333, 0.99]}, 6),
        (studies.breast_cancer, {"bins": 50}, 4),
    ],
)
def test_statistics_equal_pandas(study, options, rounds):
    played = play({**OPEN, **options}, study())
    check_statistics(played.result, options, study())
    assert len(played.requests) <= rounds


SHAPES = {
    "a billion, give or take one": lambda r, n: 1e9 + r.normal(size=n),
    "whole numbers near a billion": lambda r, n: 10**9 + r.integers(-1, 2, n),
    "tiny": lambda r, n: r.normal(size=n) * 1e-18,
    "huge": lambda r, n: r.normal(size=n) * 1e28,
    "forty orders of magnitude": lambda r, n: 10 ** r.uniform(-20, 20, n) * r.choice([-1, 1], n),
    "mostly one value that is not round": lambda r, n: np.where(r.random(n) < 0.7, np.pi, r.normal(size=n)),
    "two clumps": lambda r, n: r.normal(size=n) + 1e6 * (np.arange(n) % 2),
    "one outlier": lambda r, n: np.append(r.normal(size=n - 1), 1e15),
    "float32": lambda r, n: r.choice([36.6, 37.1, 39.9], n).astype(np.float32),
    "float16": lambda r, n: r.normal(size=n).astype(np.float16),
    "bytes": lambda r, n: r.integers(200, 256, n).astype(np.uint8),
    "constant": lambda r, n: np.full(n, -0.1),
    "zero": lambda r, n: np.zeros(n),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("rows", [24, 3001])
def test_no_range_or_shape_needs_to_be_known(shape, rows):
    study = Study.of(
        {"x": SHAPES[shape](np.random.default_rng(0), rows), "odd": np.arange(rows) % 3 == 0}, "x"
    )
    played = play({**OPEN, "by": "odd"}, study, ring=True)
    check_statistics(played.result, {"by": "odd"}, study.but(x=study.columns["x"].astype(float)))
    assert len(played.requests) <= 11


def test_a_small_table_worked_by_hand():
    study = Study.of(
        {
            "age": np.ma.array([50, 61, 99, 70, 64, 55], mask=[0, 0, 1, 0, 0, 0]),
            "weight": np.array([1, 2, 3, 4, 5, 6], ml_dtypes.bfloat16),
            "smoker": np.ma.array([True, False, False, True, True, True], mask=[0, 0, 0, 0, 0, 1]),
            "stage": np.array([3, 1, 1, 3, 3, 3]),
        }
    )
    played = play(OPEN, study, type={"stage": {"dtype": "int64", "categories": [3, 2, 1]}})
    age, weight, smoker, stage = played.result["fields"].values()
    assert (age["count"], age["missing"], age["mean"]) == (5, 1, 60)
    assert age["std"] == pytest.approx(np.sqrt(242 / 4))
    assert age["quantiles"] == {"0.25": 55, "0.5": 61, "0.75": 64}
    assert weight["mean"] == 3.5
    assert smoker == {"count": 5, "missing": 1, "counts": {"false": 2, "true": 3}}
    assert stage["counts"] == {"3": 4, "2": 0, "1": 2}
    assert {"group": None, "field": "stage", "statistic": "category", "key": "1", "value": 2} in played.rows
    assert {"group": None, "field": "age", "statistic": "quantile", "key": "0.5", "value": 61} in played.rows


def test_dates_are_summarised_as_dates():
    days = np.datetime64("1969-12-01") + np.arange(102)
    days[-1] = "NaT"
    found = summary(days)
    assert (found["count"], found["missing"], found["mean"]) == (101, 1, "1970-01-20")
    assert found["quantiles"] == {"0.25": "1969-12-26", "0.5": "1970-01-20", "0.75": "1970-02-14"}
    edges = np.array(found["histogram"]["edges"], "datetime64[D]")
    assert found["histogram"]["counts"] == np.diff(np.searchsorted(days[:-1], edges)).tolist()


def test_no_figure_is_the_minimum_or_the_maximum():
    values = np.random.default_rng(0).lognormal(size=60).round(4)
    found = summary(values, quantiles=[0.001, 0.02, 0.98, 0.99])
    assert [value is None for value in found["quantiles"].values()] == [True, False, False, True]
    assert all(str(end) not in json.dumps(found) for end in (values.min(), values.max()))


def test_an_outlier_widens_one_bin_and_shows_only_its_order_of_magnitude():
    ordinary = np.random.default_rng(0).uniform(10, 90, 500)
    first, second = (summary(np.append(ordinary, far))["histogram"] for far in (200_000, 700_000))
    assert first == second
    assert first["edges"][:-1] == list(range(0, 100, 10))


def test_a_field_with_no_values_and_sites_with_no_rows():
    empty = {
        "mean": None,
        "std": None,
        "quantiles": dict.fromkeys(["0.25", "0.5", "0.75"]),
        "histogram": None,
    }
    assert summary(np.full(30, np.nan)) == {"count": 0, "missing": 30, **empty}
    assert summary(np.zeros(0)) == {"count": 0, "missing": 0, **empty}


def test_a_table_of_categories_takes_one_round():
    assert len(play(OPEN, Study.of({"died": np.arange(50) < 20})).requests) == 1

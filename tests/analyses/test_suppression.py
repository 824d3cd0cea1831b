"""What a reader of the result can work out, found by integer programming over all that it shows."""

import numpy as np
import pytest

from tests.analyses.studies import Study, play


def cohort(seed):
    random = np.random.default_rng(seed)
    rows = int(random.choice([12, 40, 150]))

    def gaps():
        return random.random(rows) < random.choice([0, 0.03, 0.2])

    def skewed(levels):
        shares = random.dirichlet(np.full(len(levels), 0.8))
        return np.ma.array(random.choice(list(levels), rows, p=shares), mask=gaps())

    columns = {
        "arm": skewed("abc"),
        "site": skewed("pqrs"),
        "age": np.ma.array(random.integers(40, 80, rows), mask=gaps()),
    }
    return Study.of(columns)


TYPE = {
    "arm": {"dtype": "string", "categories": list("abc"), "nullable": True},
    "site": {"dtype": "string", "categories": list("pqrs"), "nullable": True},
}


def figures(result, shape):
    """Each count with the unknown cells that it sums. Cells are field × group × (4 values, missing)."""
    parts = [(slice(None), result), *enumerate(result.get("groups", {}).values())]
    for group, part in parts:
        for field, summary in enumerate(part["fields"].values()):
            counts = summary["counts"].values() if "counts" in summary else summary["histogram"]["counts"]
            for cells, count in [*enumerate(counts), (4, summary["missing"]), (slice(4), summary["count"])]:
                weights = np.zeros(shape)
                weights[field, group, cells] = 1
                yield weights.ravel(), count


@pytest.mark.parametrize("by", [{}, {"by": "arm"}])
@pytest.mark.parametrize(
    "seed", [*range(3), *(pytest.param(seed, marks=pytest.mark.long) for seed in range(3, 15))]
)
def test_no_blanked_count_follows_from_the_others(seed, by):
    from scipy.optimize import LinearConstraint, milp

    study, analysis = cohort(seed), {"type": "statistics", "fields": ["site", "age"], "bins": 4, **by}
    shape = (2, 4 if by else 1, 5)
    shown = list(figures(play(analysis, study, TYPE).result, shape))
    truth = [count for _, count in figures(play({**analysis, "min_cell": 0}, study, TYPE).result, shape)]
    assert all(
        count in (None, true) and count not in range(1, 5)
        for (_, count), true in zip(shown, truth, strict=True)
    )

    if len(study.site) > 12:
        assert sum(count is not None for _, count in shown) >= 4

    # The reader also knows the number of rows, that fields share their groups, and that a blank
    # is not zero unless its whole line is blank.
    known = [(np.ones(np.prod(shape)), 2 * len(study.site), 2 * len(study.site))]
    for group in range(shape[1]):
        weights = np.zeros(shape)
        weights[0, group], weights[1, group] = 1, -1
        known.append((weights.ravel(), 0, 0))
    for index, ((weights, count), true) in enumerate(zip(shown, truth, strict=True)):
        least = min(true, any(other is not None for _, other in shown[index // 6 * 6 :][:6]))
        known.append((weights, least, np.inf) if count is None else (weights, count, count))
    constraints = LinearConstraint(*map(np.array, zip(*known, strict=True)))
    for (weights, count), true in zip(shown, truth, strict=True):
        if count is None and 0 < true < 5:
            ends = (
                sign * milp(sign * weights, constraints=constraints, integrality=1).fun for sign in (-1, 1)
            )
            assert any(abs(end - true) > 0.5 for end in ends)


def table(counts, **options):
    study = Study.of({"x": np.repeat(list(counts), list(counts.values()))})
    return play({"type": "statistics", **options}, study).result["fields"]["x"]


def test_a_small_count_takes_the_next_smallest_with_it_and_no_more():
    assert table({"a": 90, "b": 3, "c": 20}) == {
        "count": 113,
        "missing": 0,
        "counts": {"a": 90, "b": None, "c": None},
    }
    assert table({"a": 90, "b": 3, "c": 20}, min_cell=3)["counts"] == {"a": 90, "b": 3, "c": 20}
    assert table({"a": 90, "b": 3, "c": 4})["counts"] == {"a": 90, "b": None, "c": None}


def test_two_blanks_that_could_only_be_one_and_one_take_a_third():
    assert table({"a": 90, "b": 1, "c": 1, "d": 20})["counts"] == {"a": 90, "b": None, "c": None, "d": None}


def test_a_small_group_shows_no_figure_and_an_unrelated_group_shows_all():
    arm = np.repeat(["a", "b", "c"], [300, 200, 3])
    age = np.random.default_rng(0).uniform(40, 80, len(arm))
    result = play({"type": "statistics", "by": "arm", "bins": 2}, Study.of({"arm": arm, "age": age})).result
    a, b, c = (group["fields"]["age"] for group in result["groups"].values())
    assert (a["count"], a["mean"]) == (300, pytest.approx(age[:300].mean(), rel=1e-14))
    assert (b["count"], b["mean"]) == (None, pytest.approx(age[300:500].mean(), abs=b["rounded_to"] / 2))
    assert [c["count"], c["mean"], c["std"], *c["quantiles"].values()] == [None] * 6


@pytest.mark.parametrize("seed", range(5))
def test_the_groups_means_fit_more_than_one_value_of_a_blanked_count(seed):
    random = np.random.default_rng(seed)
    sex = np.repeat(["f", "m"], [120, 80])
    weight = random.normal(np.where(sex == "f", 65, 85), 8)
    weight[[0, 1, -1, -2, -3]] = np.nan
    result = play({"type": "statistics", "by": "sex"}, Study.of({"sex": sex, "weight": weight})).result
    overall, (f, m) = (
        result["fields"]["weight"],
        (group["fields"]["weight"] for group in result["groups"].values()),
    )
    assert (overall["count"], f["count"], m["count"]) == (195, None, None)
    fitting = [
        n
        for n in range(116, 120)
        if abs(n * f["mean"] + (195 - n) * m["mean"] - 195 * overall["mean"])
        <= (n * f["rounded_to"] + (195 - n) * m["rounded_to"]) / 2
    ]
    assert 118 in fitting
    assert len(fitting) > 1


def test_the_mean_of_whole_values_does_not_give_away_its_denominator_or_its_numerator():
    ages = np.ma.array(np.random.default_rng(0).integers(40, 80, 100), mask=np.arange(100) < 3)
    study = Study.of({"age": ages, "flag": (np.arange(100) < 3).astype(float)})
    age, flag = play({"type": "statistics"}, study).result["fields"].values()
    assert (age["count"], flag["count"]) == (None, 100)
    assert age["rounded_to"] > 1 / 96  # So some whole sum fits each count.
    assert all(quantile == round(quantile) for quantile in age["quantiles"].values())
    assert flag["rounded_to"] * 100 >= 4


@pytest.mark.parametrize(
    "counts",
    [
        {0: 90, 50: 3, 100: 20},
        {0: 90, 2.5: 3, 5: 20},
        {0: 3, 4: 60, 5: 60, 9: 20},
        {60: 3, 70: 30, 80: 70, 90: 70, 100: 29},
        {0: 97, 1: 3},
        {0: 1, 30: 35, 40: 57, 50: 7},
    ],
)
def test_the_mean_and_deviation_of_a_score_fit_another_value_of_a_blank_bin(counts):
    values, sizes = np.array(list(counts)), np.array(list(counts.values()))
    result = play({"type": "statistics"}, Study.of({"x": np.repeat(values, sizes)})).result
    shown = result["fields"]["x"]
    assert "'x' are rounded" in result["warnings"][0]
    bins = np.searchsorted(shown["histogram"]["edges"], values, "right") - 1
    small, large = sorted(
        (i for i, at in enumerate(bins) if shown["histogram"]["counts"][at] is None), key=sizes.__getitem__
    )
    sizes[[small, large]] += [1, -1]
    other = np.repeat(values, sizes)
    assert [other.mean(), other.std(ddof=1)] == pytest.approx(
        [shown["mean"], shown["std"]], abs=shown["rounded_to"] / 2
    )


def test_rounding_never_makes_a_score_look_constant():
    shown = table({0: 4, 1: 10})
    assert (shown["count"], shown["mean"], shown["std"]) == (14, None, None)


def test_a_quantile_between_two_scores_does_not_count_the_rows_below_it():
    assert table({0: 2, 1: 38}, quantiles=[0.05])["quantiles"] == {"0.05": 1}


@pytest.mark.parametrize("bins", [10, 1000])
@pytest.mark.parametrize("digits", [1, 6])
def test_blank_bins_of_a_measurement_leave_its_mean_exact(bins, digits):
    values = np.random.default_rng(0).normal(70, 12, 300).round(digits)
    result = play({"type": "statistics", "bins": bins}, Study.of({"x": values})).result
    assert None in result["fields"]["x"]["histogram"]["counts"]
    assert (result["fields"]["x"]["mean"], result["warnings"]) == (
        pytest.approx(values.mean(), rel=1e-14),
        [],
    )

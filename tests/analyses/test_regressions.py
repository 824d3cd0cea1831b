import numpy as np
import pytest

from fedmill_client.analyses import AnalysisError, design
from fedmill_client.analyses.regression import Regression
from fedmill_client.errors import DataError, PolicyError
from tests.analyses import studies
from tests.analyses.references import check_cox, check_glm, figures
from tests.analyses.studies import Study, play

MODELS = {
    "gaussian": {"type": "glm", "family": "gaussian", "outcome": "level"},
    "binomial": {"type": "glm", "family": "binomial", "outcome": "died"},
    "poisson": {"type": "glm", "family": "poisson", "outcome": "visits"},
    "cox": {"type": "cox", "time": "days", "event": "died"},
}
every_model = pytest.mark.parametrize("model", MODELS)
iterative = pytest.mark.parametrize("model", ["binomial", "poisson", "cox"])


def cohort(rows=600, seed=1):
    random = np.random.default_rng(seed)
    # Multiples of 2⁻²⁰, which an offset of 1e9 leaves exact.
    x, z, noise = np.round(random.normal(size=(3, rows)) * 2**20) / 2**20
    return Study.of(
        {
            "x": x,
            "z": z,
            "ward": random.choice(["a", "b", "c"], rows),
            "level": x - z / 2 + noise,
            "died": random.random(rows) < 1 / (1 + np.exp(-x)),
            "visits": random.poisson(np.exp(x / 2)),
            "days": np.ceil(random.exponential(30 * np.exp(-x))),
        }
    )


def fit(model, study, predictors=("x", "z", "ward"), **options):
    return play({**MODELS[model], "predictors": list(predictors)}, study, **options)


def failure(model, study, predictors=("x", "z", "ward"), **options):
    with pytest.raises(AnalysisError) as raised:
        fit(model, study, predictors, ring=True, **options)
    return raised.value


def slopes(played, key="estimate"):
    return np.array([c[key] for name, c in played.result["coefficients"].items() if name != "intercept"])


@pytest.mark.long
@pytest.mark.parametrize(
    ("study", "family", "outcome", "predictors", "rounds"),
    [
        (
            studies.diabetes,
            "gaussian",
            "target",
            ["age", "sex", "bmi", "bp", "s1", "s2", "s3", "s4", "s5"],
            3,
        ),
        (studies.lung, "gaussian", "wt.loss", ["age", "sex", "meal.cal", "ph.ecog"], 3),
        (studies.fair, "binomial", "affairs", ["rate_marriage", "age", "yrs_married", "occupation"], 7),
        (studies.gbsg2, "binomial", "cens", ["horTh", "age", "tgrade", "pnodes", "progrec"], 8),
        (studies.breast_cancer, "binomial", "target", ["mean radius", "mean area", "worst smoothness"], 13),
        (studies.randhie, "poisson", "mdvis", ["lncoins", "idp", "lpi", "physlm", "disea", "hlthp"], 8),
    ],
)
def test_glm_equals_statsmodels(study, family, outcome, predictors, rounds):
    analysis = {"type": "glm", "family": family, "outcome": outcome, "predictors": predictors}
    played = play(analysis, study())
    check_glm(played.result, analysis, study())
    assert len(played.requests) <= rounds


@pytest.mark.long
@pytest.mark.parametrize(
    ("study", "time", "event", "predictors"),
    [
        (studies.gbsg2, "time", "cens", ["horTh", "age", "menostat", "tsize", "tgrade", "pnodes", "progrec"]),
        (studies.rossi, "week", "arrest", ["fin", "age", "race", "wexp", "mar", "paro", "prio"]),
        (studies.lung, "time", "status", ["age", "sex", "ph.ecog", "meal.cal"]),
    ],
)
def test_cox_equals_lifelines_with_strata(study, time, event, predictors):
    analysis = {"type": "cox", "time": time, "event": event, "predictors": predictors}
    played = play(analysis, study())
    check_cox(played.result, analysis, study())
    assert len(played.requests) <= 9


def test_a_two_by_two_table_gives_the_odds_ratio_and_woolfs_error():
    exposed = np.repeat([True, True, False, False], [30, 10, 20, 40])
    died = np.repeat([True, False, True, False], [30, 10, 20, 40])
    played = fit("binomial", Study.of({"exposed": exposed, "died": died}), ["exposed"])
    assert figures(played.result, "estimate") == pytest.approx(np.log([20 / 40, 6]), rel=1e-12)
    assert slopes(played, "std_error") == pytest.approx(np.sqrt(1 / 30 + 1 / 10 + 1 / 20 + 1 / 40))
    assert [row["coefficient"] for row in played.rows] == ["intercept", "exposed"]
    assert [played.rows[1]["ci_low"], played.rows[1]["ci_high"]] == figures(played.result, "ci")[1].tolist()


@every_model
def test_the_size_of_a_chunk_does_not_matter(model, monkeypatch):
    whole, build = fit(model, cohort()), design.Design.__init__

    def in_small_chunks(self, *arguments):
        build(self, *arguments)
        self.chunk_rows = 7

    monkeypatch.setattr(design.Design, "__init__", in_small_chunks)
    for key in ("estimate", "std_error"):
        assert slopes(fit(model, cohort()), key) == pytest.approx(slopes(whole, key), rel=1e-10)


@every_model
@pytest.mark.parametrize(("offset", "unit"), [(1e9, 1), (0, 1e-18), (0, 1e24)])
def test_offsets_and_units_cost_no_accuracy(model, offset, unit):
    study = cohort()
    plain = fit(model, study)
    moved = study.but(x=study.columns["x"] * unit + offset, level=study.columns["level"] + offset)
    played = fit(model, moved, ring=True)
    for key in ("estimate", "std_error"):
        assert slopes(played, key) * [unit, 1, 1, 1] == pytest.approx(slopes(plain, key), rel=1e-9)
    assert len(played.requests) == len(plain.requests)


@every_model
def test_incomplete_rows_are_dropped_and_a_site_may_have_none_left(model):
    study = cohort()
    gaps = (study.site == 1) | (np.arange(600) % 9 == 0)
    played = fit(model, study.but(ward=np.ma.array(study.columns["ward"], mask=gaps)))
    assert (played.result["n"], played.result["dropped"]) == ((~gaps).sum(), gaps.sum())
    assert slopes(played) == pytest.approx(slopes(fit(model, study.where(~gaps))), rel=1e-12)


def with_outlier(study, size, **row):
    columns = {name: study.columns[name].copy() for name in ("x", *row)}
    for name, value in {"x": size, **row}.items():
        columns[name][0] = value
    return study.but(**columns)


@pytest.mark.parametrize(
    ("model", "size"),
    [(model, size) for model in ("binomial", "poisson", "cox") for size in (1e3, 1e6, 999_999_999, 1e12)]
    + [("binomial", 1e17), ("poisson", 1e17)],
)
def test_an_extreme_value_that_agrees_with_the_trend_is_not_separation(model, size):
    study = cohort()
    agreeing = with_outlier(study, -size, died=False, visits=0, days=40)
    if model == "cox":
        agreeing = with_outlier(study, size, died=True, days=0.5)
    played, without = fit(model, agreeing, ring=True), fit(model, study.where(np.arange(600) > 0))
    assert played.result["converged"]
    for key in ("estimate", "std_error"):
        assert slopes(played, key) == pytest.approx(slopes(without, key), rel=1e-6)


@iterative
@pytest.mark.parametrize("size", [1e6, 999_999_999, 1e11])
def test_an_extreme_value_against_the_trend_holds_its_coefficient_at_zero(model, size):
    study = cohort()
    played = fit(model, with_outlier(study, size, died=False, visits=0, days=40), ring=True)
    without = fit(model, study.where(np.arange(600) > 0), ["z", "ward"])
    assert played.result["converged"]
    assert -40 < slopes(played)[0] * size < 0
    assert slopes(played)[1:] == pytest.approx(slopes(without), abs=1e-4)


@iterative
@pytest.mark.parametrize("ward", ["a", "c"])
@pytest.mark.parametrize("rows", [60, 5000])
def test_a_category_with_no_events_is_named_as_separation(model, ward, rows):
    study = cohort(rows)
    spared = study.columns["ward"] == ward
    error = failure(
        model, study.but(died=study.columns["died"] & ~spared, visits=study.columns["visits"] * ~spared)
    )
    assert (error.reason, error.fields) == ("separation", ("ward",))
    assert "'ward[c]'" in error.detail


@pytest.mark.parametrize("offset", [0, 1e9])
@pytest.mark.parametrize("rows", [40, 800])
def test_a_threshold_that_decides_the_outcome_is_named_as_separation(offset, rows):
    study = cohort(rows)
    x = study.columns["x"]
    for model, changed in {"binomial": {"died": x > 0.3}, "cox": {"days": 10 - x}}.items():
        error = failure(model, study.but(x=x + offset, **changed), ["z", "x"])
        assert (error.reason, error.fields) == ("separation", ("x",))


def test_separation_by_two_fields_together_names_both():
    study = cohort()
    error = failure("binomial", study.but(died=study.columns["x"] > study.columns["z"]))
    assert (error.reason, error.fields) == ("separation", ("x", "z"))


@every_model
def test_collinearity_names_the_fields_involved_and_no_others(model):
    study = cohort()
    total = 0.1 * study.columns["x"] + 7 * (study.columns["ward"] == "b") + 3
    error = failure(model, study.but(total=total), ["x", "z", "ward", "total"])
    assert (error.reason, error.fields) == ("collinearity", ("x", "ward", "total"))


@every_model
@pytest.mark.parametrize("value", [0, 0.1, 1e9 + 0.3])
def test_a_constant_predictor_is_named(model, value):
    error = failure(model, cohort().but(z=np.full(600, float(value))))
    assert (error.reason, error.fields) == ("constant", ("z",))


@every_model
@pytest.mark.parametrize(
    ("categories", "words"), [("abcd", "'ward[d]' is constant"), ("dabc", "first category")]
)
def test_a_category_that_no_row_has_is_named(model, categories, words):
    error = failure(model, cohort(), type={"ward": {"dtype": "string", "categories": list(categories)}})
    assert error.fields == ("ward",)
    assert words in error.detail


def test_cox_names_a_predictor_that_only_tells_sites_apart():
    study = cohort()
    assert "'z' is constant within every site" in failure("cox", study.but(z=study.site * 0.1 + 0.7)).detail


@every_model
def test_a_constant_outcome_and_too_few_rows_are_named(model):
    study = cohort()
    error = failure(
        model, study.but(level=np.full(600, 0.1), died=np.zeros(600, bool), visits=np.zeros(600, int))
    )
    assert (error.reason, error.fields) == ("constant", (MODELS[model].get("outcome", "died"),))
    assert failure(model, study.but(z=np.full(600, np.nan))).reason == "no_rows"


@iterative
def test_a_fit_that_runs_out_of_steps_says_so_and_names_the_field(model, monkeypatch):
    monkeypatch.setattr(Regression, "max_steps", 3)
    result = fit(model, cohort()).result
    assert result["converged"] is False
    assert "did not converge" in result["warnings"][0]
    assert "'x'" in result["warnings"][0]


def test_a_step_that_overshoots_is_shortened():
    rare = np.arange(5000) < 3
    played = fit("poisson", Study.of({"rare": rare, "visits": np.where(rare, 10**9, 2)}), ["rare"], ring=True)
    assert figures(played.result, "estimate") == pytest.approx(np.log([2, 5e8]), rel=1e-9)
    assert "search" in [request["step"] for request in played.requests]


@pytest.mark.parametrize(
    ("model", "field", "value"),
    [("binomial", "died", 27), ("poisson", "visits", -27), ("cox", "days", -27.0), ("gaussian", "x", np.inf)],
)
def test_an_impossible_value_fails_at_the_site_with_its_field_and_not_the_value(model, field, value):
    with pytest.raises(DataError, match=f"field '{field}'") as raised:
        fit(model, cohort().but(**{field: np.where(np.arange(600) == 5, value, 1)}))
    assert str(value) not in raised.value.detail


@every_model
def test_a_sites_min_cell_leaves_the_fit_exact_and_hides_how_few_rows_were_dropped(model):
    study = cohort(2000)
    study = study.but(z=np.where(np.arange(2000) == 3, np.nan, study.columns["z"]))
    guarded, free = fit(model, study, min_cell=5).result, fit(model, study).result
    assert guarded["coefficients"] == free["coefficients"]
    assert (free["dropped"], free["small_cells"]) == (1, None)
    assert (guarded["dropped"], guarded["small_cells"]) == (5, {"dropped_overstated_by_at_most": 5})


def test_a_site_declines_sums_that_would_hold_a_small_count():
    study = cohort(2000)
    ward, died = study.columns["ward"], study.columns["died"].copy()
    died[np.flatnonzero((ward == "b") & (study.site == 2) & died)[2:]] = False
    with pytest.raises(PolicyError, match="'died' by 'ward'"):
        fit("binomial", study.but(died=died), min_cell=5)
    with pytest.raises(PolicyError, match="table of 'z'"):
        fit("gaussian", study.but(z=2.5 * (np.arange(2000) == 7)), min_cell=5)
    with pytest.raises(PolicyError, match="table of 'visits'"):
        fit("poisson", study.but(visits=np.pad([1, 2, 3], (0, 1997))), min_cell=5)
    assert fit("poisson", study.but(visits=np.arange(2000)), min_cell=5).result["converged"]
    with pytest.raises(PolicyError, match="fewer than 7 complete rows"):
        fit("gaussian", cohort(60), ["x"], min_cell=5)


def has_no_finite_estimate(model, x, y, days, site):
    """Whether some direction helps a row and harms none, by linear programming (Albert and Anderson, 1984)."""
    from scipy.optimize import linprog

    terms, level = np.column_stack([np.ones(len(x)), x]), {}
    if model == "binomial":
        helped = terms * np.where(y, 1, -1)[:, None]
    elif model == "poisson":
        helped, level = -terms[y == 0], {"A_eq": terms[y > 0], "b_eq": np.zeros((y > 0).sum())}
    else:
        dead, at_risk = np.nonzero(y[:, None] & (days >= days[:, None]) & (site == site[:, None]))
        helped = terms[dead] - terms[at_risk]
    helped = helped / np.abs(helped).max(axis=1, keepdims=True).clip(1e-300)
    return (
        linprog(-helped.sum(axis=0), -helped, np.zeros(len(helped)), **level, bounds=(-1e3, 1e3)).fun < -1e-3
    )


@pytest.mark.long
@iterative
def test_separation_is_reported_exactly_when_there_is_no_finite_estimate(model):
    verdicts = []
    for seed in range(40):
        random = np.random.default_rng(seed)
        x = np.column_stack([random.lognormal(0, 3, 30), np.arange(30) < 3, random.normal(0, 3, 30)])
        risk = np.clip(x @ random.normal(size=3), -30, 8)
        died, visits = random.random(30) < 1 / (1 + np.exp(-risk)), random.poisson(np.exp(risk - 1))
        days = np.ceil(10 * random.exponential(np.exp(-risk)))
        study = Study.of({**dict(zip("abc", x.T, strict=True)), "died": died, "visits": visits, "days": days})
        try:
            verdict = "converged" if fit(model, study, "abc", ring=True).result["converged"] else "neither"
        except AnalysisError as error:
            verdict = error.reason
        if verdict != "constant":
            separated = has_no_finite_estimate(
                model, x, visits if model == "poisson" else died, days, study.site
            )
            assert verdict == ("separation" if separated else "converged"), seed
            verdicts.append(verdict)
    assert min(verdicts.count("separation"), verdicts.count("converged")) >= 5

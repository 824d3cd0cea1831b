import numpy as np
import pytest

from fedmill_client.analyses import AnalysisError, Participant, load_analysis
from fedmill_client.data.declared import parse_type
from fedmill_client.errors import PolicyError
from tests.analyses import studies
from tests.analyses.references import predictions, scores
from tests.analyses.studies import Study, play


def forest(study, objective, outcome, **options):
    predictors = [name for name in study.columns if name != outcome]
    settings = {"trees": 20, "depth": 3, "lr": 0.2, "bins": 256, **options}
    return {
        "type": "boosted_trees",
        "objective": objective,
        "outcome": outcome,
        "predictors": predictors,
        **settings,
    }


def cohort(rows=1500):
    """With gaps that tell of the outcome, and so few values that each has its own bin."""
    random = np.random.default_rng(0)
    dose, ward, male = (
        random.integers(0, 20, rows) / 10,
        random.choice(list("abcde"), rows),
        random.random(rows) < 0.5,
    )
    risk = np.sin(3 * dose) + np.isin(ward, ["b", "d"]) * dose - male
    return Study.of(
        {
            "dose": np.where((risk > 1) & (random.random(rows) < 0.4), np.nan, dose),
            "ward": np.ma.array(ward, mask=random.random(rows) < 0.1),
            "male": male,
            "y": risk + random.normal(size=rows),
        }
    )


@pytest.mark.long
@pytest.mark.parametrize("bins", [16, 256])
@pytest.mark.parametrize(
    ("study", "objective", "outcome"),
    [
        (studies.diabetes, "regression", "target"),
        (studies.randhie, "regression", "mdvis"),
        (studies.gbsg2, "binary", "cens"),
        (studies.lung, "binary", "status"),
        (studies.fair, "binary", "affairs"),
    ],
)
def test_the_held_out_score_is_xgboosts(study, objective, outcome, bins):
    study = study()
    held_out = np.random.default_rng(1).random(len(study.site)) < 0.25
    analysis = forest(study, objective, outcome, bins=bins)
    played = play(analysis, study.where(~held_out))
    ours, theirs = scores(played.result, analysis, study.where(~held_out), study.where(held_out))
    assert ours == pytest.approx(theirs, abs=0.01)
    assert len(played.requests) <= 20 * 3 + 6


@pytest.mark.long
@pytest.mark.parametrize("objective", ["regression", "binary"])
def test_with_the_same_bins_each_prediction_is_xgboosts(objective):
    study = cohort()
    study = study.but(y=study.columns["y"] > 0) if objective == "binary" else study
    analysis = forest(study, objective, "y", trees=8)
    result = play(analysis, study).result
    ours, theirs = predictions(result, analysis, study, study)
    np.testing.assert_allclose(ours, theirs, atol=1e-5)
    assert any(
        tree["categories"] for tree in result["model"]["learner"]["gradient_booster"]["model"]["trees"]
    )
    assert result["categories"] == {"ward": list("abcde")}


def test_a_stump_worked_by_hand():
    study = Study.of({"x": np.array([1.0, 1, 1, 3, 3, 3, 7]), "y": np.array([0.0, 0, 0, 8, 8, 8, np.nan])})
    played = play(forest(study, "regression", "y", trees=1, depth=4, lr=0.5), study)
    (tree,) = played.result["model"]["learner"]["gradient_booster"]["model"]["trees"]
    assert tree["split_conditions"] == [2, -0.5 * 12 / 4, 0.5 * 12 / 4]
    assert (played.result["n"], played.result["dropped"], played.result["loss"]) == (6, 1, [16])
    assert played.rows == [{"feature": "x", "importance": 1}]


def test_a_site_that_restarts_gives_the_same_answer():
    study = cohort(300)
    analysis = forest(study, "regression", "y", trees=3)
    played, loaded = play(analysis, study), load_analysis(analysis, parse_type(study.type))
    restarted = Participant(loaded, study.sites[0])
    for index in (-1, -5, -2):
        np.testing.assert_equal(restarted.answer(played.requests[index]), played.answers[index][0])


@pytest.mark.parametrize("unit", [1e-15, 1e15])
def test_units_do_not_change_the_trees(unit):
    study = cohort(300)
    analysis = forest(study, "regression", "y", trees=3)
    scaled = study.but(dose=study.columns["dose"] * unit, y=study.columns["y"] * unit)
    assert np.divide(play(analysis, scaled, ring=True).result["loss"], unit**2) == pytest.approx(
        play(analysis, study).result["loss"], rel=1e-6
    )


def test_what_float32_cannot_hold_and_a_constant_are_named():
    study = cohort(300)
    study = study.but(dose=study.columns["dose"] + 1e9, y=study.columns["y"] + 1e9, flat=np.ones(300))
    warnings = play(forest(study, "regression", "y", trees=1), study).result["warnings"]
    assert [warning.split("'")[-2] for warning in warnings] == ["dose", "y", "flat"]
    with pytest.raises(AnalysisError, match="'male' is constant"):
        play(forest(study, "binary", "male"), study.but(male=np.ones(300, bool)))


def test_a_site_with_a_min_cell_declines():
    with pytest.raises(PolicyError, match="boosted_trees cannot keep counts under 5") as raised:
        play(forest(cohort(), "regression", "y"), cohort(), min_cell=5)
    assert raised.value.key == "min_cell"

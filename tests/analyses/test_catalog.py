import subprocess
import sys

import numpy as np
import pytest

from fedmill_client.analyses import Limits, Participant, load_analysis, type_names
from fedmill_client.data.declared import parse_type
from fedmill_client.errors import DataError, Invalid, InvalidSpec, PolicyError
from tests.analyses.studies import Study, play
from tests.docs.pages import blocks

DECLARED = parse_type(
    {
        "age": "float64",
        "days": "int64",
        "died": "bool",
        "sex": {"dtype": "string", "categories": ["f", "m"]},
        "stage": {"dtype": "int8", "categories": [1, 2, 3]},
        "note": "string",
        "scan": {"dtype": "float32", "shape": [None, 8]},
        "intercept": "float32",
    }
)
GLM = {"type": "glm", "family": "binomial", "outcome": "died", "predictors": ["age", "sex"]}
CURVES = {"type": "kaplan_meier", "time": "days", "event": "died"}
TREES = {"type": "boosted_trees", "objective": "binary", "outcome": "died", "predictors": ["age"]}


@pytest.mark.parametrize(
    ("analysis", "words"),
    [
        ([], "give a mapping with a 'type'"),
        ({"type": "statistic"}, "did you mean 'statistics'"),
        ({**GLM, "predictor": []}, "glm has no option 'predictor'; did you mean 'predictors'"),
        ({**GLM, "family": None}, "analysis.family: is required for glm; the choices are gaussian"),
        ({**GLM, "family": "logistic"}, "unknown family 'logistic'"),
        ({**GLM, "outcome": "Died"}, "does not declare field 'Died'; did you mean 'died'"),
        ({**GLM, "outcome": "age"}, "field 'age' is float64, but must be a bool or an integer"),
        ({**GLM, "outcome": "stage"}, "must have two categories, not 3"),
        ({**GLM, "family": "poisson", "outcome": "sex"}, "field 'sex' is string, but must be a float"),
        ({**GLM, "predictors": []}, "must name at least one field"),
        ({**GLM, "predictors": ["age", "age"]}, "lists 'age' twice"),
        ({**GLM, "predictors": [["age"]]}, "must name a field"),
        ({**GLM, "predictors": ["died"]}, "'died' cannot predict itself"),
        ({**GLM, "predictors": ["note"]}, "field 'note' is string, but must be .* a field with categories"),
        ({**GLM, "predictors": ["scan"]}, "must have one value a row"),
        ({**GLM, "predictors": ["intercept"]}, "two coefficients would be named 'intercept'"),
        ({**CURVES, "by": "age"}, "analysis.by: field 'age' is float64"),
        ({**CURVES, "event": "days"}, "another field than time"),
        ({**CURVES, "step": 0}, "analysis.step: must be a number"),
        ({**CURVES, "step": float("nan")}, "analysis.step: must be a number"),
        ({"type": "statistics", "quantiles": [0.5, 1.0]}, "no result has a minimum or a maximum"),
        ({"type": "statistics", "bins": 2.5}, "analysis.bins: must be a whole number"),
        ({"type": "statistics", "min_cell": True}, "analysis.min_cell: must be a whole number"),
        ({**TREES, "trees": 1000, "depth": 10}, "of depth 10 may be at most 64"),
    ],
)
def test_a_wrong_option_is_refused_by_name(analysis, words):
    with pytest.raises(InvalidSpec, match=words):
        load_analysis(analysis, DECLARED)


def test_defaults_are_written_out_and_spellings_made_one():
    assert load_analysis({"type": "Statistics", "by": "sex"}, DECLARED).to_spec() == {
        "type": "statistics",
        "by": "sex",
        "fields": ["age", "days", "died", "stage", "intercept"],
        "bins": 10,
        "quantiles": [0.25, 0.5, 0.75],
        "min_cell": 5,
    }
    written = load_analysis({**GLM, "family": "Binomial", "predictors": "age"}, DECLARED).to_spec()
    assert (written["family"], written["predictors"]) == ("binomial", ["age"])
    assert load_analysis({**CURVES, "type": "Kaplan-Meier"}, DECLARED).type == "kaplan_meier"


def test_a_site_answers_no_more_steps_and_no_finer_grid_than_it_allows():
    data = {"days": np.arange(9), "died": np.ones(9, bool), "age": np.arange(9.0)}
    site = Participant(load_analysis(CURVES, DECLARED), data, Limits(max_grid=100))
    assert site.answer({"step": "count", "ticks": 100}, step=2)["counts"].sum() == 9
    for request, step, key in [
        ({"step": "range"}, 3, "max_steps"),
        ({"step": "count", "ticks": 101}, 2, "max_grid"),
    ]:
        with pytest.raises(PolicyError) as raised:
            site.answer(request, step)
        assert raised.value.key == key
    with pytest.raises(PolicyError, match="may take 162 steps, and the site allows 100"):
        Participant(load_analysis(TREES, DECLARED), data, Limits(max_steps=100))
    with pytest.raises(Invalid, match="cannot answer this request"):
        site.answer({"step": "count"})


def test_a_request_may_be_no_finer_than_its_spec():
    data = {"died": np.arange(9) < 4, "age": np.arange(9.0)}
    table = Participant(load_analysis({"type": "statistics", "fields": "age"}, DECLARED), data)
    trees = Participant(load_analysis({**TREES, "bins": 4}, DECLARED), data)
    for site, request in [
        (table, {"step": "narrow", "windows": [[0, 1, 0, 9]], "cuts": 129}),
        (table, {"step": "narrow", "windows": [[0, 1, low, low + 1] for low in range(31)], "cuts": 8}),
        (trees, {"step": "grow", "cuts": [[1, 2, 3, 4]], "tree": [[0]], "nodes": [0]}),
        (trees, {"step": "grow", "cuts": [[1]], "tree": [[0]] * 9, "nodes": [0]}),
    ]:
        with pytest.raises(Invalid, match="than the spec allows"):
            site.answer(request)


def test_data_that_is_no_table_is_refused_by_field():
    with pytest.raises(DataError, match="'days' and 'died' differ in length"):
        Participant(load_analysis(CURVES, DECLARED), {"days": np.arange(9), "died": np.ones(8, bool)})
    with pytest.raises(DataError, match="no field 'died'"):
        Participant(load_analysis(CURVES, DECLARED), {"days": np.arange(9)})


@pytest.fixture
def plugins(tmp_path, monkeypatch):
    """Installs the manual's plugin, and two that are broken."""
    (tmp_path / "manual_plugin.py").write_text(blocks("docs/analyses.md", "python")[-1])
    (tmp_path / "manual_plugin-1.dist-info").mkdir()
    (tmp_path / "manual_plugin-1.dist-info/METADATA").write_text("Name: manual_plugin\nVersion: 1\n")
    (tmp_path / "manual_plugin-1.dist-info/entry_points.txt").write_text(
        "[fedmill.analyses]\nrate = manual_plugin:Rate\nabsent = manual_plugin:Absent\nbare = manual_plugin:Analysis\n"
    )
    monkeypatch.syspath_prepend(tmp_path)


def test_a_plugin_adds_a_type(plugins):
    study = Study.of({"days": np.full(40, 10.0), "died": np.arange(40) < 8})
    played = play({"type": "rate", "time": "days", "event": "died"}, study)
    assert played.result["rate"] == 8 / 400
    assert {"name": "rate", "value": 0.02} in played.rows
    assert "rate" in type_names()
    with pytest.raises(PolicyError, match="rate cannot keep counts"):
        play({"type": "rate", "time": "days", "event": "died"}, study, min_cell=5)


@pytest.mark.parametrize(
    ("name", "words"), [("absent", "cannot be loaded"), ("bare", "that defines advance")]
)
def test_a_broken_plugin_is_refused(plugins, name, words):
    with pytest.raises(InvalidSpec, match=words):
        load_analysis(name, DECLARED)


@pytest.mark.long
def test_the_site_half_needs_no_scipy():
    code = "import sys, fedmill_client.analyses; print({'scipy', 'pandas', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"

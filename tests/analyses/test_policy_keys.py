import pytest

from fedmill_client.errors import Invalid
from fedmill_client.site.policy import Policy
from fedmill_client.site.policy.analyses import analysis_limits
from fedmill_client.site.policy.rule import Terms

TREES = {"type": "boosted_trees", "objective": "binary", "outcome": "died", "predictors": ["age"]}
SECURE = {"min_sites": 3, "colluders": 0, "wait": 60}
WAIVING = {"analyses": ["boosted_trees"], "min_cell": 5, "secure": {"waive_min_cell": True}}


def judged(document, **spec):
    policy = Policy.absent() if document is None else Policy.load(document)
    spec = {"data": {"type": {"age": "float64", "died": "bool"}}, **spec}
    terms = Terms("run", 1, "oslo", "default", spec, None, policy)
    return [refusal.key for refusal in policy.refusals(terms)], " ".join(policy.describe(terms))


@pytest.mark.parametrize(
    ("policy", "spec", "keys"),
    [
        (None, {"analysis": TREES}, []),
        ({}, {"analysis": TREES}, ["analyses"]),
        ({"min_cell": 5, "max_steps": 1}, {"rounds": 9}, []),
        ({"analyses": ["glm"]}, {"analysis": TREES}, ["analyses"]),
        ({"analyses": "Boosted-Trees"}, {"analysis": TREES}, []),
        ({"analyses": "boosted_trees"}, {"analysis": {**TREES, "outcome": "other"}}, ["analyses"]),
        (
            {"analyses": "boosted_trees", "max_steps": 100, "max_grid": 64},
            {"analysis": TREES},
            ["max_steps", "max_grid"],
        ),
        ({**WAIVING, "secure": True}, {"analysis": TREES, "secure": SECURE}, ["min_cell"]),
        (WAIVING, {"analysis": TREES, "secure": SECURE}, []),
        (WAIVING, {"analysis": TREES}, ["secure", "min_cell"]),
    ],
)
def test_a_run_is_judged_from_its_spec(policy, spec, keys):
    assert judged(policy, **spec)[0] == keys


def test_min_cell_is_waived_only_under_masks():
    assert [analysis_limits(Policy.load(WAIVING), secure).min_cell for secure in (False, True)] == [5, 0]


def test_a_policy_says_what_an_analysis_makes_leave():
    _, words = judged(
        {"analyses": ["statistics"], "min_cell": 5}, analysis={"type": "statistics", "by": "died"}
    )
    assert "reads died, age" in words
    assert "No count from 1 to 4" in words
    assert "waives min_cell" in judged(WAIVING, analysis=TREES, secure=SECURE)[1]


@pytest.mark.parametrize(
    ("policy", "words"),
    [({"analyses": ["statistic"]}, "did you mean 'statistics'"), ({"min_cell": "5"}, "whole number")],
)
def test_a_wrong_value_is_refused(policy, words):
    with pytest.raises(Invalid, match=words):
        Policy.load(policy)

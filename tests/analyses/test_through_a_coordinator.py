"""The comparisons again, from sites' CSV files through a real coordinator, in the clear and under masks."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from fedmill_client import SiteData
from tests.analyses import references, studies

pytestmark = pytest.mark.long
plain_and_secure = pytest.mark.parametrize("secure", [{}, {"secure": True}], ids=["plain", "secure"])
SITES = ("large", "middling", "small")


@pytest.fixture
def analyse(embedded, tmp_path):
    def serve(site, run, policy):
        with embedded.site(site, data=SiteData(tmp_path), state_dir=tmp_path / site, policy=policy) as client:
            for task in client.tasks(run, kinds=("analyse",)):
                task.analyse()

    def analyse(analysis, study, keys, policy=None):
        for number, site in enumerate(SITES):
            study.frame[study.site == number].to_csv(tmp_path / f"{site}.csv", index=False)
        data = {"uri": "file:{site}.csv", "type": study.type}
        spec = {
            "name": f"study-{tmp_path.name[-40:]}",
            "sites": SITES,
            "data": data,
            "analysis": analysis,
            **keys,
        }
        run = embedded.admin.runs.create(spec).start()
        with ThreadPoolExecutor(len(SITES)) as pool:
            loops = [pool.submit(serve, site, run.name, policy) for site in SITES]
            try:
                run.wait(240)
            except BaseException:
                run.cancel()
                raise
            finally:
                for loop in loops:
                    loop.result()
        result = run.result()
        run.delete()
        return result

    return analyse


@plain_and_secure
@pytest.mark.parametrize(
    ("study", "analysis"),
    [
        (studies.lung, {"type": "statistics", "by": "sex", "min_cell": 0}),
        (
            studies.diabetes,
            {"type": "glm", "family": "gaussian", "outcome": "target", "predictors": ["bmi", "s1", "s2"]},
        ),
        (
            studies.fair,
            {"type": "glm", "family": "binomial", "outcome": "affairs", "predictors": ["age", "occupation"]},
        ),
        (
            studies.randhie,
            {"type": "glm", "family": "poisson", "outcome": "mdvis", "predictors": ["idp", "disea"]},
        ),
        (studies.gbsg2, {"type": "kaplan_meier", "time": "time", "event": "cens", "by": "tgrade"}),
        (
            studies.lung,
            {"type": "cox", "time": "time", "event": "status", "predictors": ["age", "sex", "meal.cal"]},
        ),
    ],
    ids=["statistics", "gaussian", "binomial", "poisson", "kaplan_meier", "cox"],
)
def test_the_result_is_that_of_the_pooled_rows(analyse, study, analysis, secure):
    check = getattr(references, f"check_{analysis['type']}")
    check(analyse(analysis, study(), secure), analysis, study())


@plain_and_secure
def test_trees_score_as_xgboosts_do(analyse, secure):
    study = studies.lung()
    held_out = np.arange(len(study.site)) % 4 == 0
    analysis = {"type": "boosted_trees", "objective": "binary", "outcome": "status"}
    analysis |= {
        "predictors": ["age", "sex", "ph.ecog", "meal.cal"],
        "trees": 4,
        "depth": 2,
        "lr": 0.3,
        "bins": 32,
    }
    result = analyse(analysis, study.where(~held_out), secure)
    ours, theirs = references.scores(result, analysis, study.where(~held_out), study.where(held_out))
    assert ours == pytest.approx(theirs, abs=0.01)


def test_masks_cost_no_accuracy_at_a_billion_or_a_billionth(analyse):
    study = studies.diabetes()
    study = study.but(age=study.columns["age"] + 1e9, bmi=study.columns["bmi"] * 1e-9)
    table = {"type": "statistics", "fields": ["age", "bmi"], "min_cell": 0}
    references.check_statistics(analyse(table, study, {"secure": True}), table, study)
    model = {"type": "glm", "family": "gaussian", "outcome": "target", "predictors": ["age", "bmi"]}
    moved, plain = analyse(model, study, {"secure": True}), studies.play(model, studies.diabetes()).result
    for key in ("estimate", "std_error"):
        assert references.figures(moved, key)[1:] * [1, 1e-9] == pytest.approx(
            references.figures(plain, key)[1:], rel=1e-9
        )


@pytest.mark.parametrize("waived", [False, True])
def test_min_cell_holds_under_masks_unless_it_is_waived(analyse, waived):
    analysis = {"type": "kaplan_meier", "time": "time", "event": "cens", "by": "tgrade"}
    policy = {"analyses": ["kaplan_meier"], "min_cell": 5, "secure": {"waive_min_cell": waived}}
    result = analyse(analysis, studies.gbsg2(), {"secure": True}, policy)
    expected = studies.play(analysis, studies.gbsg2(), min_cell=0 if waived else 5).result
    assert (result["curves"], result["small_cells"]) == (expected["curves"], expected["small_cells"])
    assert (result["small_cells"] is None) == waived

import csv
import re

import pytest
from sklearn.datasets import load_breast_cancer

from tests.examples.running import python


@pytest.mark.long
def test_the_study_trains_on_features_standardised_with_its_cohort_table(embedded, tmp_path):
    output = python(tmp_path, "cohort_study/study.py", "study", stack=embedded)
    cohort, risk, model = map(embedded.admin.runs.get, re.findall(r"^Run (\S+)", output, re.MULTILINE))
    pooled = load_breast_cancer(as_frame=True).frame

    assert len(model.spec["config"]["scales"]) == 5
    for name, scale in model.spec["config"]["scales"].items():
        assert scale == pytest.approx([pooled[f"worst {name}"].mean(), pooled[f"worst {name}"].std()])
    assert cohort.result()["groups"]["malignant"]["fields"]["area"]["count"] == 212
    assert (risk.result()["n"], risk.result()["converged"]) == (569, True)
    assert all(run.spec["secure"] for run in (cohort, risk, model))
    assert model.model().metrics["accuracy"] > 0.92
    with (tmp_path / "study/cohort.csv").open(newline="") as file:
        assert list(csv.reader(file)) == list(csv.reader(cohort.result_csv().splitlines()))

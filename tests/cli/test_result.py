import json

import pytest
import yaml

from tests.support.cohorts import Cohort


@pytest.fixture
def cohort(embedded, tmp_path):
    return Cohort(embedded, tmp_path)


def test_an_analysis_is_created_watched_and_read_in_three_forms(cli, cohort, tmp_path):
    spec = cohort.spec()
    (tmp_path / "spec.yaml").write_text(yaml.safe_dump(spec))
    name = cli.json("runs create spec.yaml --start")["name"]
    assert "no result yet" in cli(f"result {name}", code=5).stderr
    assert cli.rows("runs list")[name][:2] == ["running", "0/?"]
    assert "aggregator" not in cli(f"runs show {name}").stdout
    run = cohort.finish(cohort.stack.admin.runs.get(name))

    assert cli.rows(f"result {name}")["age"][0] == f"{cohort.least_squares()['age']:.4f}"
    assert cli.json(f"result {name}") == run.result()
    assert cli(f"result {name} --format csv").stdout_bytes.decode() == run.result_csv()
    watched = cli(f"watch {name}").stdout
    assert "Round 1 summed 3 updates" in watched
    assert "sex[m]" in watched
    assert "has no model" in cli(f"result {name} --model trees.json", code=1).stderr


def test_waiting_fails_where_the_data_has_no_answer(cli, cohort):
    cohort.frame["age"] = 50.0
    cohort.write()
    run = cohort.finish(cohort.start())
    for command in ("watch", "runs wait"):
        assert "'age'" in cli(f"{command} {run.name}", code=7).stderr


@pytest.mark.long
def test_each_type_has_its_table(cli, cohort, tmp_path):
    def rows(flags="", **analysis):
        run = cohort.finish(cohort.start(analysis))
        return run.result(), cli.rows(f"result {run.name} {flags}")

    frame, survival = cohort.frame, {"time": "days", "event": "died"}
    _, table = rows(type="statistics", fields=["age", "sex"])
    assert table["age"][:3] == ["140", "10", f"{frame.age.mean():.4f}"]
    assert table["m"] == [str((frame.sex == "m").sum())]
    _, table = rows(type="kaplan_meier", by="sex", **survival)
    assert table["f"][:2] == [str((frame.sex == "f").sum()), str(frame.died[frame.sex == "f"].sum())]
    result, table = rows(type="cox", predictors=["age"], **survival)
    assert table["age"][4] == f"{result['coefficients']['age']['hazard_ratio']:.4f}"
    trees = {"objective": "regression", "outcome": "days", "predictors": ["age"], "trees": 2, "depth": 1}
    result, table = rows("--model trees.json", type="boosted_trees", **trees)
    assert table["age"] == ["100.0%"]
    assert json.loads((tmp_path / "trees.json").read_text()) == result["model"]

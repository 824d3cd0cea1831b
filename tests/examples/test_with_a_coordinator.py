"""The examples whose sites are processes, and that need a coordinator."""

import csv
import hashlib
import re
import string
from collections import Counter

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, load_wine

from tests.examples.running import EXAMPLES, python, run, with_flower
from tests.support.programs import require


def its_run(stack, output):
    return stack.admin.runs.get(re.search(r"^Run (\S+)", output, re.MULTILINE)[1])


@pytest.mark.long
def test_the_breast_cancer_study_uses_all_five_capabilities(embedded, tmp_path):
    output = python(tmp_path, "breast_cancer/operate.py", "study", stack=embedded)
    study, folder = its_run(embedded, output), tmp_path / "study"
    sites = study.spec["sites"]

    # The inventory: the alias, the download, and a lineage that the rollback has forked.
    production = study.model("production")
    assert hashlib.sha256((folder / "production.safetensors").read_bytes()).hexdigest() == production.sha256
    target, before = re.search(r"Rolled back to (v\d+) after (\d+) rounds", output).groups()
    completed = [round for round in study.rounds() if round.state == "completed"]
    assert [round.settings["config"]["lr"] for round in completed] == [20] * int(before) + [2] * 3
    assert study.model(completed[-3].model).parent == target != completed[-4].model
    assert completed[-1].verification["state"] == "confirmed"

    # Evaluation: best, and a matrix in which every site has scored every site's local model.
    scored = [model for model in study.models() if model.reports == 4 and not model.site]
    assert production.name == min(scored, key=lambda model: model.metrics["loss"]).name
    assert production.metrics["accuracy"] > 0.92
    rows = study.matrix().rows
    assert [row["trained_by"] for row in rows if row["trained_by"]] == sites
    assert all(list(row["cells"]) == sites for row in rows)
    assert all(site in (folder / "matrix.csv").read_text() for site in sites)

    # Round metrics: a line for every round.
    with (folder / "rounds.csv").open() as file:
        assert len(list(csv.DictReader(file))) == len(study.rounds())
    last = study.tasks(completed[-1].number)
    losses, counts = zip(*((task.metrics["loss"], task.examples) for task in last), strict=True)
    assert completed[-1].metrics["loss"] == pytest.approx(np.average(losses, weights=counts))

    # Data descriptors: every patient is read once, those in the spreadsheet's file too.
    assert (folder / "tromso/patients.csv").read_bytes().startswith(b"\xef\xbb\xbfpatient_id;")
    updates, reports = study.tasks(1), production.tasks()
    assert sum(task.examples for task in updates + reports) == len(load_breast_cancer().target)

    # Typed values, the contract and events.
    assert all(task.extras["classes"].sum() == task.examples for task in updates)
    mistakes = sum(map(int, re.findall(r"(?:missed|false_alarms)=(\d+)", output)))
    assert mistakes == round((1 - production.metrics["accuracy"]) * sum(task.examples for task in reports))
    assert study.contract_counts["update"]["calls"] >= 4 * len(completed)
    assert {"run.rolled_back", "run.changed", "alias.set"} <= {event.kind for event in study.events()}


@pytest.mark.long
def test_scikit_learn_trains_on_federated_statistics_without_torch(embedded, tmp_path):
    output = python(tmp_path, "scikit_learn/operate.py", stack=embedded, env={"PYTHONPROFILEIMPORTTIME": 1})
    imports = Counter(re.findall(r"^import time:.*\| +(\S+)$", output, re.MULTILINE))
    assert (imports["sklearn"], imports["torch"]) == (3, 0)

    training = its_run(embedded, output)
    totals = embedded.admin.runs.get(f"{training.name}-statistics").model().weights()
    pooled = np.delete(load_wine().data, np.s_[::4], axis=0)
    assert totals["count"] == len(pooled)
    np.testing.assert_allclose(totals["sum"], pooled.sum(0), rtol=1e-12)
    np.testing.assert_allclose(totals["squares"], (pooled**2).sum(0), rtol=1e-12)
    assert f"{pooled[:, 0].mean():.2f} ± {pooled[:, 0].std():.2f}" in output
    assert training.model().reports == 3
    assert training.model().metrics["accuracy"] > 0.9


@pytest.fixture
def _shell():
    require("curl"), require("jq")


@pytest.mark.usefixtures("_shell")
@pytest.mark.long
def test_sites_in_shell_count_letters(embedded, tmp_path):
    texts = {
        "one text.txt": "The quick brown fox jumps over the lazy dog.\n" * 3000,
        "two": "Blåbær",
        "none": "",
    }
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    output = run(tmp_path, EXAMPLES / "shell/operate.sh", *texts, stack=embedded)
    letters = Counter("".join(texts.values()).lower())
    assert output.splitlines() == [f"{letter} {letters[letter]}" for letter in string.ascii_lowercase]


@pytest.mark.usefixtures("_shell")
@pytest.mark.long
def test_a_site_in_shell_goes_on_from_each_rounds_model(embedded, tmp_path):
    start = np.arange(26) * 2**40 - 7
    counting = embedded.new_run({"counts": start}, rounds=3, sites=["a"], aggregator={"type": "sum"})
    (tmp_path / "text").write_text(string.ascii_letters)
    site = [EXAMPLES / "shell/site.sh", counting.name, "text"]
    refusal = run(tmp_path, *site, stack=embedded, env={"FEDMILL_TOKEN": embedded.token("b")}, exit_code=1)
    assert counting.name in refusal
    run(tmp_path, *site, stack=embedded, env={"FEDMILL_TOKEN": embedded.token("a")})
    assert counting.wait().model().weights()["counts"].tolist() == (start + 6).tolist()


@pytest.mark.long
def test_the_flower_example_finds_the_line(embedded, tmp_path):
    model = its_run(embedded, with_flower(tmp_path, EXAMPLES / "flower/move_over.py", embedded)).model()
    np.testing.assert_allclose(model.weights()["0"], [2, -1, 0.5], atol=0.1)
    assert model.reports == 3
    assert model.metrics["loss"] < 0.02

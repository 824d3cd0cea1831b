import csv
import hashlib
import io
from pathlib import Path

import numpy as np


def test_the_inventory_shows_lineage_and_scores(cli, finished):
    assert cli.rows(f"models list {finished.name}")["v1"] == ["best", "v0", "1", "72", "B", "2", "0.7500"]

    model = cli.json(f"models show {finished.name} best")
    assert [(update["site"], update["weight"]) for update in model["contributors"]] == [
        ("a", 0.5),
        ("b", 0.5),
    ]
    assert [task["metrics"] for task in model["tasks"]] == [{"accuracy": 0.875}, {"accuracy": 0.625}]
    rows = cli.rows(f"models show {finished.name} best")
    assert (rows["SHA-256"], rows["b"]) == ([model["sha256"]], ["answered", "10", "0.6250"])

    assert "v2" in cli(f"models show {finished.name} v9", code=4).stderr


def test_an_export_has_the_models_digest_and_values(cli, finished):
    model = cli.json(f"models export {finished.name} latest out.safetensors")
    assert hashlib.sha256(Path("out.safetensors").read_bytes()).hexdigest() == model["sha256"]

    cli(f"models export {finished.name} v1 out.npz")
    assert np.load("out.npz")["w"].tolist() == [2, 3]
    assert ".safetensors" in cli(f"models export {finished.name} v1 out.onnx", code=1).stderr


def test_an_alias_is_set_and_removed(cli, finished):
    assert cli(f"models alias {finished.name} production best").stdout == "Alias production names v1.\n"
    assert finished.model("production").name == "v1"

    assert cli.json(f"models unalias {finished.name} production")["aliases"] == ["best"]
    cli(f"models unalias {finished.name} production", code=4)


def test_the_matrix_comes_as_a_table_as_csv_and_as_json(cli, finished):
    rows = cli.rows(f"matrix {finished.name}")
    assert rows["MODEL"] == ["ALIASES", "ALL", "a", "b"]
    assert rows["v1"] == ["best", "0.7500", "0.8750", "0.6250"]

    table = csv.DictReader(io.StringIO(cli(f"matrix {finished.name} --format CSV").stdout))
    assert [row["metrics.accuracy"] for row in table] == ["0.875", "0.625", "0.625", "0.375"]
    assert cli.json(f"matrix {finished.name}") == dict(finished.matrix())


def test_a_finished_runs_models_are_evaluated_on_request(cli, embedded):
    run = embedded.new_run()
    embedded.play(run, {"a": [1, 1], "b": [1, 1]})
    assert "No site has reported" in cli(f"matrix {run.name}").stdout

    cli(f"models evaluate {run.name} initial")
    embedded.task(run, "b", ("evaluate",)).report(examples=4, metrics={"auc": 0.5})

    assert cli.rows(f"matrix {run.name}")["v0"] == ["initial", "0.5000", "0.5000"]

from pathlib import Path

import numpy as np
import pytest

from tests.end_to_end.test_checkpoints import SIDE, folder


def write_spec(name, more=""):
    Path("spec.yaml").write_text(f"name: {name}\nrounds: 3\nsites: [a, b]\n{more}")
    np.savez("initial.npz", w=np.zeros(2, np.float32))


def test_a_run_is_steered_from_its_creation_to_its_deletion(cli, embedded):
    write_spec("cli-steered")
    assert cli.json("runs create spec.yaml")["latest"] is None
    assert cli.json("models import cli-steered initial.npz")["name"] == "v0"
    assert "is running" in cli("runs start cli-steered").stdout
    run = embedded.admin.runs.get("cli-steered")
    embedded.play(run, {"a": [1, 1], "b": [3, 3]})
    assert cli.rows("runs list")["cli-steered"][:3] == ["running", "1/3", "v1"]

    assert "needs a paused run" in cli("runs rollback cli-steered v0", code=5).stderr
    assert cli.json("runs pause cli-steered")["state"] == "paused"
    assert cli.json("runs rollback cli-steered initial")["latest"] == "v0"
    assert cli.json("runs resume cli-steered")["state"] == "running"
    assert embedded.task(run, "a").model == "v0"
    assert "has not ended" in cli("runs wait cli-steered --timeout 0.05", code=8).stderr

    assert cli.json("runs cancel cli-steered")["state"] == "cancelled"
    assert "was cancelled" in cli("runs wait cli-steered", code=7).stderr
    cli("runs delete cli-steered")
    cli("runs show cli-steered", code=4)


@pytest.mark.parametrize(("suffix", "model"), [("", "v2"), (":best", "v1")])
def test_a_run_starts_from_another_runs_model(cli, finished, suffix, model):
    write_spec(f"cli-from-{model}")

    assert cli.json(f"runs create spec.yaml --from {finished.name}{suffix} --start")["state"] == "running"

    initial = cli.json(f"models show cli-from-{model} initial")
    assert initial["sha256"] == finished.model(model).sha256
    assert initial["origin"] == {"run": finished.name, "model": model}


@pytest.mark.parametrize(
    ("more", "options", "code", "message"),
    [
        ("dedline: 5", "", 1, "dedline: unknown key; did you mean 'deadline'?"),
        ("optimizer: {type: adamm}", "", 1, "did you mean 'adam'?"),
        ("evaluate:\n\tevery: 1", "", 1, "spec.yaml, line 5: YAML is indented with spaces"),
        ("", "--model missing.npz", 1, "cannot read missing.npz"),
        ("", "--from nowhere", 4, "no run named 'nowhere'"),
        ("", "--start", 2, "needs an initial model"),
        ("", "--model initial.npz --from other", 2, "not both"),
    ],
)
def test_a_mistake_is_named_and_leaves_no_run(cli, more, options, code, message):
    write_spec("cli-mistaken", more)

    assert message in cli(f"runs create spec.yaml {options}", code=code).stderr
    cli("runs show cli-mistaken", code=4)


def test_a_change_keeps_the_rest_of_the_config_with_its_types(cli, embedded):
    run = embedded.new_run(config={"lr": 0.1, "betas": (0.9, 0.99), "old": 1}, grace=5, start=False)

    cli(f"runs change {run.name} --rounds 7 --deadline 10m --unset grace")
    cli(f"runs change {run.name} --config lr=1e-3 --config 'layers=[64, 32]' --unset config.old")

    assert [run.refresh().spec[key] for key in ("rounds", "deadline", "grace")] == [7, 600, None]
    assert embedded.task(run.start(), "a").config == {"lr": 0.001, "betas": (0.9, 0.99), "layers": [64, 32]}
    for mistake in ("", "--config lr", "--unset rounds", "--deadline soon", "--grace 1 --unset grace"):
        cli(f"runs change {run.name} {mistake}", code=2)


def test_waiting_succeeds_only_for_a_run_that_finishes(cli, embedded, finished):
    assert "is finished" in cli(f"runs wait {finished.name}").stdout

    run = embedded.new_run(aggregator="sum")
    embedded.play(run, {"a": [3e38, 0], "b": [3e38, 0]})
    assert "round 1 failed" in cli(f"runs wait {run.name}", code=7).stderr


def test_a_run_is_shown_with_its_spec(cli, finished):
    rows = cli.rows(f"runs show {finished.name}")

    assert (rows["State"], rows["Best"], rows["sites"]) == (["finished"], ["v1"], ["[a,", "b]"])
    assert cli.json(f"runs show {finished.name}") == dict(finished)


def test_warnings_are_shown_and_a_folder_goes_in_and_out(cli, tmp_path):
    folder(tmp_path / "in")
    (tmp_path / "spec.yaml").write_text(
        "{name: warned, rounds: 1, sites: [a], frozen: [nothing], local: [none]}"
    )
    said = cli("runs create spec.yaml --model in").stderr
    assert "warning: frozen: the pattern 'nothing'" in said
    assert "warning: local: the pattern 'none'" in said
    assert "Warning: frozen: the pattern 'nothing'" in cli("runs show warned").stdout
    cli("models export warned latest out.v2/")
    assert {path.name for path in (tmp_path / "out.v2").iterdir()} == {"model.safetensors", *SIDE}

import json

import numpy as np
import pytest
import typer
from safetensors.numpy import load_file, save_file
from typer.testing import CliRunner

from fedmill.cli.aggregate import aggregate
from fedmill_client.errors import Invalid


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, value in {"v0": 0, "oslo": 1, "bergen": 5}.items():
        save_file({"w": np.array([value], np.float32)}, name)
    app = typer.Typer()
    app.command()(aggregate)

    def invoke(line):
        result = CliRunner().invoke(app, line, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout)

    return invoke


def test_the_default_is_the_weighted_mean(run, tmp_path):
    assert run("v0 oslo bergen -o v1 --examples '3, 1'")["weights"] == {"oslo": 0.75, "bergen": 0.25}
    assert load_file("v1")["w"] == 2
    assert {path.name for path in tmp_path.iterdir()} == {"v0", "v1", "oslo", "bergen"}


def test_state_follows_the_model_from_round_to_round(run, tmp_path):
    (tmp_path / "method.yaml").write_text(
        "optimizer: {type: sgd, momentum: 5e-1}\nmeasurements: aggregate_norm"
    )
    run("v0 oslo bergen --delta --method method.yaml -o v1")
    assert run("v1 oslo bergen --delta --method method.yaml -o v2")["measurements"]["aggregate_norm"] == 3
    assert load_file("v2")["w"] == 3 + 4.5

    (tmp_path / "v2.optimizer").unlink()
    with pytest.raises(Invalid, match=r"needs v2\.optimizer"):
        run("v2 oslo --method method.yaml -o v3")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-o v1 --examples 3", "needs 2 whole numbers"),
        ("-o v1 --examples 3,0", "examples of 'bergen' must be a positive integer"),
        ("-o nowhere/v1", "directory nowhere does not exist"),
        ("-o v1 --device tpu", "unknown device"),
    ],
)
def test_a_wrong_option_is_named(run, tmp_path, options, message):
    with pytest.raises(Invalid, match=message):
        run(f"v0 oslo bergen {options}")
    assert not (tmp_path / "v1").exists()

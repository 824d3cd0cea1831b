import subprocess
import sys
from pathlib import Path

import pytest
from pydantic import ValidationError

from fedmill.aggregation.method import Method
from fedmill_client.errors import InvalidSpec

EXAMPLE = Path(__file__).parents[2] / "examples" / "plugin"
METHOD = {
    "filters": [{"type": "median_clip", "factor": 2}],
    "aggregator": "smallest_norms",
    "optimizer": {"type": "lion", "lr": 0.5},
    "measurements": [{"type": "sign_agreement", "tensors": "w"}],
}


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    target = tmp_path_factory.mktemp("site-packages")
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-index", "--no-build-isolation"]
    subprocess.run([*pip, "--target", target, EXAMPLE], check=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(target)
        yield


@pytest.mark.usefixtures("installed")
@pytest.mark.parametrize("shards", [1, 2])
def test_the_example_works_from_a_spec(each_device, shards):
    stored = Method(**METHOD).model_dump(mode="json")
    assert Method(**stored) == Method(**METHOD)
    got = each_device.round([0, 0], [[3, -4], [0, -1], [-300, -400]], stored, shards=shards)
    assert got["w"].tolist() == [0.5, -0.5]
    assert got.measurements == {
        "median_clip_norm": 10,
        "dropped": ["s002"],
        "sign_agreement": {"s000": 1, "s001": 0.5, "s002": 0.5},
    }


@pytest.mark.usefixtures("installed")
def test_plugins_are_checked_as_built_in_types_are():
    with pytest.raises(ValidationError, match="did you mean 'lion'"):
        Method(optimizer="lino")
    with pytest.raises(ValidationError, match="did you mean 'tensors'"):
        Method(measurements={"type": "sign_agreement", "tensor": "w"})
    with pytest.raises(InvalidSpec, match="smallest_norms with drop=1 needs min_updates of at least 3"):
        Method(**METHOD).check(min_updates=2, updates_per_round=2, asynchronous=False)
    private = Method(filters="median_clip", privacy={"noise_multiplier": 1, "clip_norm": 1})
    with pytest.raises(InvalidSpec, match="voids the guarantee"):
        private.check(min_updates=2, updates_per_round=2, asynchronous=False)


@pytest.mark.parametrize(
    ("key", "entries", "message"),
    [
        ("measurements", ["absent_module:f"], "cannot be loaded: ModuleNotFoundError"),
        ("measurements", ["json:loads"], "parameter 's' of loads does not fit"),
        ("measurements", ["json:loads", "json:dumps"], "two plugins are named 'faulty'"),
        ("filters", ["json:loads"], "subclass of fedmill.aggregation.Filter that defines apply"),
        ("filters", ["fedmill.aggregation:Filter"], "that defines apply"),
    ],
)
def test_a_faulty_plugin_is_refused_with_the_spec(tmp_path, monkeypatch, key, entries, message):
    for number, entry in enumerate(entries):
        (info := tmp_path / f"faulty{number}-1.dist-info").mkdir()
        (info / "METADATA").write_text(f"Name: faulty{number}\nVersion: 1\n")
        (info / "entry_points.txt").write_text(f"[fedmill.{key}]\nfaulty = {entry}\n")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(ValidationError, match=message):
        Method(**{key: "faulty"})

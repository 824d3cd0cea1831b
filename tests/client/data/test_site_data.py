import os
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from pydantic import ValidationError

from fedmill.federation.spec.data import Data
from fedmill_client.data import SiteData, Transform
from fedmill_client.errors import DataError
from fedmill_client.wire.tensors import TensorFile

TYPE = {"x": {"dtype": "float32", "shape": ["n", 2]}, "y": {"dtype": "int64", "shape": ["n"]}}
ARRAYS = {"x": np.arange(6, dtype="float32").reshape(3, 2), "y": np.array([0, 1, 0]), "id": np.arange(3)}
WRITERS = {
    "npz": lambda path, arrays: np.savez(path, **arrays),
    "safetensors": lambda path, arrays: TensorFile(arrays).save(path),
    "PARQUET": lambda path, arrays: pq.write_table(pa.table({k: list(v) for k, v in arrays.items()}), path),
}


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.delenv("FEDMILL_DATA_ROOT", raising=False)
    (tmp_path / "root" / "sub").mkdir(parents=True)
    (tmp_path / "root2").mkdir()
    for name in ("root/oslo.npz", "root/sub/å #1.npz", "secret.npz", "root2/secret.npz"):
        np.savez(tmp_path / name, **ARRAYS)
    (tmp_path / "root/in.npz").symlink_to("oslo.npz")
    (tmp_path / "root/out.npz").symlink_to("../secret.npz")
    (tmp_path / "root/up").symlink_to(tmp_path)
    return tmp_path / "root"


def load(site, uri="file:{site}.npz", type=TYPE, transform=None):
    return site.load(Data(uri=uri, type=type, transform=transform).descriptor("oslo"))


def serving(data, **transforms):
    return SiteData(backends={"mem": lambda uri: data}, transforms=transforms)


@pytest.mark.parametrize("suffix", WRITERS)
def test_each_format_gives_the_declared_fields_and_no_others(root, suffix):
    WRITERS[suffix](root / f"a.{suffix}", ARRAYS)
    data = load(SiteData(root), f"file:a.{suffix}")
    assert list(data) == ["x", "y"]
    for name, array in data.items():
        np.testing.assert_array_equal(array, ARRAYS[name], strict=True)
        assert array.flags.writeable


@pytest.mark.parametrize("suffix", WRITERS)
def test_data_is_cached_until_its_file_changes(root, suffix):
    path, site = root / f"a.{suffix}", SiteData(root)
    WRITERS[suffix](path, ARRAYS)
    first, before = load(site, path.name), path.stat()
    assert load(site, path.name) is first
    WRITERS[suffix](path, {**ARRAYS, "y": np.array([1, 1, 1])})
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns + 1))
    assert load(site, path.name)["y"].tolist() == [1, 1, 1]
    assert first["y"].tolist() == [0, 1, 0]


@pytest.mark.parametrize("suffix", WRITERS)
def test_a_file_of_another_format_is_refused_without_quoting_it(root, suffix):
    (root / f"a.{suffix}").write_bytes(b"Nordmann,1\n" * 9)
    with pytest.raises(DataError, match=r"is not a whole [.\w]+ (file|archive)$"):
        load(SiteData(root), f"a.{suffix}")


def test_pickled_arrays_are_refused_only_when_declared(root):
    np.savez(root / "oslo.npz", **ARRAYS, notes=np.array([{}]))
    assert load(SiteData(root))["y"].tolist() == [0, 1, 0]
    with pytest.raises(DataError, match="'notes' holds pickled objects") as refusal:
        load(SiteData(root), type={"notes": "string"})
    assert refusal.value.field == "notes"


def test_parquet_categories_gaps_and_ragged_lists(root):
    columns = {"ward": pa.array(["a", "b"]).dictionary_encode(), "f": [1.5, None], "i": [1, None]}
    pq.write_table(pa.table({**columns, "r": [[1], [1, 2]]}), root / "a.parquet")
    data = load(SiteData(root), "a.parquet", {"ward": "string", "f": {"dtype": "float64", "nullable": True}})
    np.testing.assert_equal(data, {"ward": ["a", "b"], "f": [1.5, np.nan]})
    for name, cause in {"i": "missing values", "r": "different lengths", "z": "no field"}.items():
        with pytest.raises(DataError, match=cause) as refusal:
            load(SiteData(root), "a.parquet", {name: "int64"})
        assert refusal.value.field == name


def test_tables_name_their_extra(root, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    (root / "a.csv").touch()
    with pytest.raises(DataError, match=r"fedmill\[tables\]"):
        load(SiteData(root), "a.csv")


@pytest.mark.parametrize(
    "uri",
    [
        "oslo.npz",
        "FILE://oslo.npz",
        "file://ROOT/oslo.npz",
        "file://localhostROOT/oslo.npz",
        "file:sub/../in.npz",
        "file:sub/%C3%A5%20%231.npz",
        "file:sub/å #1.npz",
    ],
)
def test_any_spelling_of_a_file_inside_the_root_is_read(root, uri):
    assert load(SiteData(root), uri.replace("ROOT", str(root)))["y"].tolist() == [0, 1, 0]


@pytest.mark.parametrize(
    "uri",
    [
        "../secret.npz",
        "file:../absent.npz",
        "file:sub/../../secret.npz",
        "file:%2e%2e%2fsecret.npz",
        "file://../secret.npz",
        "file://ROOT/../secret.npz",
        "file://ROOT2/secret.npz",
        "file:out.npz",
        "file:up/secret.npz",
        "file:up/absent.npz",
    ],
)
def test_nothing_outside_the_root_is_read_or_shown_to_exist(root, uri):
    with pytest.raises(DataError, match="leads outside this site's data root"):
        load(SiteData(root), uri.replace("ROOT", str(root)))


@pytest.mark.parametrize(
    ("uri", "cause"),
    [
        ("file:absent.npz", "No such file"),
        ("file:%252e%252e/secret.npz", "No such file"),
        ("file:oslo.xlsx", "ends in one of"),
        ("file:a%00.npz", "ends in one of"),
        ("file:pipe.npz", "not a regular file"),
        ("lab://table", "no backend for the scheme 'lab'; it has file"),
    ],
)
def test_an_unusable_uri_is_refused_without_showing_the_root(root, uri, cause):
    os.mkfifo(root / "pipe.npz")
    with pytest.raises(DataError, match=cause) as refusal:
        load(SiteData(root), uri)
    assert str(root) not in refusal.value.detail


def test_the_site_must_name_its_root(root, monkeypatch):
    monkeypatch.chdir(root)
    monkeypatch.setenv("FEDMILL_DATA_ROOT", "")
    with pytest.raises(DataError, match="no data root"):
        load(SiteData())
    monkeypatch.setenv("FEDMILL_DATA_ROOT", "up/root")
    assert load(SiteData())["y"].tolist() == [0, 1, 0]


@pytest.mark.parametrize(
    ("change", "field", "cause"),
    [
        ({"x": np.zeros((3, 2))}, "x", r"is float64, but is declared float32 \[n, 2\]"),
        ({"x": np.zeros((3, 3), "f4")}, "x", r"has shape \[3, 3\]"),
        ({"x": np.zeros(3, "f4")}, "x", r"has shape \[3\]"),
        ({"x": np.full((3, 2), np.nan, "f4")}, "x", "missing values"),
        ({"y": [0, 1]}, "y", "with n = 3"),
        ({"y": [[0], [1, 2]]}, "y", "not a rectangular array"),
        ({"y": ["Nordmann"] * 3}, "y", "is string, but"),
    ],
)
def test_data_of_another_type_is_refused_by_field(change, field, cause):
    with pytest.raises(DataError, match=cause) as refusal:
        load(serving(ARRAYS | change), "mem:a")
    assert refusal.value.field == field


def test_a_backend_and_a_transform_run_once():
    calls = []

    def backend(uri):
        calls.append(uri)
        return {"x": torch.ones(3, 2), "y": [1, 2, 3]}

    total = Transform(lambda data: calls.append("total") or data["y"].sum(), {"y": "int64"})
    site = SiteData(backends={"LAB": backend}, transforms={"total": total})
    assert [load(site, "lab://{site}", transform="total") for _ in range(2)] == [6, 6]
    assert calls == ["lab://oslo", "total"]


@pytest.mark.parametrize(
    ("needs", "declared"),
    [
        ({"z": "int64"}, {"y": "int64"}),
        ({"z": "int32"}, {"z": "int64"}),
        ({"z": {"dtype": "int64", "shape": [3]}}, {"z": "int64"}),
        ({"z": {"dtype": "int64", "shape": []}}, {"z": "int64"}),
        ({"z": "float32"}, {"z": {"dtype": "float32", "nullable": True}}),
        ({name: {"dtype": "int64", "shape": ["n"]} for name in "yz"}, {"y": "int64", "z": "int64"}),
    ],
)
def test_a_transform_that_does_not_fit_is_refused_before_any_data_is_read(needs, declared):
    reads = []
    site = SiteData(backends={"mem": reads.append}, transforms={"t": Transform(dict, needs)})
    with pytest.raises(DataError, match="transform 't' needs field 'z'") as refusal:
        load(site, "mem:a", declared, "t")
    assert (refusal.value.field, reads) == ("z", [])


def test_a_transform_names_its_dimensions_as_it_likes():
    needs = {"x": {"dtype": "float32", "shape": ["rows", None]}, "y": {"dtype": "int64", "shape": ["rows"]}}
    assert load(serving(ARRAYS, t=Transform(len, needs)), "mem:a", transform="t") == 2
    with pytest.raises(DataError, match="no transform 'u'; it has t"):
        load(serving(ARRAYS, t=Transform(len, needs)), "mem:a", transform="u")


def test_the_text_of_a_sites_own_exception_stays_on_the_site():
    def broken(_):
        return int("Nordmann")

    for site in (
        SiteData(backends={"mem": broken}, transforms={"t": Transform(dict, TYPE)}),
        serving(ARRAYS, t=Transform(broken, TYPE)),
    ):
        with pytest.raises(DataError, match="raised ValueError") as refusal:
            load(site, "mem:a", transform="t")
        assert "Nordmann" not in refusal.value.detail
        assert "Nordmann" in str(refusal.value.__cause__)


def test_a_list_of_uris_sets_the_cardinality():
    data = Data(uris={"oslo": "a.csv", "bergen": "b.csv"}, type={"y": "int64"})
    assert (data.sites, Data(uri="a.csv", type=TYPE).sites) == ({"oslo", "bergen"}, None)
    assert data.descriptor("bergen") == {
        "uri": "b.csv",
        "type": {"y": {"dtype": "int64", "shape": [None], "nullable": False}},
        "transform": None,
    }
    assert Data.model_validate(data.model_dump(mode="json")) == data


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"uri": None}, "either uri"),
        ({"uris": {"oslo": "a.csv"}}, "either uri"),
        ({"uri": "{name}.csv"}, "only placeholder"),
        ({"type": {"y": "double"}}, "must be one of float64"),
        ({"type": {"y": {"dtype": "int64", "shape": [-1]}}}, "must list sizes"),
        ({"type": {"y": {"dtype": "bool", "categories": [1]}}}, "need a string or an integer"),
    ],
)
def test_an_impossible_descriptor_is_refused(change, cause):
    with pytest.raises(ValidationError, match=cause):
        Data.model_validate({"uri": "a.csv", "type": TYPE} | change)

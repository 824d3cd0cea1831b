from datetime import date, datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pydantic import ValidationError

from fedmill.federation.spec.data import Data
from fedmill_client import SiteData, Transform
from fedmill_client.errors import DataError

TYPE = {
    "sex": {"dtype": "string", "categories": ["f", "m"], "nullable": True},
    "stage": {"dtype": "int64", "categories": [1, 2, 3], "nullable": True},
    "smoker": {"dtype": "bool", "nullable": True},
    "note": {"dtype": "string", "nullable": True},
    "seen": {"dtype": "date", "nullable": True},
}
ROWS = {
    "sex": ["m", None, "f"],
    "stage": [3, 1, None],
    "smoker": [None, True, False],
    "note": ["NA", None, "ø"],
    "seen": [date(2024, 2, 29), None, date(1931, 1, 5)],
}
CSV = "sex,stage,smoker,note,seen\nm,3,,NA,2024-02-29\n,1,yes,,\nf,,no,ø,1931-01-05\n"


def from_csv(folder, text, type=TYPE, read=SiteData.load):
    (folder / "a.csv").write_text(text)
    return read(SiteData(folder), {"uri": "a.csv", "type": type})


def from_parquet(folder, columns, type=TYPE):
    pq.write_table(pa.table(columns), folder / "a.parquet")
    return SiteData(folder).load({"uri": "a.parquet", "type": type})


def from_backend(columns, type=TYPE, read=SiteData.load):
    return read(SiteData(backends={"mem": lambda _: columns}), {"uri": "mem:a", "type": type})


@pytest.mark.parametrize(
    "load",
    [
        lambda folder: from_csv(folder, CSV),
        lambda folder: from_csv(
            folder,
            "Sex;Stage;Smoker;Note;Seen\r\n M ;3,0;N/A;NA;2024/2/29\r\nNA;1;TRUE;;?\r\nF;-;0;ø;1931-01-05T00:00:00\r\n",
        ),
        lambda folder: from_parquet(folder, ROWS),
        lambda folder: from_parquet(
            folder,
            ROWS
            | {
                "sex": pa.array(ROWS["sex"]).dictionary_encode(),
                "seen": pa.array([datetime(2024, 2, 29), None, datetime(1931, 1, 5)]),  # noqa: DTZ001
            },
        ),
        lambda _: from_backend(ROWS),
        lambda _: from_backend(pd.DataFrame(ROWS).convert_dtypes()),
        lambda _: from_backend(ROWS | {"stage": np.ma.masked_equal([3, 1, 99], 99)}),
    ],
)
def test_every_source_gives_the_same_arrays(tmp_path, load):
    data = load(tmp_path)
    assert {name: column.tolist() for name, column in data.items()} == ROWS
    assert [column.dtype.kind for column in data.values()] == list("UibUM")
    assert data["seen"].dtype == "datetime64[D]"
    assert [np.ma.isMaskedArray(column) for column in data.values()] == [True, True, True, True, False]


def test_a_nullable_field_is_masked_with_no_gap_and_with_nothing_else(tmp_path):
    full = from_csv(tmp_path, "sex,stage,smoker,note,seen\nf,1,no,a,2024-01-01\n")
    assert full["smoker"].mask.tolist() == [False]
    for empty in (
        from_csv(tmp_path, "id,sex,stage,smoker,note,seen\n1,,,,,\n"),
        from_parquet(tmp_path, {name: [None] for name in TYPE}),
    ):
        assert [column.tolist() for column in empty.values()] == [[None]] * 5
        assert [column.dtype.kind for column in empty.values()] == list("UibUM")


def test_a_category_is_never_taken_for_a_gap_or_for_another(tmp_path):
    field = {"dtype": "string", "categories": ["none", "a", "A"], "nullable": True}
    assert from_csv(tmp_path, "v\nnone\nA\na\nNA\n", {"v": field})["v"].tolist() == ["none", "A", "a", None]


@pytest.mark.parametrize(
    ("line", "field", "cause"),
    [
        ("Nordmann,1,no,,", "sex", "line 5 is not one of its declared categories"),
        ("f,4711,no,,", "stage", "line 5 is not one of its declared categories"),
        ("f,1,Nordmann,,", "smoker", "line 5 is not true or false"),
        ("f,1,no,,01/02/4711", "seen", "line 5 is not a date .* year first"),
        ("f,1,no,,4711-01-02 13:45", "seen", "line 5 is not a date .* no time of day"),
        ("f,1,no,,4711-02-29", "seen", "line 5 is no day of the calendar"),
        ("f,1,no,,4711-13-01", "seen", "line 5 is no day of the calendar"),
        ("f,1,no,,4711-01-00", "seen", "line 5 is no day of the calendar"),
    ],
)
def test_a_bad_cell_is_named_by_line_and_field_and_not_shown(tmp_path, line, field, cause):
    with pytest.raises(DataError, match=cause) as refusal:
        from_csv(tmp_path, CSV + line + "\n")
    assert refusal.value.field == field
    assert "Nordmann" not in refusal.value.detail
    assert "4711" not in refusal.value.detail


def test_other_sources_name_the_row(tmp_path):
    with pytest.raises(DataError, match=r"^field 'sex' in row 3 is not one of its declared categories$"):
        from_parquet(tmp_path, ROWS | {"sex": ["f", None, "Nordmann"]})
    with pytest.raises(DataError, match="'seen' in row 2 has a time of day"):
        from_backend(ROWS | {"seen": np.array(["2024-01-01", "2024-01-01T12", "NaT"], "datetime64[s]")})


@pytest.mark.parametrize("name", TYPE)
def test_a_gap_is_refused_unless_declared(tmp_path, name):
    strict = {name: TYPE[name] | {"nullable": False}}
    with pytest.raises(DataError, match="not declared nullable"):
        from_backend(ROWS, strict)
    if name != "note":
        with pytest.raises(DataError, match=r"line \d is missing"):
            from_csv(tmp_path, CSV, strict)


@pytest.mark.parametrize(
    ("field", "cause"),
    [
        ({"dtype": "float64", "categories": [1]}, "need a string or an integer"),
        ({"dtype": "string", "categories": []}, "list of 1 to"),
        ({"dtype": "string", "categories": [True]}, "put quotes"),
        ({"dtype": "string", "categories": [1, "1"]}, "list '1' twice"),
        ({"dtype": "string", "categories": ["a "]}, "no padding"),
        ({"dtype": "uint8", "categories": [256]}, "fit uint8"),
    ],
)
def test_impossible_categories_are_refused(field, cause):
    with pytest.raises(ValidationError, match=cause):
        Data(uri="a.csv", type={"v": field})


def test_a_descriptor_has_categories_only_where_they_are_set():
    fields = Data(uri="a.csv", type=TYPE).descriptor("oslo")["type"]
    assert fields["sex"]["categories"] == ["f", "m"]
    assert fields["note"] == {"dtype": "string", "shape": [None], "nullable": True}


def test_a_transform_gets_no_category_that_it_does_not_know():
    knows_one = Transform(dict, {"sex": TYPE["sex"] | {"categories": ["f"]}})
    with pytest.raises(DataError, match="needs field 'sex'"):
        SiteData(transforms={"t": knows_one}).load({"uri": "a.csv", "type": TYPE, "transform": "t"})


def test_a_table_may_have_no_rows_and_its_digest_follows_its_values(tmp_path):
    empty = from_csv(tmp_path, CSV.splitlines()[0], read=SiteData.table)
    assert empty.digest == from_backend({name: [] for name in TYPE}, read=SiteData.table).digest
    digests = [
        from_csv(tmp_path, text, read=SiteData.table).digest
        for text in (CSV, CSV.replace(",", ";"), CSV.replace("m,3,,", "m,3,no,"), CSV.replace("m,3", "m,2"))
    ]
    assert digests[0] == digests[1]
    assert len(set(digests)) == 3
    with pytest.raises(DataError, match="number of rows"):
        from_backend(ROWS | {"stage": [1]}, read=SiteData.table)

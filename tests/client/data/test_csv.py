import numpy as np
import pytest

from fedmill_client.data import SiteData
from fedmill_client.errors import DataError

TYPE = {"ward": "string", "mean area": "float32", "label": "int64"}
CLEAN = "ward,mean area,label\nTromsø,1234.5,0\nOslo,-0.25,1\n"


@pytest.fixture
def load(tmp_path):
    def load(text, type=TYPE):
        (tmp_path / "a.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return SiteData(tmp_path).load({"uri": "file:a.csv", "type": type})

    return load


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.rstrip(),
        "\ufeffward;mean area;label\r\n;;\r\nTromsø;1234,5;0\r\n\r\nOslo;-0,25;1\r\n;;\r\n",
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " | "),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",,\n"),
        "Ward,,\nExported,2024-03-01,\n,,\n" + CLEAN,
        CLEAN.replace("ward,mean area,label", '" Ward", MEAN_AREA ,Label\u00a0'),
        CLEAN.replace("Oslo", "\ufeffward,mean area,label\nOslo"),
        ',label,note,mean area,ward\n0,0.0,"a,\n""b""",1.2345E+3,Tromsø\n1,+1,,\u2212.25,Oslo\n',
        CLEAN.replace("1234.5", '"1,234.50"'),
        "ward;mean area;label\nTromsø;1.234,5;0\nOslo;-0,25;1,00\n",
        'ward,mean area,label\nTromsø,"1\u202f234,5",0\nOslo,"-0,25",1\n',
    ],
)
def test_a_file_as_people_save_it_loads_like_a_clean_one(load, text):
    data = load(text)
    assert data["ward"].tolist() == ["Tromsø", "Oslo"]
    np.testing.assert_array_equal(data["mean area"], np.float32([1234.5, -0.25]), strict=True)
    np.testing.assert_array_equal(data["label"], np.int64([0, 1]), strict=True)


@pytest.mark.parametrize(
    ("field", "cells", "expected"),
    [
        ("bool", ["TRUE", "no", "1"], [True, False, True]),
        ("uint64", ["18446744073709551615", "007"], [2**64 - 1, 7]),
        ("bfloat16", ["1.5"], [1.5]),
        ("string", ["007", "NA", "", "=1+1"], ["007", "NA", "", "=1+1"]),
        ({"dtype": "float64", "nullable": True}, ["", "NA", "#N/A", "2"], [np.nan, np.nan, np.nan, 2]),
        ({"dtype": "float64", "nullable": True}, [""], [np.nan]),
        ("float64", ["1.234", "0,5"], [1234, 0.5]),
        ("float64", ["1.234", "0.123"], [1.234, 0.123]),
        ("float64", ["1,234", "0,123"], [1.234, 0.123]),
    ],
)
def test_cells_take_their_declared_type(load, field, cells, expected):
    array = load("id;v\n" + "".join(f"1;{cell}\n" for cell in cells), {"v": field})["v"]
    np.testing.assert_equal(array.tolist(), expected)
    assert array.flags.writeable


def test_between_commas_a_point_is_a_decimal_point(load):
    assert load("id,v\n1,1.234\n", {"v": "float64"})["v"].tolist() == [1.234]


def test_total_is_an_ordinary_value_where_other_rows_have_it(load):
    assert load("ward,mean area,label\ntotal,1,0\ntotal,2,1\n")["label"].tolist() == [0, 1]


def test_lines_are_counted_across_batches_and_quoted_line_breaks(load):
    text = 'Title\n\nward,mean area,label\n"a\nb",1,0\n\n' + "a,1,0\n" * 30_000
    assert len(load(text)["label"]) == 30_001
    with pytest.raises(DataError, match="'label' on line 30007 "):
        load(text + "a,1,x\n")


@pytest.mark.parametrize(
    ("text", "field", "cause"),
    [
        ("", None, "no rows"),
        ("ward,mean area,label\n,,\n", None, "no rows below its header"),
        ("Nordmann,4711,0\nOslo,1,1\n", "ward", "no header"),
        ("ward,Nordmann,label\nOslo,1,1\n", "mean area", "no column named 'mean area'"),
        ("ward,mean area,label,label\nOslo,1,1,0\n", "label", "2 columns named 'label'"),
        (CLEAN + "Oslo,Nordmann,1\n", "mean area", "line 4 is not a finite number"),
        (CLEAN + "Oslo,4711%,1\n", "mean area", "line 4 is not a finite number"),
        (CLEAN + "Oslo,,1\n", "mean area", "line 4 is missing"),
        (CLEAN + "Oslo,4711e99,1\n", "mean area", "line 4 is beyond the range of float32"),
        (CLEAN + "Oslo,1,4711.5\n", "label", "line 4 is not a whole number"),
        (CLEAN + "Oslo,1,4.711E+15\n", "label", "line 4 is not a whole number written in full"),
        (CLEAN + f"Oslo,1,{'4711' * 6}\n", "label", "line 4 is beyond the range of int64"),
        (CLEAN + 'Oslo,"4711,5",1\n', "mean area", "line 4 has a decimal comma.*line 2 has a decimal point"),
        ("ward;mean area;label\nOslo;4.711;1\n", "mean area", "decimals or thousands"),
        ('ward,mean area,label\nOslo,"4,711",1\n', "mean area", "decimals or thousands"),
        (CLEAN + "Nordmann,4711,5,1\n", None, "line 4 has 4 cells"),
        (CLEAN + "Nordmann,1\n", None, "line 4 has 2 cells"),
        (CLEAN + '"Nordmann,1,1\nOslo,1,1\n', None, "line 4 has a stray or unclosed quotation mark"),
        (CLEAN + "Total:,4711,1\n\n", None, "line 4 seems to sum up"),
        (CLEAN.encode("cp1252"), None, "not UTF-8"),
        (CLEAN.encode("utf-16"), None, "not UTF-8"),
    ],
)
def test_a_doubtful_file_is_refused_with_the_cause_and_no_value(load, text, field, cause):
    with pytest.raises(DataError, match=cause) as refusal:
        load(text)
    assert refusal.value.field == field
    assert "Nordmann" not in refusal.value.detail
    assert "711" not in refusal.value.detail


@pytest.mark.parametrize("guess", ["Oslo", "Bergen"])
def test_declaring_a_value_as_a_field_does_not_tell_whether_it_is_there(load, guess):
    with pytest.raises(DataError, match="no header"):
        load(CLEAN, {guess: "string"})

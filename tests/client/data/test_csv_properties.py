"""A cell is read as the number that was written, or is refused. It is never read as another."""

import csv
import io
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedmill_client.data import csv_file
from fedmill_client.data.declared import parse_type
from fedmill_client.errors import DataError
from fedmill_client.wire.dtypes import BY_NAME, DTYPES, FLOATS
from tests.support.properties import examples

INTEGERS = [dtype.name for dtype in DTYPES.values() if dtype.kind in "iu"]
GROUPING = ["", " ", "\u00a0", "\u202f", "'", "\u2019"]
PIECES = [*"019.,-+e \"'%\n\0\u2212\u00a0\u0663", "000", "123", "9" * 400, "0" * 5000, "inf", "NA", "true"]

separators = st.sampled_from(csv_file.SEPARATORS)
styles = st.sampled_from([(mark, group) for mark, other in (".,", ",.") for group in (other, *GROUPING)])
decimals = st.builds(
    lambda digits, places: Decimal(digits).scaleb(-places), st.integers(-(10**9), 10**9), st.integers(0, 4)
)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("csv") / "rows.csv"

    def read(cells, dtype, separator):
        text = io.StringIO()
        csv.writer(text, delimiter=separator).writerows([("row", "x"), *enumerate(cells)])
        path.unlink(missing_ok=True)
        path.write_bytes(text.getvalue().encode())
        return csv_file.read(path, parse_type({"row": "int64", "x": dtype}))["x"]

    return read


def written(number, style):
    return f"{Decimal(number):,f}".translate({ord("."): style[0], ord(","): style[1]})


@examples(100)
@given(st.lists(decimals, min_size=1, max_size=3), styles, separators, st.sampled_from(list(FLOATS.values())))
def test_a_column_in_any_countrys_style_is_read_unless_it_has_two_readings(
    read, numbers, style, separator, dtype
):
    cells = [written(number, style) for number in numbers]
    with np.errstate(over="ignore"):
        expected = np.array(list(map(float, numbers))).astype(dtype)
    try:
        column = read(cells, dtype.name, separator)
    except DataError:
        three_digits = all(
            len(cell.replace(",", ".").rpartition(".")[2]) == 3 for cell in cells if {*".,"} & {*cell}
        )
        assert np.isinf(expected).any() or (three_digits and {*".,"} & {*"".join(cells)})
        return
    # Except between semicolons, a point that could be a decimal point is one.
    if (
        style == (",", ".")
        and separator != ";"
        and all("," not in cell and cell.count(".") < 2 for cell in cells)
    ):
        expected = np.array(list(map(float, cells))).astype(dtype)
    assert (column.dtype, column.tolist()) == (dtype, expected.tolist())


@examples(80)
@given(
    st.sampled_from(INTEGERS),
    st.sampled_from(GROUPING),
    st.sampled_from(["", ".0", ",00"]),
    separators,
    st.data(),
)
def test_an_integer_is_exact_to_the_ends_of_its_range(read, dtype, group, ending, separator, data):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    number = data.draw(st.sampled_from([low - 1, low, high, high + 1]) | st.integers(low, high))
    cells = [written(number, (".", group)) + ending]
    if low <= number <= high:
        assert read(cells, dtype, separator).tolist() == [number]
    else:
        with pytest.raises(DataError, match="line 2 is beyond the range"):
            read(cells, dtype, separator)


@examples(50)
@given(
    st.lists(
        st.text(st.characters(exclude_categories=["Cs", "Cc"]) | st.sampled_from(',;\t|"\r\n')),
        min_size=1,
        max_size=3,
    ),
    separators,
)
def test_text_comes_back_without_its_padding(read, cells, separator):
    assert read(cells, "string", separator).tolist() == [cell.strip() for cell in cells]


@examples(200)
@given(st.lists(st.sampled_from(PIECES), max_size=5).map("".join), st.sampled_from(list(BY_NAME)), separators)
def test_any_cell_is_read_as_python_reads_it_or_is_refused_with_its_line(read, cell, dtype, separator):
    settled = "1" if dtype == "bool" else "1.0"
    try:
        _, value = read([settled, cell], dtype, separator).tolist()
    except DataError as error:
        refusal = error.detail
    else:
        plain = cell.strip().translate(dict.fromkeys(map(ord, "".join(GROUPING) + ",")) | {0x2212: "-"})
        number = plain.replace("true", "1")
        assert value == (
            DTYPES[BY_NAME[dtype]].type(float(number)) if BY_NAME[dtype] in FLOATS else Decimal(number)
        )
        return
    assert "field 'x' on line 3" in refusal

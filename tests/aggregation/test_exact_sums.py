import math

import numpy as np
import pytest

from fedmill.aggregation.engine.exact_sums import exact_sums
from fedmill_client.errors import NotFinite
from fedmill_client.wire.tensors import TensorFile


def summed(folder, rows, dtype):
    files = [folder / str(index) for index in range(len(rows))]
    for file, row in zip(files, rows, strict=True):
        TensorFile({"x": np.asarray(row)}).save(file)
    return exact_sums(files, {"x": (dtype, np.shape(rows[0]))})["x"]


@pytest.mark.parametrize("sites", [1, 2, 3, 12])
def test_floats_are_rounded_once_whatever_the_order(tmp_path, sites):
    random = np.random.default_rng(sites)
    rows = random.normal(size=(sites, 500)) * 10.0 ** random.integers(-30, 30, (sites, 500))
    rows[-1, :250] = -rows[0, :250]
    for order in (rows, rows[::-1]):
        assert summed(tmp_path, order, "F64").tolist() == [math.fsum(column) for column in rows.T]


def test_integers_are_exact_beyond_the_precision_of_a_float(tmp_path):
    assert summed(tmp_path, [[[2**62, -1]], [[1, -(2**62)]]], "I64").tolist() == [[2**62 + 1, -(2**62) - 1]]


@pytest.mark.parametrize(("value", "dtype"), [(2**62 + 1, "I64"), (-(2**62) - 1, "I64"), (1e308, "F64")])
def test_a_sum_never_wraps_or_overflows_unnoticed(tmp_path, value, dtype):
    with pytest.raises(NotFinite, match="sum of 'x'"):
        summed(tmp_path, [[value], [value]], dtype)

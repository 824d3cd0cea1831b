"""The streaming check gives the same verdict however the bytes are cut into chunks."""

import itertools

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fedmill.federation.uploads.scan import Scan, check_values
from fedmill_client.errors import NotFinite
from fedmill_client.wire.dtypes import FLOATS
from fedmill_client.wire.tensors import TensorFile


def scan(data, cuts):
    checker = Scan(lambda header: {name: entry.dtype for name, entry in header.entries.items()})
    for start, end in itertools.pairwise([0, *sorted(cuts), len(data)]):
        checker.feed(data[start:end])
    return checker.finish()


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.data())
def test_a_bad_value_is_found_wherever_the_chunks_end(data):
    kinds = data.draw(
        st.lists(st.tuples(st.sampled_from(list(FLOATS.values())), st.integers(0, 5)), min_size=1, max_size=4)
    )
    tensors = {f"t{index}": np.full(size, -1.5, dtype) for index, (dtype, size) in enumerate(kinds)}
    spoilt = data.draw(st.sampled_from([None, *(name for name, tensor in tensors.items() if tensor.size)]))
    if spoilt:
        place = data.draw(st.integers(0, tensors[spoilt].size - 1))
        tensors[spoilt][place] = data.draw(st.sampled_from([np.nan, -np.nan, np.inf, -np.inf]))
    file = b"".join(TensorFile(tensors).chunks())
    cuts = data.draw(st.just(range(len(file))) | st.lists(st.integers(max(len(file) - 60, 0), len(file))))
    if spoilt:
        with pytest.raises(NotFinite, match=spoilt):
            scan(file, cuts)
    else:
        assert set(scan(file, cuts).entries) == set(tensors)


@pytest.mark.parametrize(("dtype", "bound"), list(itertools.product(FLOATS, FLOATS)))
@pytest.mark.parametrize("sign", [1, -1])
def test_floats_are_accepted_exactly_up_to_the_models_largest(dtype, bound, sign):
    limit = min(float(ml_dtypes.finfo(FLOATS[one]).max) for one in (dtype, bound))
    near = np.array([limit]).astype(FLOATS[dtype]).view(f"u{FLOATS[dtype].itemsize}")
    for bits in (near - 1, near, near + 1):
        value = bits.view(FLOATS[dtype])
        with np.errstate(invalid="ignore"):
            is_within, signed = float(value[0]) <= limit, value if sign > 0 else -value
        if is_within:
            check_values("w", signed, dtype, bound)
        else:
            with pytest.raises(NotFinite):
                check_values("w", signed, dtype, bound)


@pytest.mark.parametrize(
    ("values", "dtype", "bound"),
    [
        (np.array([128]), "I64", "I8"),
        (np.array([-1]), "I64", "U64"),
        (np.array([2], np.uint8).view(bool), "BOOL", "BOOL"),
    ],
)
def test_an_integer_beyond_the_models_type_is_refused(values, dtype, bound):
    with pytest.raises(NotFinite, match="beyond the range"):
        check_values("n", values, dtype, bound)

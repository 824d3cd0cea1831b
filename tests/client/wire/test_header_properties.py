"""Headers of every type and shape, and headers with any JSON in the place of one of their parts."""

import json
import math

import pytest
import safetensors
from hypothesis import given
from hypothesis import strategies as st

from fedmill_client.errors import MalformedFile
from fedmill_client.wire.dtypes import BITS
from fedmill_client.wire.header import PREFIX_BYTES, build_header, read_header
from tests.support.properties import examples

names = st.text(st.characters(categories=["L", "N", "P", "S"]), min_size=1, max_size=4)
tensors = st.tuples(st.sampled_from(list(BITS)), st.lists(st.integers(0, 4), max_size=3).map(tuple)).filter(
    lambda tensor: BITS[tensor[0]] * math.prod(tensor[1]) % 8 == 0
)
layouts = st.dictionaries(names, tensors, min_size=1, max_size=4)
metadata = st.dictionaries(st.text(max_size=3), st.text(max_size=3), max_size=2)
oddities = st.sampled_from(
    [*BITS, "f32", "\ud800", -1, 1.0, 2**56, 2**63, 2**64, 10**400, math.inf, math.nan]
)
anything = st.recursive(
    st.none() | st.booleans() | st.integers(0, 8) | oddities,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(names, inner, max_size=2),
    max_leaves=4,
)


def file_of(layout, metadata=None):
    start, header = build_header(layout, metadata)
    return start.ljust(header.size, b"\0")


def header_of(data):
    return read_header(lambda offset, length: data[offset : offset + length], len(data))


def layout_by_library(data):
    return {name: (entry["dtype"], tuple(entry["shape"])) for name, entry in safetensors.deserialize(data)}


@examples(60)
@given(layouts, metadata)
def test_a_header_comes_back_in_order_with_every_tensor_aligned(layout, metadata):
    data = file_of(layout, metadata)
    header = header_of(data)

    assert (list(header.layout.items()), header.metadata) == (list(layout.items()), metadata)
    assert layout_by_library(data) == layout
    assert all(entry.start % math.ceil(BITS[entry.dtype] / 8) == 0 for entry in header.entries.values())


@examples(40)
@given(layouts, st.data())
def test_a_file_of_any_other_length_is_refused(layout, data):
    whole = file_of(layout)
    length = data.draw(st.integers(0, len(whole) + 8).filter(lambda length: length != len(whole)))
    with pytest.raises(MalformedFile):
        header_of((whole + bytes(8))[:length])


@examples(150)
@given(layouts, anything, st.data())
def test_a_changed_header_is_refused_or_read_as_the_library_reads_it(layout, replacement, data):
    start, header = build_header(layout, {"format": "pt"})
    node = document = json.loads(start[PREFIX_BYTES:])
    while True:
        key = data.draw(st.sampled_from([*node, "other"] if isinstance(node, dict) else range(len(node))))
        inner = None if key == "other" else node[key]
        if not (inner and isinstance(inner, dict | list) and data.draw(st.integers(0, 3))):
            break
        node = inner
    node[key] = replacement
    text = json.dumps(document).encode()
    changed = len(text).to_bytes(PREFIX_BYTES, "little") + text + bytes(header.size - len(start))

    try:
        read = header_of(changed).layout
    except MalformedFile:
        return
    is_ignored = key == "other" and "dtype" in node
    assert read == (layout if is_ignored else layout_by_library(changed))

import json
import subprocess
import sys
from collections import Counter, namedtuple
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from fedmill_client.errors import Invalid, TooLarge
from fedmill_client.wire.forms import MAX_BYTES, MAX_DEPTH
from fedmill_client.wire.tensors import to_framework, to_numpy
from fedmill_client.wire.values import ValueType, check, decode, encode
from tests.client.wire.arrays import arrays, bits, seeded


@dataclass
class Box:
    content: object


TYPES = [
    ValueType(Box, "box", lambda box: box.content, Box),
    ValueType(date, "date", date.isoformat, date.fromisoformat),
]

names = st.text(max_size=4) | st.sampled_from(["$type", "value"])
atoms = st.none() | st.booleans() | st.integers() | st.integers(-(2**200), 2**200) | names | st.binary()
keys = atoms | st.floats(allow_nan=False) | st.dates() | st.tuples(atoms, atoms)
values = st.recursive(
    atoms
    | st.floats()
    | st.dates()
    | arrays()
    | arrays(st.just([])).map(lambda array: array[()])
    | arrays().map(lambda array: to_framework(array.copy(), "torch")),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.lists(inner, max_size=3).map(tuple)
        | st.dictionaries(names, inner, max_size=3)
        | st.dictionaries(keys, inner, max_size=3)
        | inner.map(Box)
    ),
    max_leaves=8,
)
plain = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**64 - 1)
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner, max_size=3),
    max_leaves=8,
)


def identity(value):
    """A value with its type at every level, in a form that compares exactly."""
    match value:
        case list() | tuple():
            inside = [identity(item) for item in value]
        case dict():
            inside = [identity(pair) for pair in value.items()]
        case Box():
            inside = identity(value.content)
        case np.ndarray() | torch.Tensor():
            inside = bits(to_numpy(value))
        case np.generic():
            inside = repr(value.item())
        case _:
            inside = repr(value)
    return type(value), inside


def over_the_wire(value):
    return decode(json.loads(json.dumps(encode(value, TYPES), allow_nan=False)), TYPES)


def nested(wrap, depth):
    value = 1
    for _ in range(depth):
        value = wrap(value)
    return value


@settings(seeded, max_examples=400)
@given(values)
def test_any_value_comes_back_with_its_types(value):
    assert identity(over_the_wire(value)) == identity(value)


@seeded
@given(plain)
def test_plain_json_stays_plain(value):
    assert json.dumps(encode(value)) == json.dumps(value) == json.dumps(decode(value))


@settings(seeded, max_examples=300)
@given(values, st.data())
def test_a_damaged_document_is_refused_or_decodes(value, data):
    node = document = [encode(value, TYPES)]
    while True:
        key = data.draw(st.sampled_from(list(node) if isinstance(node, dict) else range(len(node))))
        if not (node[key] and isinstance(node[key], dict | list) and data.draw(st.integers(0, 3))):
            break
        node = node[key]
    node[key] = data.draw(plain | st.sampled_from(["int", "dict", "scalar", "bool", "float16", "nan"]))
    try:
        check(document, "config")
    except Invalid as error:
        refusal = error.detail
    else:
        try:
            assert len(decode(document, TYPES, "config")) == 1
            return
        except Invalid as error:
            refusal = error.detail
        # What the server has accepted can fail only in the users' own types.
        assert '"custom"' in json.dumps(document)
    assert refusal.startswith("config[0]")


@pytest.mark.parametrize(
    ("value", "document"),
    [
        ((1, "a"), {"$type": "tuple", "value": [1, "a"]}),
        (b"hi", {"$type": "bytes", "value": "aGk="}),
        (float("-inf"), {"$type": "float", "value": "-inf"}),
        (2**64, {"$type": "int", "value": "0x10000000000000000"}),
        ({1: "a"}, {"$type": "dict", "value": [[1, "a"]]}),
        ({"$type": "tuple"}, {"$type": "dict", "value": [["$type", "tuple"]]}),
        (np.float32(0.5), {"$type": "scalar", "dtype": "float32", "value": 0.5}),
        (np.array([1, 2], "int16"), {"$type": "array", "dtype": "int16", "shape": [2], "value": "AQACAA=="}),
        (
            torch.tensor(1.0).bfloat16(),
            {"$type": "tensor", "dtype": "bfloat16", "shape": [], "value": "gD8="},
        ),
        (date(2024, 3, 1), {"$type": "custom", "name": "date", "value": "2024-03-01"}),
    ],
)
def test_the_wire_form_is_fixed(value, document):
    assert encode(value, TYPES) == document
    assert identity(decode(document, TYPES)) == identity(value)


def test_near_relatives_travel_as_their_plain_type():
    assert identity(over_the_wire(Counter(a=2))) == identity({"a": 2})
    assert identity(over_the_wire({np.str_("a"): np.bytes_(b"b")})) == identity({"a": b"b"})
    assert bits(over_the_wire(np.array([1, 2], ">i4"))) == bits(np.array([1, 2], "int32"))
    assert over_the_wire(torch.ones(2, requires_grad=True)).tolist() == [1, 1]


def test_a_registered_class_covers_its_subclasses():
    types = [ValueType(Path, "path", str, Path)]
    assert decode(encode(Path("a/b"), types), types) == Path("a/b")


def test_a_decoded_array_is_writable():
    array = over_the_wire(np.zeros(2))
    array += 1
    assert array.tolist() == [1, 1]


@pytest.mark.parametrize(
    ("value", "named"),
    [
        ({1}, "set"),
        (Box(1), "Box"),
        (namedtuple("Row", "patient_id")(1), "Row"),
        (np.ma.array([1], mask=[True]), "MaskedArray"),
        (np.array([object()]), "object"),
        (np.complex64(1), "complex64"),
        ("\ud800", "surrogate"),
    ],
)
def test_what_cannot_travel_is_named_with_its_path(value, named):
    with pytest.raises(Invalid, match=rf"extras\.a\[1\]\['b c'\].*{named}"):
        encode({"a": [0, {"b c": value}]}, path="extras")


def test_an_unknown_or_failing_type_is_named_with_its_path():
    document = encode({"when": date(2024, 3, 1)}, TYPES)
    check(document, "config")
    with pytest.raises(Invalid, match=r"config\.when is a 'date', which is not registered"):
        decode(document, path="config")
    document["when"]["value"] = "yesterday"
    with pytest.raises(Invalid, match=r"config\.when: rebuilding a 'date' raised ValueError"):
        decode(document, TYPES, "config")


def test_two_types_cannot_share_a_name():
    with pytest.raises(Invalid, match="two value types are named 'box'"):
        encode(1, [*TYPES, ValueType(set, "box", list, set)])


@pytest.mark.parametrize("wrap", [lambda v: [v], lambda v: (v,), lambda v: {"k": v}, lambda v: {1: v}, Box])
def test_depth_is_limited(wrap):
    deepest = nested(wrap, MAX_DEPTH)
    assert over_the_wire(deepest) == deepest
    with pytest.raises(TooLarge, match="32 levels"):
        encode(wrap(deepest), TYPES)
    with pytest.raises(TooLarge, match="32 levels"):
        check([encode(deepest, TYPES)], "config")


def test_a_value_that_contains_itself_is_refused():
    loop = []
    loop.append(loop)
    with pytest.raises(TooLarge, match="contains itself"):
        encode(loop)


def test_size_is_limited_in_bytes_of_json():
    assert encode("é" * (MAX_BYTES // 2 - 1))
    with pytest.raises(TooLarge, match="extras passes the limit"):
        check("é" * (MAX_BYTES // 2), "extras")


def test_an_enormous_value_is_refused_before_it_is_built():
    with pytest.raises(TooLarge, match=r"at value\.big"):
        encode({"big": np.broadcast_to(np.float32(0), (10**6, 10**6))})
    with pytest.raises(TooLarge, match="passes the limit"):
        encode(nested(lambda v: [v, "x" * 1000, v], 30))


@pytest.mark.parametrize(
    "document",
    [
        float("nan"),
        {1: 2},
        {"$type": "pickle", "value": ""},
        {"$type": "tuple", "value": [], "more": 1},
        {"$type": "bytes", "value": "é"},
        {"$type": "int", "value": "12"},
        {"$type": "dict", "value": [[[1], 2]]},
        {"$type": "scalar", "dtype": "int8", "value": 128},
        {"$type": "scalar", "dtype": "float16", "value": 1e6},
        {"$type": "scalar", "dtype": "float64", "value": 10**400},
        {"$type": "array", "dtype": "object", "shape": [], "value": ""},
        {"$type": "array", "dtype": "int8", "shape": [2], "value": "AQ=="},
        {"$type": "array", "dtype": "int8", "shape": [0, 2**70], "value": ""},
        {"$type": "array", "dtype": "bool", "shape": [3], "value": "AQIB"},
        {"$type": "custom", "name": "", "value": 1},
    ],
)
def test_the_server_refuses_a_malformed_document_by_its_path(document):
    with pytest.raises(Invalid, match=r"^config\.a"):
        check({"a": document}, "config")


def test_the_base_install_is_enough():
    script = f"""
import sys
from pathlib import Path
sys.modules.update(torch=None, pydantic=None, pyarrow=None, safetensors=None)
from fedmill_client.data import SiteData
from fedmill_client.errors import Invalid
from fedmill_client.files.weight_files import check_suffix
from fedmill_client.wire import contract, metrics, values
document = {encode(torch.ones(1))!r}
values.check(document, "config")
for attempt in (lambda: values.decode(document), lambda: check_suffix(Path("m.pt"))):
    try:
        attempt()
    except Invalid as error:
        print(error)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert result.stdout.splitlines() == [
        "value is a torch tensor, and torch is not installed here",
        "m.pt needs torch, which is not installed; use .safetensors or .npz",
    ]

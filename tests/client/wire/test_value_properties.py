"""Documents that no encoder of ours wrote, as a site that speaks HTTP by itself may send them."""

import base64
import json
import math

from hypothesis import given
from hypothesis import strategies as st

from fedmill_client.errors import Invalid
from fedmill_client.wire.dtypes import BY_NAME
from fedmill_client.wire.forms import children, form, pairs, without_keys
from fedmill_client.wire.values import check, decode, encode, mark_encoded
from tests.support.properties import examples


def tagged(tag, value, **others):
    return st.fixed_dictionaries({"$type": st.just(tag), "value": value, **others})


def containers(inner):
    keys = words | st.sampled_from([0, 1, 1.0, True, None]) | inner
    return (
        st.lists(inner, max_size=3)
        | st.dictionaries(words, inner, max_size=3)
        | tagged("tuple", st.lists(inner, max_size=3))
        | tagged("dict", st.lists(st.tuples(keys, inner).map(list), max_size=3))
    )


words = st.sampled_from(["a", "secret", "value", "$type", "", "nan", "-inf", "å\0", "\ud800"])
edges = st.sampled_from([-1, 256, 65520, 2**63, 2**64, -(2**63) - 1, 10**400, 3.4e38, 3.5e38, -0.0, math.inf])
atoms = st.none() | st.booleans() | st.integers(0, 2) | edges | words
dtypes = st.sampled_from(list(BY_NAME))
packed = st.sampled_from([0, 1, 2, 4, 8]).flatmap(lambda size: st.binary(min_size=size, max_size=size))
in_base64 = packed.map(lambda data: base64.b64encode(data).decode()) | st.text("AB=\n", max_size=5)
shapes = st.lists(st.sampled_from([0, 1, 2, -1, True, 2**55, 2**56]), max_size=3)
documents = st.recursive(
    atoms
    | tagged("int", st.integers().map(hex) | atoms)
    | tagged("float", atoms)
    | tagged("bytes", in_base64)
    | tagged("scalar", atoms, dtype=dtypes)
    | tagged("array", in_base64, dtype=dtypes, shape=shapes),
    containers,
    max_leaves=4,
)


def is_accepted(document):
    try:
        check(document)
    except Invalid:
        return False
    return True


def keys_in(document):
    own = [key for key, _ in pairs(document)] if form(document) == "dict" else []
    return own + [key for child, _ in children(document, "value") for key in keys_in(child)]


@examples(200)
@given(documents)
def test_a_document_is_refused_or_stands_for_a_value_that_can_travel(document):
    if is_accepted(document):
        again = encode(decode(document))
        assert json.dumps(encode(decode(again)), allow_nan=False) == json.dumps(again)


@examples(60)
@given(documents.filter(is_accepted))
def test_a_document_from_a_spec_file_is_sent_with_its_meaning(document):
    assert repr(decode(encode(mark_encoded(document)))) == repr(decode(document))


@examples(60)
@given(containers(documents).filter(is_accepted))
def test_a_blocked_key_is_removed_at_every_depth(document):
    kept = without_keys(document, lambda key: key == "secret")
    check(kept)
    assert "secret" not in keys_in(kept)
    assert (kept == document) == ("secret" not in keys_in(document))

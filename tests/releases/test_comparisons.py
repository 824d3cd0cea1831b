"""The comparisons that the guards rest on notice each kind of break, and let growth pass."""

import ml_dtypes
import numpy as np
import pytest

from tests.releases.stored import outcomes, records
from tests.releases.surface import outline, schemas

RELEASED = """\
python
  Rule
    decide :: abstract
    needs
  submit
    delta :: by name, position 2
    weights :: by name, position 1, required
routes
  /runs/{run} GET :: for admin, for viewer
"""


def test_an_outline_merges_and_sorts_its_entries():
    entries = [(("b", "y"), ["two"]), (("a",), ()), (("b", "y"), ["one"]), (("b", "x", "deep"), ())]
    assert outline.render(entries) == "a\nb\n  x\n    deep\n  y :: one, two\n"


@pytest.mark.parametrize(
    ("old", "new", "found"),
    [
        ("    needs\n", "", "python > Rule > needs is gone"),
        ("  submit\n", "  send\n", "python > submit is gone"),
        ("routes\n", "paths\n", "routes is gone"),
        (", for viewer", "", "routes > /runs/{} GET has lost 'for viewer'"),
        ("position 2", "position 3", "python > submit > delta has lost 'position 2'"),
        ("position 2", "position 2, required", "python > submit > delta is newly required"),
        ("  submit\n", "  submit\n    round :: required\n", "python > submit > round is newly required"),
        ("    needs\n", "    needs :: abstract\n", "python > Rule > needs is newly abstract"),
        ("    needs\n", "    needs\n    undo :: abstract\n", "python > Rule > undo is newly abstract"),
    ],
)
def test_each_break_of_an_outline_is_named_once(old, new, found):
    assert outline.breaks(RELEASED, RELEASED.replace(old, new)) == [found]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("  submit\n", "  submit\n    share :: by name\n"),
        ("  submit\n", "  report\n    examples :: required\n  submit\n"),
        ("for viewer", "for viewer, for site"),
        (", required", ""),
        (" :: abstract", ""),
        ("{run}", "{name}"),
    ],
)
def test_an_outline_may_grow_and_demand_less(old, new):
    assert old in RELEASED
    assert outline.breaks(RELEASED, RELEASED.replace(old, new)) == []


TEXT, NULL = {"type": "string"}, {"type": "null"}


@pytest.mark.parametrize(
    ("side", "then", "now", "found"),
    [
        (schemas.accepted, {"enum": ["a", "b"]}, {"enum": ["a"]}, ["body > key has lost '\"b\"'"]),
        (schemas.accepted, {"anyOf": [TEXT, NULL]}, TEXT, ["body > key has lost 'null'"]),
        (schemas.accepted, TEXT, {"anyOf": [TEXT, NULL]}, []),
        (schemas.accepted, TEXT, {"$ref": "#/$defs/Text"}, []),
        (schemas.returned, TEXT, {"anyOf": [TEXT, NULL]}, ["body > key has lost 'never null'"]),
        (schemas.returned, {"anyOf": [TEXT, NULL]}, TEXT, []),
        (
            schemas.returned,
            {"items": TEXT},
            {"items": {"type": "integer"}},
            ["body > key > [] has lost 'string'"],
        ),
    ],
)
def test_a_schema_may_accept_more_and_return_less(side, then, now, found):
    def rendered(key):
        return outline.render(side(("body",), {"properties": {"key": key}}, {"$defs": {"Text": TEXT}}))

    assert outline.breaks(rendered(then), rendered(now)) == found


@pytest.mark.parametrize(
    ("then", "now", "is_same"),
    [
        ({"a": [{"b": 1}]}, {"a": [{"b": 1, "c": 2}], "d": 3}, True),
        ({"a": [{"b": None}]}, {"a": [{}]}, False),
        ({"a": [1]}, {"a": [1, 2]}, False),
        ({"a": [1, 2]}, {"a": [2, 1]}, False),
        ({"a": 1}, {"a": True}, False),
        ({"a": 0.5}, {"a": 0.5000001}, False),
        ({"epsilon": 1.0}, {"epsilon": 1.001}, True),
        ({"epsilon": 1.0}, {"epsilon": 1.003}, False),
        ({"measurements": {"epsilon": 1.0}}, {"measurements": {"epsilon": 1.001}}, False),
    ],
)
def test_a_record_may_only_gain_fields(then, now, is_same):
    assert (not list(records.shown_differences(then, now))) == is_same


ONES = np.ones(200, np.float32)


@pytest.mark.parametrize(
    ("then", "now", "is_same"),
    [
        (ONES, np.nextafter(ONES, 2), True),
        (ONES, ONES + 1e-5, False),
        (ONES, ONES * np.nan, False),
        (ONES, ONES.astype(np.float64), False),
        (ONES, ONES.reshape(1, -1), False),
        (np.array([10**9]), np.array([10**9 + 1]), False),
        (ONES.astype(ml_dtypes.bfloat16), np.append(ONES[1:], 1 + 2**-7).astype(ml_dtypes.bfloat16), True),
        (ONES.astype(ml_dtypes.bfloat16), (ONES + 2**-7).astype(ml_dtypes.bfloat16), False),
    ],
)
def test_a_tensor_may_differ_only_by_a_processors_rounding(then, now, is_same):
    assert outcomes.is_same_tensor(then, now) == is_same

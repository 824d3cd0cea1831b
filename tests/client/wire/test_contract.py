from types import SimpleNamespace

import numpy as np
import pytest
import torch
from pydantic import ValidationError

from fedmill.federation.spec.contract import Contract
from fedmill_client.wire.contract import violations
from fedmill_client.wire.values import ValueType, encode

TYPES = [ValueType(SimpleNamespace, "record", vars, lambda parts: SimpleNamespace(**parts))]
EXAMPLES = {
    "number": [0.5, float("nan"), np.float32(1)],
    "integer": [1, 2**70, np.uint8(1)],
    "boolean": [True, np.True_],
    "string": ["a"],
    "bytes": [b"a"],
    "list": [[1]],
    "tuple": [(1,)],
    "dict": [{"a": 1}, {1: 1}],
    "array": [np.ones(1)],
    "tensor": [torch.ones(1)],
    "custom:record": [SimpleNamespace()],
}


def breaches(terms, metrics=None, extras=None):
    terms = Contract(update=terms).model_dump(mode="json")["update"]
    found = violations(terms, metrics or {}, encode(extras or {}, TYPES))
    assert all(violation.path in violation.message for violation in found)
    assert "Nordmann" not in repr(found)
    return [(violation.kind, violation.path) for violation in found]


def test_without_terms_anything_goes():
    assert breaches(None, {"a": None}, {"patient_id": 1}) == []


def test_every_breach_is_listed_with_blocked_names_first():
    terms = {
        "metrics": {"loss": "number", "auc": "number", "steps": "integer"},
        "extras": {"ward": "integer"},
        "blocked": ["patient_id"],
    }
    assert breaches(terms, {"auc": None, "steps": 1.5}, {"ward": "Nordmann", "patient_id": "Nordmann"}) == [
        ("blocked", "extras.patient_id"),
        ("missing", "metrics.loss"),
        ("null", "metrics.auc"),
        ("wrong_type", "metrics.steps"),
        ("wrong_type", "extras.ward"),
    ]


def test_required_and_nullable_are_independent():
    terms = {"metrics": {"a": {"required": False}, "b": {"nullable": True}}}
    assert breaches(terms, {"b": None, "other": 1}) == []
    assert breaches(terms, {"a": None}) == [("null", "metrics.a"), ("missing", "metrics.b")]


@pytest.mark.parametrize("wanted", [*EXAMPLES, "any", "custom:other"])
def test_each_type_accepts_its_own_values_only(wanted):
    for actual, examples in EXAMPLES.items():
        fits = wanted in ("any", actual) or (wanted, actual) == ("number", "integer")
        for value in examples:
            expected = [] if fits else [("wrong_type", "extras.x")]
            assert breaches({"extras": {"x": wanted}}, extras={"x": value}) == expected


@pytest.mark.parametrize(
    ("extras", "path"),
    [
        ({"Patient_ID": None}, "extras.Patient_ID"),
        ({"patient_id ": 1}, "extras['patient_id ']"),
        ({"rows": [({"patient_id": 1},)]}, "extras.rows[0][0].patient_id"),
        ({"row": SimpleNamespace(PATIENT_ID=1)}, "extras.row.PATIENT_ID"),
        ({7: {"$type": 0, "patient_id": 1}}, "extras[7].patient_id"),
        ({"patient_id": {"Nordmann": {"patient_id": 1}}}, "extras.patient_id"),
        ({"SSN_last4": 1}, "extras.SSN_last4"),
    ],
)
def test_a_blocked_name_is_found_wherever_it_is(extras, path):
    assert breaches({"blocked": ["patient_id", "ssn*"]}, extras=extras) == [("blocked", path)]


def test_a_blocked_name_is_found_among_metrics():
    assert breaches({"blocked": ["ID"]}, {"$type": 1, "id": 7}) == [("blocked", "metrics.id")]


def test_the_wire_form_is_not_mistaken_for_names():
    terms = {"blocked": ["name", "value", "shape"], "extras": {"a": "array"}}
    assert breaches(terms, extras={"a": np.ones(1), 1: SimpleNamespace(), "b": "name"}) == []


def test_a_contract_validates_again_from_its_json():
    contract = Contract(report={"metrics": {"auc": "number"}, "extras": {"roc": "array"}, "blocked": ["id"]})
    assert Contract.model_validate(contract.model_dump(mode="json")) == contract


@pytest.mark.parametrize(
    ("terms", "cause"),
    [
        ({"extras": {"a": "strng"}}, "use one of any, number"),
        ({"metrics": {"a": "string"}}, "'number' or 'integer'"),
        ({"metrics": {"a": {"optional": True}}}, "optional"),
        ({"extras": {"ID": "any"}, "blocked": ["id"]}, "both asked for and blocked"),
        ({"blocked": [" "]}, "not blank"),
    ],
)
def test_impossible_terms_are_refused(terms, cause):
    with pytest.raises(ValidationError, match=cause):
        Contract(update=terms)

import json

import ml_dtypes
import numpy as np
import pytest
import torch

from fedmill_client.errors import Invalid
from fedmill_client.wire.metrics import check_metrics, encode_metrics


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (3, "3"),
        (None, "null"),
        (np.int64(3), "3"),
        (np.float64(0.5), "0.5"),
        (np.longdouble(0.5), "0.5"),
        (ml_dtypes.bfloat16(0.5), "0.5"),
        (np.array([[0.5]], "float16"), "0.5"),
        (np.ma.masked, "null"),
        (torch.tensor(3), "3"),
        (torch.tensor([0.25], requires_grad=True).bfloat16() * 2, "0.5"),
    ],
)
def test_scalars_become_json_numbers(value, text):
    assert json.dumps(encode_metrics({"loss": value})) == f'{{"loss": {text}}}'


@pytest.mark.parametrize("value", [float("nan"), np.float32("inf"), torch.tensor(float("-inf"))])
def test_a_non_finite_metric_becomes_null_with_a_warning(value, caplog):
    assert encode_metrics({"auc": value, "loss": 1.0}) == {"auc": None, "loss": 1.0}
    assert "'auc'" in caplog.text


@pytest.mark.parametrize("value", [True, np.True_, torch.tensor(True), "1", [1], 1j, np.ones(2), 10**400])
def test_anything_else_is_refused_by_name(value):
    with pytest.raises(Invalid, match="metric 'loss'"):
        encode_metrics({"loss": value})


@pytest.mark.parametrize(
    "document",
    [
        None,
        [1],
        {"": 1},
        {"a\n": 1},
        {"a" * 129: 1},
        {1: 1},
        {"a": float("nan")},
        {"a": float("inf")},
        {"a": False},
        {f"m{index}": 1 for index in range(101)},
    ],
)
def test_the_server_refuses_malformed_metrics(document):
    with pytest.raises(Invalid, match="metric"):
        check_metrics(document)


def test_the_limits_themselves_are_allowed():
    document = {f"{index:0128}": 1.7e308 for index in range(100)}
    assert check_metrics(document) == document
    assert encode_metrics(None) == {}

"""Turns a problem document into the error that it stands for."""

from collections.abc import Mapping
from typing import Any

from fedmill_client import errors
from fedmill_client.errors import FedmillError

_BY_CODE = {
    kind.code: kind for kind in vars(errors).values() if isinstance(kind, type) and hasattr(kind, "code")
}


def error_of(problem: Mapping[str, Any], otherwise: type[FedmillError] = FedmillError) -> FedmillError:
    """``otherwise`` is for a code of a later release."""
    error: FedmillError = _BY_CODE.get(problem["code"], otherwise)(problem.get("detail", ""))
    error.tensor = problem.get("tensor")
    return error

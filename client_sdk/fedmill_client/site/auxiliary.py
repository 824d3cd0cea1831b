"""Tensors that travel in a run's models and updates, but are no part of the network: the spec's ``auxiliary``."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from fedmill_client.errors import Invalid, TensorMismatch
from fedmill_client.wire import tensors
from fedmill_client.wire.patterns import first_of, matches

Tensors = Mapping[str, Any]


def patterns_of(subject: Mapping[str, Any]) -> Sequence[str]:
    """Of a task, a run or a site's model. An older coordinator sends none."""
    patterns: Sequence[str] = (subject.get("spec") or subject).get("auxiliary", ())
    return patterns


def only(model: Tensors, patterns: Sequence[str]) -> dict[str, Any]:
    return {name: value for name, value in model.items() if matches(str(name), patterns)}


def without(model: Tensors, patterns: Sequence[str]) -> dict[str, Any]:
    return {name: value for name, value in model.items() if not matches(str(name), patterns)}


def checked(given: object, patterns: Sequence[str]) -> dict[str, Any]:
    """What a caller gave as ``auxiliary=``. As NumPy arrays, so that none is taken for a tied weight."""
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        raise Invalid(f"auxiliary must map names to tensors, and not be a {type(given).__name__}")
    for name, value in given.items():
        tensors.describe(name, value)
    if others := list(without(given, patterns)):
        raise TensorMismatch(
            f"tensor {first_of(others)} is given as auxiliary, but the spec's `auxiliary` is {list(patterns)}",
            tensor=others[0],
        )
    return {name: tensors.to_numpy(value) for name, value in given.items()}


def require_all(sent: Collection[str], of_model: Collection[str], optional: Sequence[str]) -> None:
    """Both are auxiliary tensors' names. To send a missing one unchanged would silently dilute the mean."""
    if unknown := [name for name in sent if name not in of_model]:
        raise TensorMismatch(
            f"the auxiliary tensor {first_of(unknown)} is not in the run's model; the initial model must hold it",
            tensor=unknown[0],
        )
    if missing := [name for name in of_model if name not in sent and not matches(name, optional)]:
        raise TensorMismatch(
            f"the auxiliary tensor {first_of(missing)} is missing; pass it as submit(…, auxiliary={{…}})",
            tensor=missing[0],
        )

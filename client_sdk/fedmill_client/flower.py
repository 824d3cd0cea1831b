"""Runs a Flower ``NumPyClient``, unchanged, as a site. Nothing here imports ``flwr``.

Flower's parameters are a list and a model's tensors have names, so each name starts with the array's place in
the list: ``0``, ``1``, … or, where the operator names them, ``0:conv.weight``, ``1:conv.bias``, ….
"""

import logging
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedmill_client.errors import FedmillError, Invalid, TensorMismatch
from fedmill_client.site.receipt import Receipt
from fedmill_client.site.task import Task

__all__ = ["answer", "initial_model", "parameters"]

log = logging.getLogger("fedmill_client")


def initial_model(source: Any, names: Iterable[str] | None = None) -> dict[str, NDArray[Any]]:
    """A run's initial model, from a ``NumPyClient`` or a list of arrays.

    ``names``, one for each array as in ``net.state_dict()``, let a spec's ``buffers``, ``frozen`` and ``local``
    find their tensors.
    """
    arrays = source if isinstance(source, list | tuple) else _unwrapped(source).get_parameters(config={})
    if not len(arrays):
        raise Invalid("there are no parameters: implement get_parameters, or pass the list of arrays")
    suffixes = [""] * len(arrays) if names is None else [f":{name}" for name in names]
    if len(suffixes) != len(arrays):
        raise Invalid(f"there are {len(suffixes)} names for {len(arrays)} arrays")
    # Copies, because a client's arrays are often views of a network that goes on training.
    return {f"{place}{suffixes[place]}": np.asarray(array).copy() for place, array in enumerate(arrays)}


def parameters(weights: Mapping[str, Any]) -> list[Any]:
    """A model's tensors as Flower's list."""
    names = _names_by_place(weights)
    for place in range(len(names)):
        if place not in names:
            raise Invalid(f"the model has no array {place}; if that one is local, only the sites have it")
    return [weights[names[place]] for place in range(len(names))]


def answer(task: Task, numpy_client: Any, config: Mapping[str, Any] | None = None) -> Receipt:
    """Answers a train task with the client's ``fit``, and an evaluate task with its ``evaluate``.

    The client gets ``task.config`` with ``config`` laid over it. The numbers among its metrics become metrics;
    strings, bytes and booleans become extras. If it raises or has no examples, the operator is told.
    """
    client, weights = _unwrapped(numpy_client), task.weights()
    names = _names_by_place(weights)
    given = _with_local(weights, names, client, task.site_state) if task.local else parameters(weights)
    method, count = "fit" if task.kind == "train" else "evaluate", len(given)
    try:
        result = getattr(client, method)(given, {**task.config, **(config or {})})
    except Exception as error:
        with suppress(FedmillError):
            task.fail(f"{method} raised {type(error).__name__}")  # Its message may quote the site's data.
        raise
    if not (isinstance(result, tuple | list) and len(result) == 3 and isinstance(result[2], Mapping)):
        first = "parameters" if method == "fit" else "loss"
        raise Invalid(f"{method} must return three things: {first}, num_examples and a dict of metrics")

    outcome, examples, figures = result
    if examples == 0:
        reason = f"{method} counted no examples, or is not implemented"
        log.warning("site %s: %s", task.site, reason)
        task.fail(reason)
        return Receipt(accepted=False, reason=reason)
    extras = {name: value for name, value in figures.items() if not _is_number(value)}
    metrics = {name: value for name, value in figures.items() if name not in extras}
    if method == "evaluate":
        if "loss" in metrics:
            extras["loss"] = metrics["loss"]
        return task.report(examples=examples, metrics=metrics | {"loss": outcome}, extras=extras)
    if len(outcome) != count:
        raise TensorMismatch(f"fit was given {count} arrays and returned {len(outcome)}")
    update = {name: np.asarray(outcome[place]) for place, name in names.items()}
    # The local arrays have places but no names, so they are kept as the site's state.
    own = {place: np.asarray(array) for place, array in enumerate(outcome) if place not in names}
    state = {"flower": own} if task.local else None
    return task.submit(update, examples=examples, metrics=metrics, extras=extras, site_state=state)


def _unwrapped(client: Any) -> Any:
    """A ``client_fn`` returns ``to_client()``, a wrapper that holds the ``NumPyClient``."""
    client = getattr(client, "numpy_client", client)
    if isinstance(client, type) or not any(
        hasattr(client, method) for method in ("get_parameters", "fit", "evaluate")
    ):
        raise Invalid(f"expected an instance of a NumPyClient, not a {type(client).__name__}")
    return client


def _names_by_place(weights: Mapping[str, Any]) -> dict[int, str]:
    names: dict[int, str] = {}
    for name in weights:
        place = name.partition(":")[0]
        if not place.isdecimal() or int(place) in names:
            raise Invalid(
                f"tensor {name!r} has no place of its own in Flower's list; "
                "make the run's initial model with flower.initial_model"
            )
        names[int(place)] = name
    return names


def _with_local(
    weights: Mapping[str, Any], names: Mapping[int, str], client: Any, state: Mapping[str, Any] | None
) -> list[Any]:
    """Local tensors are in no model, so those that the site kept stand in their places, or else the client's own."""
    own, kept = client.get_parameters(config={}), (state or {}).get("flower", {})
    if len(own) <= max(names):
        raise TensorMismatch(
            f"the run has local tensors, so get_parameters must return all the arrays; it returned {len(own)}"
        )
    return [
        weights[names[place]] if place in names else np.asarray(kept.get(place, array)).copy()
        for place, array in enumerate(own)
    ]


def _is_number(value: Any) -> bool:
    """Python's, NumPy's and torch's scalars, but no booleans."""
    if getattr(value, "shape", None) == ():
        value = value.item()
    return isinstance(value, int | float) and not isinstance(value, bool)

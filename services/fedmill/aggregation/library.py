"""One round on safetensors files, with no server."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from pydantic import ValidationError

from fedmill.aggregation.devices import resolve_device
from fedmill.aggregation.engine.aggregation import Aggregation
from fedmill.aggregation.method import Method
from fedmill.aggregation.method.components import hint
from fedmill.aggregation.method.privacy import Privacy
from fedmill.aggregation.records import Json, Result, State, Update
from fedmill_client.errors import Invalid, InvalidSpec

PathLike = str | os.PathLike[str]


def aggregate(
    model: PathLike,
    updates: Iterable[Update | PathLike],
    out: PathLike,
    method: Json | None = None,
    *,
    state: State | None = None,
    device: str = "auto",
    threads: int | None = None,
    updates_per_round: int | None = None,
) -> Result:
    """Writes the next model to ``out``, which may be ``model`` itself and is untouched if the round fails.

    ``method`` holds a spec's keys: filters, aggregator, optimizer, privacy, measurements, frozen, buffers. An
    update given as a path is named after it and counts one example. ``state`` is the last round's
    ``result.state``; the optimizer's tensors go beside ``out``. Under privacy, the sum is divided by
    ``updates_per_round``, by default the number of updates.
    """
    parsed, out = _parse(method or {}), Path(out)
    spent = state.values.get("steps", 0) if state else 0
    if parsed.affordable_rounds(spent + 1) <= spent:
        raise Invalid(f"privacy.max_epsilon: round {spent + 1} would pass it; raise it or noise_multiplier")
    aggregation = Aggregation(
        parsed,
        Path(model),
        [update if isinstance(update, Update) else Update(str(update), Path(update)) for update in updates],
        state=state,
        device=resolve_device(device),
        threads=threads,
        updates_per_round=updates_per_round,
        rounds_spent=spent,
    )
    with TemporaryDirectory(prefix=".fedmill-", dir=out.parent) as directory:
        next_model, next_state = Path(directory, "model"), Path(directory, "state")
        result = aggregation.step("whole", 0, {}, next_model, next_state)
        assert result is not None
        next_model.replace(out)
        if result.state.tensors is None:
            return result
        tensors = next_state.replace(out.with_name(f"{out.name}.optimizer"))
        return replace(result, state=State(result.state.values, tensors))


def _parse(method: Json) -> Method:
    try:
        return Method.model_validate(method)
    except ValidationError as error:
        faults = []
        for fault in error.errors():
            where, message = fault["loc"], fault["msg"].removeprefix("Value error, ")
            if fault["type"] == "extra_forbidden":
                keys = (Privacy if where[:-1] == ("privacy",) else Method).model_fields
                message = f"unknown key{hint(where[-1], keys, 'keys')}"
            faults.append(f"{'.'.join(map(str, where)) or 'method'}: {message}")
        raise InvalidSpec("; ".join(faults)) from None

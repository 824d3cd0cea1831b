"""One round on safetensors files, with no server."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from pydantic import ValidationError

from fedmill.aggregation.devices import MOST_NARROWINGS, OutOfDeviceMemory, resolve_device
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

    ``method`` holds a spec's keys: filters, aggregator, optimizer, privacy, measurements, frozen, buffers,
    auxiliary. An update given as a path is named after it and counts one example.
    ``state`` is the last round's
    ``result.state``; the optimizer's tensors go beside ``out``. Under privacy, the sum is divided by
    ``updates_per_round``, by default the number of updates.
    """
    parsed, out = _parse(method or {}), Path(out)
    if parsed.record_privacy:
        raise InvalidSpec(
            "privacy: under unit: record a run keeps the sites' accounts; for one round, remove it"
        )
    spent, account = _charge(parsed.site_privacy, state.values if state else {})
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
        result = _within_memory(aggregation, device.strip().lower() == "auto", next_model, next_state)
        next_model.replace(out)
        tensors = result.state.tensors and next_state.replace(out.with_name(f"{out.name}.optimizer"))
        return replace(result, state=State(result.state.values | account, tensors))


def _within_memory(aggregation: Aggregation, may_use_cpu: bool, out: Path, state_out: Path) -> Result:
    while True:
        try:
            result = aggregation.step("whole", 0, {}, out, state_out)
        except OutOfDeviceMemory:
            if aggregation.narrowing < MOST_NARROWINGS:
                aggregation = replace(aggregation, narrowing=aggregation.narrowing + 1)
            elif may_use_cpu:
                aggregation = replace(aggregation, device="cpu", narrowing=0)
            else:
                raise
        else:
            assert result is not None
            return result


def _charge(privacy: Privacy | None, values: Json) -> tuple[float, dict[str, Json]]:
    """What the earlier rounds spent, in rounds at this multiplier, and the account after one more.

    Gaussian releases compose by Σ 1/z², whatever the multiplier z and the optimizer of each.
    """
    if privacy is None:
        return 0, {key: value for key, value in values.items() if key == "privacy"}
    cost, steps = privacy.cost, values.get("steps", 0)
    # The first release kept no account, and charged the optimizer's steps.
    account = values.get("privacy", {"rounds": steps, "precision": steps * cost})
    spent, rounds = account["precision"] / cost, account["rounds"] + 1
    if not privacy.affords(spent + 1):
        raise Invalid(f"privacy.max_epsilon: round {rounds} would pass it; raise it or noise_multiplier")
    return spent, {"privacy": {"rounds": rounds, "precision": account["precision"] + cost}}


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

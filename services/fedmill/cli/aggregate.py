"""``fedmill aggregate``: one round on safetensors files, with no server."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from fedmill_client.errors import Invalid


def aggregate(
    model: Annotated[
        Path, typer.Argument(exists=True, dir_okay=False, help="The model that the sites started from.")
    ],
    updates: Annotated[
        list[Path], typer.Argument(exists=True, dir_okay=False, help="One file for each site.")
    ],
    out: Annotated[Path, typer.Option("--out", "-o", dir_okay=False, help="Where to write the next model.")],
    method: Annotated[
        Path | None,
        typer.Option(
            exists=True,
            dir_okay=False,
            help="A YAML or JSON file with a spec's filters, aggregator, optimizer, privacy, measurements, "
            "frozen, buffers and auxiliary. The default is the weighted mean.",
        ),
    ] = None,
    examples: Annotated[
        str | None, typer.Option(metavar="N,N,...", help="Each update's count of examples, in order.")
    ] = None,
    delta: Annotated[bool, typer.Option("--delta", help="The files hold deltas, not weights.")] = False,
    device: Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.")] = "auto",
) -> None:
    """Aggregate safetensors files into the next model, and print the round's measurements as JSON.

    What the next round needs (an optimizer's moments, adaptive norms, the privacy spent) is written beside
    OUT, and is read from beside MODEL.
    """
    from fedmill import aggregation
    from fedmill_client.files.spec_file import read_spec

    if not out.parent.is_dir():
        raise Invalid(f"--out: the directory {out.parent} does not exist")
    counts = _counts(examples, len(updates))
    result = aggregation.aggregate(
        model,
        [
            aggregation.Update(str(path), path, count, delta)
            for path, count in zip(updates, counts, strict=True)
        ],
        out,
        read_spec(method) if method else None,
        state=_read_state(model),
        device=device,
    )
    state = result.state
    if state.tensors or state.values.keys() - {"steps"}:
        tensors = state.tensors.name if isinstance(state.tensors, Path) else None
        _state_path(out).write_text(json.dumps({"values": state.values, "tensors": tensors}))
    else:
        _state_path(out).unlink(missing_ok=True)
    summary = {"sha256": result.sha256, "weights": result.weights, "measurements": result.measurements}
    typer.echo(json.dumps(summary, indent=2))


def _counts(examples: str | None, updates: int) -> list[int]:
    if examples is None:
        return [1] * updates
    words = examples.replace(",", " ").split()
    if len(words) != updates or not all(word.isdecimal() for word in words):
        raise Invalid(f"--examples needs {updates} whole numbers, one for each update; it is {examples!r}")
    return [int(word) for word in words]


def _state_path(model: Path) -> Path:
    return model.with_name(f"{model.name}.state.json")


def _read_state(model: Path) -> Any:
    from fedmill.aggregation import State

    path = _state_path(model)
    if not path.exists():
        return None
    try:
        stored = json.loads(path.read_bytes())
        state = State(dict(stored["values"]), stored["tensors"] and path.with_name(stored["tensors"]))
    except (ValueError, KeyError, TypeError):
        raise Invalid(
            f"{path} is not the state of a round; restore it, or delete it to start afresh"
        ) from None
    if isinstance(state.tensors, Path) and not state.tensors.exists():
        raise Invalid(f"{path} needs {state.tensors}; restore that, or delete the first to start afresh")
    return state

"""A run as a TensorBoard event file."""

from collections.abc import Iterator
from contextlib import closing
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from fedmill.cli.cells import flat
from fedmill_client import Run
from fedmill_client.errors import Invalid

FILE_NAME = "events.out.tfevents.fedmill"
_OF_ROUND = (
    "joined",
    "accepted",
    "rejected",
    "bytes_uploaded",
    "bytes_downloaded",
    "waiting_seconds",
    "queued_seconds",
    "aggregating_seconds",
)


def export_to_tensorboard(run: Run, directory: Path) -> tuple[Path, int]:
    """Replaces this run's earlier export, and no other file. Returns the file and its number of scalars."""
    try:
        from tensorboard.summary import Writer
    except ModuleNotFoundError as error:
        raise Invalid(
            f"--tensorboard needs {error.name}, which comes with the extra `tensorboard`: install fedmill[tensorboard]"
        ) from None

    scalars = [
        (tag, value, step, at)
        for step, at, figures in _steps(run)
        for tag, value in flat(figures)
        if isinstance(value, int | float)
    ]
    folder = directory / Path(run.name).name
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".fedmill-", dir=folder) as draft:
        # TensorBoard holds float32, in which a larger value is infinite.
        with closing(Writer(draft)) as writer, np.errstate(over="ignore"):
            for tag, value, step, at in scalars:
                writer.add_scalar(tag, float(value), step, wall_time=at.timestamp())
        return next(Path(draft).iterdir()).replace(folder / FILE_NAME), len(scalars)


def _steps(run: Run) -> Iterator[tuple[int, datetime, dict[str, Any]]]:
    """The step is the round's number, and 0 for the initial model. Sites' local models have no step."""
    for round in run.rounds():
        if round.ended_at:
            counts = {name: round[name] for name in _OF_ROUND}
            figures = {"metrics": round.metrics, "measurements": round.measurements, "round": counts}
            yield round.number, round.ended_at, figures
    for model in run.models():
        if model.site is None:
            yield model.round or 0, model.created_at, {"evaluation": model.metrics}

"""Several runs side by side: their curves, and how their specs differ."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from fedmill_client.operator.run import Run
from fedmill_client.records import Record


def compare(runs: Sequence[Run]) -> Record:
    specs = {run.name: dict(_flat(run.spec)) for run in runs}
    keys = dict.fromkeys(key for spec in specs.values() for key in spec if key != "name")
    values = {key: {name: spec.get(key) for name, spec in specs.items()} for key in keys}
    curves: defaultdict[str, defaultdict[str, list[list[float]]]] = defaultdict(lambda: defaultdict(list))
    for run in runs:
        for name, step, value in _points(run):
            curves[name][run.name].append([step, value])
    return Record(
        {
            "runs": list(specs),
            "differences": {
                key: of_run
                for key, of_run in values.items()
                if any(one != of_run[runs[0].name] for one in of_run.values())
            },
            "curves": {name: dict(curves[name]) for name in sorted(curves)},
        }
    )


def _flat(document: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in document.items():
        if isinstance(value, Mapping):
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _points(run: Run) -> Iterator[tuple[str, int, float]]:
    """Along the lineage of ``latest``, so that neither a failed round nor a rollback shifts one run against another."""
    models, rounds = (
        {model.name: model for model in run.models()},
        {round.model: round for round in run.rounds()},
    )
    lineage, name = [], run.latest
    while name is not None:
        lineage.append(models[name])
        name = models[name].parent
    for step, model in enumerate(reversed(lineage)):
        figures = {"training": rounds[model.name].metrics if step else {}, "evaluation": model.metrics}
        for group, metrics in figures.items():
            yield from (
                (f"{group}/{metric}", step, value) for metric, value in metrics.items() if value is not None
            )

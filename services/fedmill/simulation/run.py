"""``fedmill.simulate``."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from fedmill.simulation.cluster import local_cluster
from fedmill.simulation.scheduler import Handle, Scheduler
from fedmill_client import Record, SiteData, Task, ValueType
from fedmill_client.errors import Invalid
from fedmill_client.site import modules
from fedmill_client.site.modules import Module
from fedmill_client.site.policy import Policy, Source
from fedmill_client.transport.connection import PathLike
from fedmill_client.wire.tensors import Framework, is_torch, to_framework


@dataclass(frozen=True)
class Simulation:
    """What a simulated run leaves. It unpacks as ``rounds, model``."""

    rounds: list[Record]
    model: dict[str, Any]
    """The last model's weights: torch tensors if the initial ones were, else NumPy arrays."""
    best: dict[str, Any] | None
    """The weights of ``best``, if the run has one."""
    models: list[Record]
    """The inventory, with each model's ``metrics`` from the sites' reports."""
    matrix: Record
    local: Sequence[str] = ()
    """The spec's ``local``."""
    result: dict[str, Any] | None = None
    """What an analysis has found. It has no model."""
    auxiliary: Sequence[str] = ()
    """The spec's ``auxiliary``. Those tensors are in ``model`` and ``best``."""

    def load_into(self, net: Module, model: Literal["latest", "best"] = "latest") -> None:
        """Copies the last or the best model into a ``torch.nn.Module``, as ``Task.load_into`` does."""
        weights = {"latest": self.model, "best": self.best}.get(model)
        if weights is None:
            raise Invalid(
                f"the simulation has no model {model!r}; it keeps latest, and best if the run has one"
            )
        as_torch = {
            name: value if is_torch(value) else to_framework(value, "torch")
            for name, value in weights.items()
        }
        modules.load_into(net, as_torch, self.local, auxiliary=self.auxiliary)

    def __iter__(self) -> Iterator[Any]:
        return iter((self.rounds, self.model))


def simulate(
    spec: Mapping[str, Any] | PathLike,
    model: Mapping[str, Any] | Module | PathLike | None = None,
    handle: Handle | None = None,
    *,
    auxiliary: Mapping[str, Any] | None = None,
    concurrency: int = 1,
    data_dir: PathLike | None = None,
    data: SiteData | None = None,
    types: Sequence[ValueType] = (),
    policy: Source | None = None,
) -> Simulation:
    """Runs the spec's sites against a temporary coordinator over real HTTP.

    ``handle(task)`` is the body of a site's loop, and ``task.site`` says which site it is. What it raises is
    raised here at once. If it returns without answering a train task, that site has dropped out of the round.
    An analysis needs neither ``model`` nor ``handle``, and raises ``Conflict`` if the data has no answer.
    Each site has a temporary state directory of its own.

    Args:
        auxiliary: The first values of the spec's auxiliary tensors, if the model does not hold them.
        concurrency: How many sites work at once, in threads. Above 1, ``handle`` must not share a network.
        data_dir: Keeps the coordinator's data there, where ``fedmill serve --data-dir`` can show it.
        data, types, policy: As for every site's ``Client``.
    """
    if concurrency < 1:
        raise Invalid(f"concurrency must be at least 1, not {concurrency}")
    rules = Policy.absent() if policy is None else Policy.load(policy)
    if handle is None:
        data = (data or SiteData())._keeping_all()
    with local_cluster(Path(data_dir) if data_dir else None, data=data, types=types, policy=rules) as cluster:
        run = cluster.admin.runs.create(spec, model, auxiliary=auxiliary)
        if not run.spec["analysis"] and (model is None or handle is None):
            run.delete()
            raise Invalid("a training run needs a model and a handle: simulate(spec, model, handle)")
        rounds = list(Scheduler(cluster, run, handle or Task.analyse, concurrency).rounds())
        if run.spec["analysis"]:
            return Simulation(rounds, {}, None, [], run.matrix(), result=run.result())
        uses_torch = modules.is_module(model) or (
            isinstance(model, Mapping) and any(map(is_torch, model.values()))
        )
        framework: Framework = "torch" if uses_torch else "numpy"
        return Simulation(
            rounds,
            run.model("latest").weights(framework),
            run.model("best").weights(framework) if run.best else None,
            [Record(dict(entry)) for entry in run.models()],
            run.matrix(),
            run.spec["local"],
            auxiliary=run.spec["auxiliary"],
        )

"""DP-SGD with Opacus, for a run whose unit of privacy is the record. Needs ``opacus`` and ``fedmill[privacy]``."""

import bisect
from collections.abc import Iterator
from typing import Any, Literal
from weakref import WeakKeyDictionary

import torch
from opacus import GradSampleModule
from opacus.data_loader import DPDataLoader
from opacus.optimizers import DPOptimizer
from opacus.validators import ModuleValidator
from torch.utils.data import DataLoader, IterableDataset, RandomSampler, Sampler, SequentialSampler

from fedmill_client.errors import Invalid
from fedmill_client.privacy import noise
from fedmill_client.privacy.budgets import Budget, least_noise
from fedmill_client.privacy.steps import Recording, Steps, merged
from fedmill_client.site.modules import Module, ModuleState
from fedmill_client.site.task import Task
from fedmill_client.wire.patterns import matches

__all__ = ["make_private"]

MOST_EXTRA_NOISE = 3
"""What is left of a budget is not spread so thin that a step has more than this many times its planned noise."""

_last_trained: WeakKeyDictionary[Module, tuple[str, Recording]] = WeakKeyDictionary()


def make_private(
    task: Task,
    net: Module,
    optimizer: torch.optim.Optimizer,
    loader: DataLoader[Any],
    *,
    epochs: int = 1,
    max_grad_norm: float,
    loss_reduction: Literal["mean", "sum"] = "mean",
) -> tuple[Module, torch.optim.Optimizer, DataLoader[Any]]:
    """Returns the network, optimizer and loader to train with. ``task.submit`` then declares the steps taken.

    The noise is the least with which ``epochs`` a round, in this and all later rounds, fit in what is left of the
    run's budget and of the policy's. It and the batches come from a cryptographic generator, whatever seed
    torch has. Call it for each task; the same objects may be passed again.
    """
    if "budgets" not in task:
        raise Invalid(
            f"make_private is for a train task of a run that has privacy with unit: record, and {task!r} is none"
        )
    if type(epochs) is not int or epochs < 1:
        raise Invalid(f"epochs must be a whole number of at least 1, not {epochs!r}")
    if not 0 < max_grad_norm < float("inf"):
        raise Invalid(f"max_grad_norm must be a positive number, not {max_grad_norm!r}")
    net = net._module if isinstance(net, GradSampleModule) else net
    optimizer = optimizer.original_optimizer if isinstance(optimizer, DPOptimizer) else optimizer
    _check(task, net.train(), optimizer)
    batches = _batches_of(loader)

    site, earlier = _last_trained.get(net, (None, Recording()))
    # Steps that never left live on in an optimizer's momentum, in local tensors, and in weights not loaded anew.
    if site == task.site and earlier is not task._recording and not earlier.is_declared:
        task._recording.add(earlier.steps if optimizer.state or task.local or task._net is None else ())
    _last_trained[net] = task.site, task._recording

    private = _NoisyOptimizer(
        optimizer,
        noise_multiplier=_multiplier(task, batches.rate, epochs * len(batches)),
        max_grad_norm=max_grad_norm,
        expected_batch_size=batches.records * batches.rate,
        loss_reduction=loss_reduction,
    )

    def record(_: DPOptimizer) -> None:
        rows, private.rows = private.rows, 0
        batches.use_one(rows)
        task._recording.add([Steps(float(private.noise_multiplier), batches.rate, 1)])

    private.attach_step_hook(record)
    return _with_hooks(net, loss_reduction), private, _sampled(loader, batches)


class _PoissonBatches(Sampler[list[int]]):
    def __init__(self, records: int, per_epoch: int) -> None:
        self.records, self.rate, self._per_epoch = records, 1 / per_epoch, per_epoch
        self._unused: list[int] = []
        """The sizes, in order, of the batches that were drawn and have had no step."""

    def __len__(self) -> int:
        return self._per_epoch

    def __iter__(self) -> Iterator[list[int]]:
        for _ in range(self._per_epoch):
            batch = noise.poisson_sample(self.records, self.rate).tolist()
            bisect.insort(self._unused, len(batch))
            yield batch

    def use_one(self, rows: int) -> None:
        """Each row is clipped by itself, so a record with several would move the sum by more than the norm."""
        if not self._unused:
            raise Invalid("each step needs a batch of its own from the loader that make_private returned")
        if rows > self._unused[-1]:
            raise Invalid(
                f"this step has {rows} gradients, but its batch has at most {self._unused[-1]} records; take one "
                "step for each batch, and give every layer one row for each record in its input's first dimension"
            )
        del self._unused[bisect.bisect_left(self._unused, rows)]


class _NoisyOptimizer(DPOptimizer):  # type: ignore[misc]
    rows = 0
    """The gradients that have been clipped for the coming step."""

    def clip_and_accumulate(self) -> None:
        super().clip_and_accumulate()
        self.rows += len(self.grad_samples[0])

    def add_noise(self) -> None:
        for parameter in self.params:
            # The network's zero_grad leaves this sum, and the next step would add to it.
            total, parameter.summed_grad = parameter.summed_grad, None
            drawn = noise.gaussian(total.numel(), self.noise_multiplier * self.max_grad_norm)
            parameter.grad = (total + torch.from_numpy(drawn).to(total).view_as(total)).view_as(parameter)


def _multiplier(task: Task, rate: float, steps_a_round: int) -> float:
    """If too little is left for that, it is the noise that was planned, and the site stops once that no longer fits."""
    budgets = [Budget.from_json(document) for document in task["budgets"]]
    whole = Budget(budgets[0].max_epsilon, budgets[0].delta)
    budgets = [
        Budget(one.max_epsilon, one.delta, merged(one.spent, task._recording.steps)) for one in budgets
    ]
    rounds_left = max(task.rounds - task.completed_rounds, 1)
    least = least_noise(budgets, rate, steps_a_round * rounds_left)
    if least and not whole.affords((Steps(least / MOST_EXTRA_NOISE, rate, steps_a_round * task.rounds),)):
        return least
    if (planned := least_noise([whole], rate, steps_a_round * task.rounds)) is None:
        raise Invalid(f"no noise fits {task.rounds} rounds of {steps_a_round} steps in max_epsilon")
    return planned


def _check(task: Task, net: Module, optimizer: torch.optim.Optimizer) -> None:
    if faults := ModuleValidator.validate(net):
        raise Invalid(f"Opacus cannot train this network: {faults[0]}")
    trained = {parameter for group in optimizer.param_groups for parameter in group["params"]}
    if not trained <= set(net.parameters()):
        raise Invalid("the optimizer has parameters that are not the network's")
    for name, parameter in net.named_parameters():
        if parameter.requires_grad and parameter not in trained:
            raise Invalid(
                f"the parameter {name!r} is not in the optimizer, so whatever else trains it would add no noise; "
                "add it there, or call its requires_grad_(False)",
                tensor=name,
            )
    for name, layer in net.named_modules():
        if isinstance(layer, torch.nn.Embedding | torch.nn.EmbeddingBag) and layer.max_norm is not None:
            raise Invalid(
                f"max_norm changes the rows of {name!r} that the records use, with no noise; remove it"
            )
    buffers = {buffer.data_ptr() for buffer in net.buffers() if buffer.is_floating_point() and buffer.numel()}
    for name, tensor in ModuleState(net).entries.items():
        if (
            torch.is_tensor(tensor)
            and tensor.data_ptr() in buffers
            and not matches(name, [*task.frozen, *task.local])
        ):
            raise Invalid(
                f"the buffer {name!r} would leave with no noise; the run must list it under frozen or local",
                tensor=name,
            )


def _batches_of(loader: DataLoader[Any]) -> _PoissonBatches:
    if isinstance(loader.dataset, IterableDataset):
        raise Invalid("DP-SGD samples records by index, so the loader's dataset cannot be an IterableDataset")
    is_whole = loader.batch_size and type(loader.sampler) in (RandomSampler, SequentialSampler)
    if not (is_whole or isinstance(loader.batch_sampler, _PoissonBatches)):
        raise Invalid(
            "DP-SGD draws its own batches from the whole dataset, so give the loader a batch_size and no sampler; "
            "to train on some records, use torch.utils.data.Subset"
        )
    if not len(loader):
        raise Invalid("the loader has no batches")
    return _PoissonBatches(len(loader.dataset), len(loader))  # type: ignore[arg-type]


def _sampled(loader: DataLoader[Any], batches: _PoissonBatches) -> DataLoader[Any]:
    collate = loader.collate_fn
    if not isinstance(loader.batch_sampler, _PoissonBatches):
        # Opacus's own, which can make a batch of no records. It takes their form from the first that it sees.
        collate = DPDataLoader(loader.dataset, sample_rate=batches.rate, collate_fn=collate).collate_fn
        collate([loader.dataset[0]])
    settings = ("num_workers", "pin_memory", "timeout", "worker_init_fn", "multiprocessing_context")
    kept = {name: getattr(loader, name) for name in settings}
    return DataLoader(loader.dataset, batch_sampler=batches, collate_fn=collate, **kept)


def _with_hooks(net: Module, loss_reduction: str) -> Module:
    """Opacus refuses a module that still has the hooks of an earlier task."""
    for hook in net.__dict__.pop("autograd_grad_sample_hooks", ()):
        hook.remove()
    wrapped = GradSampleModule(net, loss_reduction=loss_reduction)
    wrapped.forbid_grad_accumulation()
    return wrapped

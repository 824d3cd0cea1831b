"""The training that the benchmarks' sites do, in torch."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import nn

from fedmill.simulation import digits

BATCH = 32


@dataclass(frozen=True)
class Examples:
    images: torch.Tensor
    labels: torch.Tensor

    def __len__(self) -> int:
        return len(self.labels)

    @classmethod
    def pooled(cls, parts: Sequence["Examples"]) -> "Examples":
        return cls(torch.cat([part.images for part in parts]), torch.cat([part.labels for part in parts]))


def split(sites: Sequence[str], seed: int) -> list[dict[str, Examples]]:
    """The demo's training and held-out digits, as tensors."""
    return [
        {site: Examples(torch.tensor(own.images), torch.tensor(own.labels)) for site, own in part.items()}
        for part in digits.split(sites, seed)
    ]


def network(seed: int) -> nn.Module:
    torch.manual_seed(seed)
    return nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 10))


def train(net: nn.Module, examples: Examples, *, epochs: int, lr: float) -> float:
    """Plain SGD. Returns the mean loss of the last epoch."""
    optimizer = torch.optim.SGD(net.parameters(), lr=lr)
    total = 0.0
    for _ in range(epochs):
        total = 0.0
        for batch in torch.split(torch.randperm(len(examples)), BATCH):
            loss = nn.functional.cross_entropy(net(examples.images[batch]), examples.labels[batch])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            total += loss.item() * len(batch)
    return total / len(examples)


@torch.no_grad()
def accuracy(net: nn.Module, examples: Examples) -> float:
    return float((net(examples.images).argmax(1) == examples.labels).double().mean())

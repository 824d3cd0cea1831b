"""The demo's data and network: scikit-learn's handwritten digits, split unevenly by label over the sites.

The digits are by E. Alpaydin and C. Kaynak, from the UCI Machine Learning Repository (CC BY 4.0).
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from sklearn.datasets import load_digits
from torch import nn

CONCENTRATION = 0.3
"""Of the Dirichlet draw that shares out each digit. At 0.3 most sites lack several digits altogether."""
HELD_OUT = 0.25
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


def split(sites: Sequence[str], seed: int) -> tuple[dict[str, Examples], dict[str, Examples]]:
    """Each site's training examples, and those that it holds out."""
    pixels, digits = load_digits(return_X_y=True)
    images, labels = torch.tensor(pixels / 16, dtype=torch.float32), torch.tensor(digits)
    random = np.random.default_rng(seed)
    owner = np.empty(len(digits), int)
    for digit in range(10):
        shares = random.dirichlet([CONCENTRATION] * len(sites))
        owner[digits == digit] = random.choice(len(sites), (digits == digit).sum(), p=shares)
    held_out = random.random(len(digits)) < HELD_OUT

    def part(rows: np.ndarray) -> dict[str, Examples]:
        own = {site: torch.tensor(rows & (owner == index)) for index, site in enumerate(sites)}
        return {site: Examples(images[mask], labels[mask]) for site, mask in own.items()}

    return part(~held_out), part(held_out)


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
            loss.backward()  # type: ignore[no-untyped-call]
            optimizer.step()
            total += loss.item() * len(batch)
    return total / len(examples)


@torch.no_grad()
def accuracy(net: nn.Module, examples: Examples) -> float:
    return float((net(examples.images).argmax(1) == examples.labels).double().mean())

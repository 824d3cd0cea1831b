"""The demo's data: scikit-learn's handwritten digits, split unevenly by label over the sites.

The digits are by E. Alpaydin and C. Kaynak, from the UCI Machine Learning Repository (CC BY 4.0).
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sklearn.datasets import load_digits

CONCENTRATION = 0.3
"""Of the Dirichlet draw that shares out each digit. At 0.3 most sites lack several digits altogether."""
HELD_OUT = 0.25


@dataclass(frozen=True)
class Examples:
    images: NDArray[np.float32]
    labels: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.labels)

    @classmethod
    def pooled(cls, parts: Sequence["Examples"]) -> "Examples":
        return cls(np.concat([part.images for part in parts]), np.concat([part.labels for part in parts]))


def split(sites: Sequence[str], seed: int) -> tuple[dict[str, Examples], dict[str, Examples]]:
    """Each site's training examples, and those that it holds out."""
    pixels, digits = load_digits(return_X_y=True)
    images = (pixels / 16).astype(np.float32)
    random = np.random.default_rng(seed)
    owner = np.empty(len(digits), int)
    for digit in range(10):
        shares = random.dirichlet([CONCENTRATION] * len(sites))
        owner[digits == digit] = random.choice(len(sites), (digits == digit).sum(), p=shares)
    held_out = random.random(len(digits)) < HELD_OUT

    def part(rows: np.ndarray) -> dict[str, Examples]:
        own = {site: rows & (owner == index) for index, site in enumerate(sites)}
        return {site: Examples(images[mask], digits[mask]) for site, mask in own.items()}

    return part(~held_out), part(held_out)

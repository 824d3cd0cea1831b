"""Optimizers turn the aggregate Δ into a step, a tile at a time, on whichever device holds the tile.

Those with a second moment v keep √v between rounds: it fits float32 wherever Δ does, and v does not.
"""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, Literal

from pydantic import Field

from fedmill.aggregation.method.components import Catalog, Component, Decay, Positive
from fedmill.aggregation.records import Array

Slots = Mapping[str, Array]


class Optimizer(Component):
    @property
    def slots(self) -> tuple[str, ...]:
        """The names of the vectors kept beside the weights. They start at zero."""
        return ()

    @abstractmethod
    def step(self, delta: Array, slots: Slots, count: int, xp: Any) -> tuple[Array, Slots]:
        """What to add to the weights, and the next slots, value by value and changing no argument.

        ``count`` is 1 for the first step, and ``xp`` is the arrays' module, ``numpy`` or ``torch``.
        """


class Sgd(Optimizer):
    """m ← momentum·m + Δ; x ← x + lr·m. The defaults give FedAvg, and momentum gives FedAvgM."""

    type: Literal["sgd"] = "sgd"
    lr: Positive = Field(1.0, description="The server's learning rate.")
    momentum: Decay = Field(0.0, description="The share of the last step that carries over.")

    @property
    def slots(self) -> tuple[str, ...]:
        return ("m",) if self.momentum else ()

    def step(self, delta: Array, slots: Slots, count: int, xp: Any) -> tuple[Array, Slots]:
        if not self.momentum:
            return (delta if self.lr == 1 else self.lr * delta), {}
        m = self.momentum * slots["m"] + delta
        return self.lr * m, {"m": m}


class _Adaptive(Optimizer):
    lr: Positive = Field(description="The server's learning rate.")
    eps: Positive = Field(0.001, description="Added to √v before dividing by it.")


class _TwoMoments(_Adaptive):
    beta1: Decay = Field(0.9, description="The decay of the first moment, m.")
    beta2: Decay = Field(0.99, description="The decay of the second moment, v.")

    @property
    def slots(self) -> tuple[str, ...]:
        return ("m", "root_v")

    def _first_moment(self, delta: Array, slots: Slots) -> Array:
        return self.beta1 * slots["m"] + (1 - self.beta1) * delta


class Adam(_TwoMoments):
    """``torch.optim.Adam`` given the gradient −Δ.

    m ← β₁m + (1−β₁)Δ; v ← β₂v + (1−β₂)Δ²; x ← x + lr·m̂/(√v̂ + eps), with m̂ = m/(1−β₁ᵗ) and v̂ = v/(1−β₂ᵗ).
    """

    type: Literal["adam"] = "adam"
    bias_correction: bool = Field(True, description="Whether to correct m and v for starting at zero.")

    def step(self, delta: Array, slots: Slots, count: int, xp: Any) -> tuple[Array, Slots]:
        m = self._first_moment(delta, slots)
        root_v = xp.sqrt(self.beta2 * slots["root_v"] ** 2 + (1 - self.beta2) * delta**2)
        lr, eps = self.lr, self.eps
        if self.bias_correction:
            root = (1 - self.beta2**count) ** 0.5
            lr, eps = lr * root / (1 - self.beta1**count), eps * root
        return lr * m / (root_v + eps), {"m": m, "root_v": root_v}


class Yogi(_TwoMoments):
    """m ← β₁m + (1−β₁)Δ; v ← v − (1−β₂)Δ²·sign(v − Δ²); x ← x + lr·m/(√v + eps) (Reddi et al. 2021)."""

    type: Literal["yogi"] = "yogi"

    def step(self, delta: Array, slots: Slots, count: int, xp: Any) -> tuple[Array, Slots]:
        m, v, square = self._first_moment(delta, slots), slots["root_v"] ** 2, delta**2
        root_v = xp.sqrt(v - (1 - self.beta2) * square * xp.sign(v - square))
        return self.lr * m / (root_v + self.eps), {"m": m, "root_v": root_v}


class Adagrad(_Adaptive):
    """v ← v + Δ²; x ← x + lr·Δ/(√v + eps) (Reddi et al. 2021)."""

    type: Literal["adagrad"] = "adagrad"

    @property
    def slots(self) -> tuple[str, ...]:
        return ("root_v",)

    def step(self, delta: Array, slots: Slots, count: int, xp: Any) -> tuple[Array, Slots]:
        root_v = xp.sqrt(slots["root_v"] ** 2 + delta**2)
        return self.lr * delta / (root_v + self.eps), {"root_v": root_v}


OPTIMIZERS = Catalog("optimizer", "fedmill.optimizers", Optimizer, (Sgd, Adam, Yogi, Adagrad))

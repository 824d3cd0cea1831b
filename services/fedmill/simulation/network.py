"""The demo's network, in NumPy: 64 pixels, a hidden layer of 64 with ReLU, and a score for each of ten digits."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedmill.simulation.digits import Examples

SHAPES = {"hidden.weight": (64, 64), "hidden.bias": (64,), "output.weight": (64, 10), "output.bias": (10,)}
BATCH = 32

Weights = Mapping[str, NDArray[Any]]


def initial(seed: int) -> Weights:
    """Uniform within ±1/√64, since both layers have 64 inputs."""
    random = np.random.default_rng(seed)
    return {name: random.uniform(-1 / 8, 1 / 8, shape).astype(np.float32) for name, shape in SHAPES.items()}


def train(
    weights: Weights, examples: Examples, random: np.random.Generator, *, epochs: int, lr: float
) -> tuple[Weights, float]:
    """Plain SGD. Returns the new weights, and the mean loss of the last epoch."""
    total = 0.0
    for _ in range(epochs):
        total = 0.0
        for rows in np.split(random.permutation(len(examples)), range(BATCH, len(examples), BATCH)):
            loss, gradient = loss_and_gradient(
                weights, Examples(examples.images[rows], examples.labels[rows])
            )
            weights = {name: weights[name] - lr * gradient[name] for name in weights}
            total += loss * len(rows)
    return weights, total / len(examples)


def loss_and_gradient(weights: Weights, batch: Examples) -> tuple[float, Weights]:
    """The mean cross-entropy, whose gradient in an example's scores is softmax(scores) − one_hot(label)."""
    hidden, scores = _forward(weights, batch)
    scores -= scores.max(axis=1, keepdims=True)
    log_chances = scores - np.log(np.exp(scores).sum(axis=1, keepdims=True))
    is_label = batch.labels[:, None] == np.arange(10)
    at_scores = (np.exp(log_chances) - is_label) / len(batch)
    at_hidden = at_scores @ weights["output.weight"].T * (hidden > 0)
    return -float(log_chances[is_label].mean()), {
        "hidden.weight": batch.images.T @ at_hidden,
        "hidden.bias": at_hidden.sum(axis=0),
        "output.weight": hidden.T @ at_scores,
        "output.bias": at_scores.sum(axis=0),
    }


def accuracy(weights: Weights, examples: Examples) -> float:
    _, scores = _forward(weights, examples)
    return float(np.mean(scores.argmax(axis=1) == examples.labels))


def _forward(weights: Weights, examples: Examples) -> tuple[NDArray[Any], NDArray[Any]]:
    hidden = np.maximum(examples.images @ weights["hidden.weight"] + weights["hidden.bias"], 0)
    return hidden, hidden @ weights["output.weight"] + weights["output.bias"]

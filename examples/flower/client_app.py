"""A Flower client as its author wrote it, with no word of fedmill: linear regression on made-up points."""

import numpy as np
from flwr.client import NumPyClient

SLOPES, INTERCEPT = np.array([2.0, -1.0, 0.5]), 3.0


class Regression(NumPyClient):
    def __init__(self, partition):
        random = np.random.default_rng(partition)
        self.x = random.normal(partition / 10, size=(40 + 30 * partition, 3))
        self.y = self.x @ SLOPES + INTERCEPT + random.normal(0, 0.1, len(self.x))

    def get_parameters(self, config):
        return [np.zeros(3), np.zeros(1)]

    def fit(self, parameters, config):
        slopes, intercept = parameters
        for _ in range(5):
            error = self.x @ slopes + intercept - self.y
            slopes -= config["lr"] * error @ self.x / len(error)
            intercept -= config["lr"] * error.mean()
        return (
            [slopes, intercept],
            len(self.y),
            {"loss": float(np.mean(error**2)), "solver": "gradient descent"},
        )

    def evaluate(self, parameters, config):
        error = self.x @ parameters[0] + parameters[1] - self.y
        return float(np.mean(error**2)), len(self.y), {"worst_error": float(np.abs(error).max())}

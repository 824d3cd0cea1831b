"""A hospital's app: logistic regression on features that are standardised with the cohort table."""

import numpy as np


def handle(task):
    data, config = task.data(), task.config
    columns = [(data[name] - mean) / std for name, (mean, std) in config["scales"].items()]
    x, y = np.column_stack([*columns, np.ones(len(columns[0]))]), data["diagnosis"] == "malignant"
    held_out, w = np.arange(len(y)) % 5 == 0, task.weights()["w"]
    if task.kind == "evaluate":
        accuracy = np.mean((x[held_out] @ w > 0) == y[held_out])
        task.report(examples=held_out.sum(), metrics={"accuracy": accuracy})
        return
    x, y = x[~held_out], y[~held_out]
    for _ in range(config["steps"]):
        w = w - config["lr"] * x.T @ (1 / (1 + np.exp(-x @ w)) - y) / len(y)
    loss = np.mean(np.logaddexp(0, np.where(y, -1, 1) * (x @ w)))
    task.submit({"w": w}, examples=len(y), metrics={"loss": loss})

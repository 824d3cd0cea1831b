"""A hospital: logistic regression on its own CSV file. Usage: python train.py RUN

The environment gives FEDMILL_URL, FEDMILL_TOKEN and FEDMILL_DATA_ROOT, the only directory that a run may read.
"""

import sys
from dataclasses import asdict, dataclass

import numpy as np

from fedmill_client import Client, SiteData, Transform, ValueType

FEATURES = ["worst_radius", "worst_texture", "worst_smoothness", "worst_concave_points"]
FIELDS = dict.fromkeys(FEATURES, "float32") | {"malignant": "bool"}


@dataclass
class Mistakes:
    missed: int
    false_alarms: int


TYPES = [ValueType(Mistakes, "mistakes", asdict, lambda fields: Mistakes(**fields))]


def hold_out_a_quarter(data):
    x, y = np.column_stack([data[name] for name in FEATURES]), data["malignant"]
    held_out = np.arange(len(y)) % 4 == 0
    return {"train": (x[~held_out], y[~held_out]), "evaluate": (x[held_out], y[held_out])}


def predict(model, x):
    return (1 + np.tanh((x @ model["weight"] + model["bias"]) / 2)) / 2  # The logistic function.


def score(model, x, y):
    p = predict(model, x).clip(1e-6, 1 - 1e-6)
    auc = np.mean(np.sign(p[y, None] - p[~y]) + 1) / 2
    return {"loss": -np.log(np.where(y, p, 1 - p)).mean(), "accuracy": np.mean((p > 0.5) == y), "auc": auc}


def handle(task):
    x, y = task.data()[task.kind]
    x = (x - task.config["centre"]) / task.config["spread"]
    model = task.weights()
    if task.kind == "evaluate":
        flagged = predict(model, x) > 0.5
        mistakes = Mistakes(missed=int(np.sum(y & ~flagged)), false_alarms=int(np.sum(~y & flagged)))
        task.report(examples=len(y), metrics=score(model, x, y), extras={"mistakes": mistakes})
        return
    for _ in range(task.config["steps"]):
        error = predict(model, x) - y
        model["weight"] -= task.config["lr"] * error @ x / len(y)
        model["bias"] -= task.config["lr"] * error.mean()
    extras = {"classes": np.bincount(y, minlength=2)}
    task.submit(model, examples=len(y), metrics=score(model, x, y), extras=extras, share=True)


if __name__ == "__main__":
    data = SiteData(transforms={"hold_out_a_quarter": Transform(hold_out_a_quarter, FIELDS)})
    with Client(data=data, types=TYPES) as client:
        for task in client.tasks(sys.argv[1], kinds=("train", "evaluate")):
            handle(task)

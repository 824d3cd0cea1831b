"""A site that needs scikit-learn and no torch. Usage: python train.py STATISTICS_RUN TRAINING_RUN SHARE

SHARE is 0, 1 or 2: the third of the wine data that this site holds. The data is by S. Aeberhard and M. Forina,
from the UCI Machine Learning Repository (CC BY 4.0).
"""

import sys

import numpy as np
from sklearn.datasets import load_wine
from sklearn.linear_model import SGDClassifier

from fedmill_client import Client

statistics_run, training_run, share = sys.argv[1:]
features, labels = load_wine(return_X_y=True)
own = np.array_split(np.arange(len(labels)), 3)[int(share)]  # Sorted by label: no site has all three kinds.
rows = {"train": own[own % 4 != 0], "evaluate": own[own % 4 == 0]}

with Client() as client:
    for task in client.tasks(statistics_run):
        x = features[rows["train"]]
        task.submit({"count": np.int64(len(x)), "sum": x.sum(0), "squares": (x**2).sum(0)}, examples=len(x))

    for task in client.tasks(training_run, kinds=("train", "evaluate")):
        x = (features[rows[task.kind]] - task.config["mean"]) / task.config["deviation"]
        y = labels[rows[task.kind]]
        weights = task.weights()
        model = SGDClassifier("log_loss", learning_rate="constant", eta0=task.config["lr"], random_state=0)
        model.coef_, model.intercept_, model.classes_ = weights["coef"], weights["intercept"], np.arange(3)
        if task.kind == "train":
            model.partial_fit(x, y)
            task.submit({"coef": model.coef_, "intercept": model.intercept_}, examples=len(y))
        else:
            task.report(examples=len(y), metrics={"accuracy": model.score(x, y)})

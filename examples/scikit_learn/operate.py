"""Two runs over three sites: one sums up the features, and the next trains on them, standardised.

Needs a coordinator at FEDMILL_URL, and its admin token in FEDMILL_TOKEN. Each site is a process of train.py.
"""

import atexit
import os
import secrets
import subprocess
import sys
from pathlib import Path

import numpy as np

from fedmill_client import Client

FEATURES, CLASSES = 13, 3
name = f"wine-{secrets.token_hex(3)}"
sites = [f"{name}-cellar-{share}" for share in range(3)]

with Client() as admin:
    statistics = admin.runs.create(
        {"name": f"{name}-statistics", "rounds": 1, "sites": sites, "aggregator": {"type": "sum"}},
        model={"count": np.int64(0), "sum": np.zeros(FEATURES), "squares": np.zeros(FEATURES)},
    )
    training = admin.runs.create(
        {"name": name, "rounds": 10, "sites": sites, "evaluate": {"every": 5}},
        model={"coef": np.zeros((CLASSES, FEATURES)), "intercept": np.zeros(CLASSES)},
    )
    for share, site in enumerate(admin.sites.create_many(sites, expires_in=3600)):
        command = [sys.executable, Path(__file__).with_name("train.py"), statistics.name, name, str(share)]
        atexit.register(subprocess.Popen(command, env=os.environ | {"FEDMILL_TOKEN": site.token}).terminate)

    totals = statistics.start().wait().model().weights()
    mean = totals["sum"] / totals["count"]
    deviation = np.sqrt(totals["squares"] / totals["count"] - mean**2)
    print(f"{totals['count']} wines have {mean[0]:.2f} ± {deviation[0]:.2f} % alcohol.")

    training.change(config={"mean": mean, "deviation": deviation, "lr": 0.05}).start().wait()
    print(f"Run {name} ended with a held-out accuracy of {training.model().metrics['accuracy']:.3f}.")

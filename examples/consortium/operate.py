"""Three hospitals' agents serve two studies at once, and one hospital declines one. Usage: python operate.py FOLDER

Needs a coordinator at FEDMILL_URL, and its admin token in FEDMILL_TOKEN. The hospitals are made up. Both data sets
come with scikit-learn: breast cancer is by W. Wolberg, O. Mangasarian, N. Street and W. Street, and diabetes is from
B. Efron, T. Hastie, I. Johnstone and R. Tibshirani.
"""

import os
import secrets
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import yaml
from sklearn.datasets import load_breast_cancer, load_diabetes
from sklearn.preprocessing import scale

from fedmill_client import Client

FEDMILL = [sys.executable, "-m", "fedmill"]
root, mark = Path(sys.argv[1]), secrets.token_hex(3)
cancer, diabetes = f"cancer-{mark}", f"diabetes-{mark}"
# The projects that each hospital has agreed to.
agreed = {"oslo": [cancer, diabetes], "bergen": [cancer, diabetes], "tromso": [cancer]}
sites = [f"{hospital}-{mark}" for hospital in agreed]


def set_up(hospital, share, token):
    """What a hospital's IT department does, once."""
    folder = root / hospital
    (folder / "data").mkdir(parents=True, exist_ok=True)
    for name, load in {"cancer": load_breast_cancer, "diabetes": load_diabetes}.items():
        x, y = load(return_X_y=True)
        y = 1.0 - y if name == "cancer" else scale(y)
        np.savez(folder / "data" / f"{name}.npz", x=scale(x)[share::3], y=y[share::3])
    for app in ("tumours.py", "progression.py"):
        shutil.copy(Path(__file__).with_name(app), folder)
    (folder / "token").touch(0o600)
    (folder / "token").write_text(token)
    settings = {
        "url": os.environ.get("FEDMILL_URL", "http://127.0.0.1:8000"),
        "token_file": "token",
        "state_dir": "state",
        "data_root": "data",
        "apps": {
            "tumours": {"handler": "tumours:handle"},
            "progression": {"command": [sys.executable, "progression.py"]},
        },
        "policy": {"projects": agreed[hospital], "metrics": ["loss", "accuracy"], "min_examples": 20},
    }
    (folder / "site.yaml").write_text(yaml.safe_dump(settings, sort_keys=False))
    return folder / "site.yaml"


def create(project, app, file, features, **spec):
    """What a study's lead does."""
    admin.projects.create(project, sites=sites)
    fields = {"x": {"dtype": "float64", "shape": ["patients", features]}, "y": "float64"}
    spec |= {"name": project, "project": project, "app": app, "sites": sites, "rounds": 5}
    spec |= {"config": {"lr": 0.2, "steps": 10}, "data": {"uri": f"file:{file}", "type": fields}}
    return admin.runs.create(spec, model={"w": np.zeros(features + 1)})


with Client() as admin, ExitStack() as agents:
    for share, (hospital, site) in enumerate(zip(agreed, admin.sites.create_many(sites), strict=True)):
        argv = [*FEDMILL, "agent", "run", set_up(hospital, share, site.token)]
        # Each agent also keeps its log in its state directory.
        agents.callback(agents.enter_context(subprocess.Popen(argv, stderr=subprocess.DEVNULL)).terminate)

    tumours = create(cancer, "tumours", "cancer.npz", 30, evaluate={"every": 5})
    # Two updates are enough, and a round does not wait for a hospital that has declined.
    progression = create(diabetes, "progression", "diabetes.npz", 10, min_updates=2, deadline="10m")
    tumours.start()
    progression.start()

    accuracy = tumours.wait(600).model().metrics["accuracy"]
    print(f"Run {cancer} reached a held-out accuracy of {accuracy:.3f} at three hospitals.")
    losses = [round.metrics["loss"] for round in progression.wait(600).rounds()]
    print(f"Run {diabetes} took its loss from {losses[0]:.2f} to {losses[-1]:.2f} at two.")

print("\nWhat left tromso:", flush=True)
subprocess.run([*FEDMILL, "agent", "audit", root / "tromso/site.yaml"], check=True)

"""From the cohort table to a trained model, on three hospitals' agents. Usage: python study.py FOLDER

Needs a coordinator at FEDMILL_URL, and its admin token in FEDMILL_TOKEN. The hospitals are made up. The data is
scikit-learn's copy of the breast cancer data by W. Wolberg, O. Mangasarian, N. Street and W. Street (CC BY 4.0).
"""

import csv
import os
import secrets
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import yaml
from sklearn.datasets import load_breast_cancer

from fedmill_client import Client

FEDMILL = [sys.executable, "-m", "fedmill"]
FEATURES = ["radius", "texture", "area", "smoothness", "concavity"]
SHARES = {"oslo": 0.55, "bergen": 0.3, "tromso": 0.15}
DATA = {
    "uri": "file:patients.csv",
    "type": {
        **dict.fromkeys(FEATURES, "float64"),
        "diagnosis": {"dtype": "string", "categories": ["benign", "malignant"]},
    },
}
root, mark = Path(sys.argv[1]), secrets.token_hex(3)
sites = [f"{hospital}-{mark}" for hospital in SHARES]
cancer = load_breast_cancer()
owners = np.random.default_rng(0).choice(list(SHARES), len(cancer.target), p=list(SHARES.values()))


def set_up(hospital, token):
    """What a hospital's IT department does, once."""
    folder, own = root / hospital, owners == hospital
    (folder / "data").mkdir(parents=True, exist_ok=True)
    columns = [cancer.data[own, list(cancer.feature_names).index(f"worst {name}")] for name in FEATURES]
    with (folder / "data/patients.csv").open("w", newline="") as file:
        csv.writer(file).writerows(
            [DATA["type"], *zip(*columns, cancer.target_names[cancer.target[own]], strict=True)]
        )
    shutil.copy(Path(__file__).with_name("classifier.py"), folder)
    (folder / "token").touch(0o600)
    (folder / "token").write_text(token)
    settings = {
        "url": os.environ.get("FEDMILL_URL", "http://127.0.0.1:8000"),
        "token_file": "token",
        "state_dir": "state",
        "data_root": "data",
        "apps": {"classifier": {"handler": "classifier:handle"}},
        "policy": {"analyses": ["statistics", "glm"], "metrics": ["loss", "accuracy"]},
    }
    (folder / "site.yaml").write_text(yaml.safe_dump(settings, sort_keys=False))
    return folder / "site.yaml"


def finish(name, model=None, **keys):
    """Every run is secure, so the coordinator sees only sums over the three hospitals."""
    spec = {"name": f"{name}-{mark}", "sites": sites, "data": DATA, "secure": True, **keys}
    run = admin.runs.create(spec, model).start().wait(600)
    print(f"\nRun {run.name} took {run.completed_rounds} rounds.", flush=True)
    if "analysis" in keys:
        subprocess.run([*FEDMILL, "result", run.name], check=True)
    return run


with Client() as admin, ExitStack() as agents:
    for hospital, site in zip(SHARES, admin.sites.create_many(sites), strict=True):
        argv = [*FEDMILL, "agent", "run", set_up(hospital, site.token)]
        agents.callback(agents.enter_context(subprocess.Popen(argv, stderr=subprocess.DEVNULL)).terminate)

    # The two analyses need no code at the hospitals.
    cohort = finish("cohort", analysis={"type": "statistics", "fields": FEATURES, "by": "diagnosis"})
    (root / "cohort.csv").write_text(cohort.result_csv(), newline="")
    risk = {"type": "glm", "family": "binomial", "outcome": "diagnosis", "predictors": ["radius", "texture"]}
    finish("risk", analysis=risk)

    # Area is in the hundreds and smoothness near 0.1, so all hospitals scale by the whole cohort's figures.
    fields = cohort.result()["fields"]
    scales = {name: [fields[name]["mean"], fields[name]["std"]] for name in FEATURES}
    training = {"app": "classifier", "rounds": 5, "config": {"scales": scales, "lr": 0.5, "steps": 20}}
    run = finish("model", {"w": np.zeros(len(FEATURES) + 1)}, **training, evaluate={"every": 5})
    print(f"Its model has a held-out accuracy of {run.model().metrics['accuracy']:.3f}.")

"""The operator of a study across four hospitals. Usage: python operate.py FOLDER

Needs a coordinator at FEDMILL_URL, and its admin token in FEDMILL_TOKEN. Each hospital is a process of train.py.
"""

import atexit
import os
import secrets
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
from records import SHARES, write_files
from train import FEATURES, FIELDS, TYPES

from fedmill_client import Client, errors

CONFIG = {  # Typed values: these arrive as float32 arrays.
    "centre": np.array([16, 25, 0.13, 0.1], np.float32),
    "spread": np.array([5, 6, 0.02, 0.07], np.float32),
    "steps": 5,
    "lr": 20,  # Too high: the held-out loss will soon turn upward.
}
SPEC = {
    "name": f"cancer-{secrets.token_hex(3)}",
    "rounds": 1000,  # The operator will cut it short.
    "sites": list(SHARES),
    "config": CONFIG,
    "measurements": ["update_norm"],
    "data": {"uri": "file:patients.csv", "type": FIELDS, "transform": "hold_out_a_quarter"},
    "contract": {
        "update": {"metrics": {"loss": "number"}, "extras": {"classes": "array"}, "blocked": ["patient*"]},
        "report": {"extras": {"mistakes": "custom:mistakes"}, "blocked": ["patient*"]},
    },
    "evaluate": {"every": 1, "cross_site": True},
    "best": {"metric": "loss", "mode": "min"},
    "keep_updates": 1,
}


def start_site(admin, run, site, root):
    with suppress(errors.AlreadyExists):
        admin.sites.create(site)
    token = admin.tokens.create(f"{run.name}-{site}", "site", site=site, expires_in=3600).token
    environment = os.environ | {"FEDMILL_TOKEN": token, "FEDMILL_DATA_ROOT": str(root)}
    command = [sys.executable, Path(__file__).with_name("train.py"), run.name]
    atexit.register(subprocess.Popen(command, env=environment).terminate)


def steer(run):
    """After five rounds, goes back to the best model so far and ends with three rounds of smaller steps."""
    for event in run.events(follow=True):
        if event.kind == "task.failed":
            sys.exit(f"a site cannot do its task: {dict(event)}")
        if event.kind == "round.completed" and run.refresh().completed_rounds >= 5:
            break
    run.pause().rollback("best")
    print(f"Rolled back to {run.latest} after {run.completed_rounds} rounds.")
    run.change(rounds=run.completed_rounds + 3, config=CONFIG | {"lr": 2}).resume().wait()


def review(run, folder):
    best = run.set_alias("production", "best")
    print("\nmodel  parent  held-out loss  accuracy    auc  aliases")
    for model in run.models():
        if model.reports and not model.site:
            scores = "{loss:13.4f}  {accuracy:8.3f}  {auc:5.3f}".format(**model.metrics)
            print(f"{model.name:6} {model.parent:7} {scores}  {' '.join(model.aliases)}")

    print(f"\n{best.name} is in production. Each site's weight in it, and its mistakes there:")
    mistakes = {task.site: task.extras["mistakes"] for task in best.tasks()}
    for contributor in best.contributors:
        print(f"  {contributor.site:10} {contributor.weight:.2f}  {mistakes[contributor.site]}")
    print(f"\nThe last round, recomputed: {run.verify(run.model('latest').round).state}")
    print(f"Updates under the contract: {run.contract_counts['update']}")

    best.save(folder / "production.safetensors")
    (folder / "rounds.csv").write_text(run.metrics("csv"))
    (folder / "matrix.csv").write_text(run.matrix_csv())
    print(f"Run {run.name} left production.safetensors, rounds.csv and matrix.csv in {folder}.")


if __name__ == "__main__":
    folder = Path(sys.argv[1] if sys.argv[1:] else sys.exit(__doc__))
    write_files(folder)
    with Client(types=TYPES) as admin:
        zeros = {"weight": np.zeros(len(FEATURES), np.float32), "bias": np.zeros((), np.float32)}
        run = admin.runs.create(SPEC, model=zeros).start()
        for site in SPEC["sites"]:
            start_site(admin, run, site, folder / site)
        steer(run)
        review(run, folder)

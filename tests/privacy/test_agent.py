"""An agent's handlers and commands declare their steps, and stop at the budget."""

import json
import sys

import pytest

from tests.privacy.reference import STEPS, by_record, new_sites
from tests.support.processes import Process
from tests.support.stacks import FEDMILL

HANDLER = f"""
def handle(task):
    receipt = task.submit(task.weights(), examples=1, dp_steps={STEPS})
    with open(__file__ + ".log", "a") as log:
        print(receipt.accepted, file=log)
"""
COMMAND = f"""
import json, os, shutil
os.chdir(os.environ["FEDMILL_TASK_DIR"])
assert json.load(open("task.json"))["budgets"][0]["max_epsilon"] == 1.3
shutil.copy("model.safetensors", "update.safetensors")
json.dump({{"examples": 1, "dp_steps": {STEPS}}}, open("answer.json", "w"))
"""


@pytest.mark.long
def test_both_kinds_of_app_are_charged_until_the_budget_is_spent(embedded, tmp_path):
    (site,) = new_sites(1)
    apps = {"handler": {"handler": "app:handle"}, "command": {"command": [sys.executable, "-c", COMMAND]}}
    settings = {"url": embedded.url, "token_file": "token", "state_dir": "state", "apps": apps}
    for name, text in {
        "token": embedded.token(site),
        "app.py": HANDLER,
        "site.yaml": json.dumps(settings),
    }.items():
        (tmp_path / name).write_text(text)
    runs = [embedded.new_run(rounds=3, sites=[site], app=app, privacy=by_record(1.3)) for app in apps]
    with Process([*FEDMILL, "agent", "run", tmp_path / "site.yaml"], {}, log=tmp_path / "log") as agent:
        for run in runs:
            assert (run.wait(120).completed_rounds, run.privacy().mechanisms) == (1, [STEPS]), agent.output()
            assert "spent" in run.reason
        agent.wait_until(lambda: (tmp_path / "app.py.log").read_text().split() == ["True", "False"])

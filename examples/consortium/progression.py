"""A command: linear regression on the course of diabetes. It knows only files, as a program in R or Julia would."""

import json
import os
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

folder = Path(os.environ["FEDMILL_TASK_DIR"])
task = json.loads((folder / "task.json").read_text())
data = np.load(task["data_path"])
x, y = np.column_stack([data["x"], np.ones(len(data["y"]))]), data["y"]
w = load_file(folder / "model.safetensors")["w"]

loss = np.mean((x @ w - y) ** 2)
for _ in range(task["config"]["steps"]):
    w = w - task["config"]["lr"] * x.T @ (x @ w - y) / len(y)

save_file({"w": w}, folder / "update.safetensors")
(folder / "answer.json").write_text(json.dumps({"examples": len(y), "metrics": {"loss": loss}}))

"""A command that does what its run's ``config`` names. It uses nothing of fedmill, nor even NumPy."""

import json
import os
import struct
import sys
import time
from pathlib import Path

import notes

folder = Path(os.environ["FEDMILL_TASK_DIR"])
task = json.loads((folder / "task.json").read_text())
run, do = task["run"], task["config"]["do"]


def load():
    content = (folder / "model.safetensors").read_bytes()
    start = 8 + int.from_bytes(content[:8], "little")
    spans = {name: entry.get("data_offsets") for name, entry in json.loads(content[8:start]).items()}
    data = {name: content[start + span[0] : start + span[1]] for name, span in spans.items() if span}
    return {name: [value for (value,) in struct.iter_unpack("<f", part)] for name, part in data.items()}


def save(weights):
    header, data = {}, b""
    for name, values in weights.items():
        span = [len(data), len(data) + 4 * len(values)]
        header[name] = {"dtype": "F32", "shape": [len(values)], "data_offsets": span}
        data += struct.pack(f"<{len(values)}f", *values)
    text = json.dumps(header).encode()
    (folder / "update.safetensors").write_bytes(len(text).to_bytes(8, "little") + text + data)


model, answer = load(), {"examples": 30, "metrics": {"loss": 0.5}} | task["config"].get("answer", {})
weights = {"w": [value + 1 for value in model["w"]]}
print(notes.SECRET, flush=True)
if do == "hold":
    notes.hold(run)
elif do == "hang":
    notes.start_a_helper(run)
    time.sleep(600)
elif do == "crash":
    notes.start_a_helper(run)
    sys.exit(3)
elif do == "look_around":
    notes.note(run, "surroundings", notes.surroundings() | {"stdin": sys.stdin.read(), "task": task})
elif do == "keep_count":
    own, count = model.get("own", [0])[0] + 10, (task["site_state"] or {"count": 0})["count"] + 1
    weights = {"w": [value + own + count for value in model["w"]], "own": [own]}
    answer["site_state"] = {"count": count}
elif do == "say_much":
    answer |= {"metrics": {"loss": 0.5, "oldest": 104}, "extras": {"who": notes.SECRET}, "share": True}
elif do == "declare_steps":
    answer["dp_steps"] = task["config"]["steps"]
elif do == "smuggle":
    weights["records"] = [1.0]

if task["kind"] == "evaluate":
    answer = {"examples": 7, "metrics": {"score": sum(model["w"])}}
elif do == "link":
    (folder / "update.safetensors").symlink_to(folder / "model.safetensors")
elif do == "pipe":
    os.mkfifo(folder / "update.safetensors")
elif do == "garbage":
    (folder / "update.safetensors").write_text(notes.SECRET)
elif do != "forget_update":
    save(weights)
if do != "say_nothing":
    (folder / "answer.json").write_text(task["config"].get("text") or json.dumps(answer), "utf-8")

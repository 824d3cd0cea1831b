"""What the two scripted apps share: leaving notes for the test, and waiting for its word."""

import json
import os
import subprocess
import time
from pathlib import Path

SECRET = "patient-4711"


def note(run, name, value):
    Path(f"{run}.draft").write_text(json.dumps(value))
    Path(f"{run}.draft").replace(f"{run}.{name}")


def hold(run):
    note(run, "holding", os.getpid())
    while not Path(f"{run}.release").exists():
        time.sleep(0.01)


def start_a_helper(run):
    """A process of the app's own, which ignores SIGTERM and has the app's pipes."""
    helper = subprocess.Popen(["/bin/sh", "-c", "trap '' TERM; sleep 600"], close_fds=False)
    note(run, "processes", [os.getpid(), helper.pid])


def surroundings():
    descriptors = {}
    for link in Path("/proc/self/fd").iterdir():
        if link.exists():
            descriptors[link.name] = str(link.readlink())
    return {"env": dict(os.environ), "descriptors": descriptors}

"""A plugin rule, the plain mean, that a test can hold up or crash in the middle of a real worker's job."""

import os
import signal
import sys
import time
from pathlib import Path

from fedmill.aggregation import Average, Decision, Rule

ROOT = Path(__file__).parents[2]


class Scripted(Rule):
    folder: str

    def decide(self, survey, state):
        order = Path(self.folder, "order")
        with Path(self.folder, "calls").open("a") as calls:
            print(os.getpid(), file=calls)
        match order.read_text() if order.exists() else "":
            case "raise":
                raise ZeroDivisionError("as scripted")
            case "exit":
                sys.exit("as scripted")
            case "die":
                os.kill(os.getpid(), signal.SIGKILL)
            case "wait":
                # Only the first to come waits.
                order.rename(waiting := order.with_name("waiting"))
                while waiting.exists():
                    time.sleep(0.01)
        return Decision(Average(survey.examples))


def install(directory):
    """The environment in which a stack finds the plugin."""
    record = Path(directory, "plugins", "scripted-1.dist-info")
    record.mkdir(parents=True)
    (record / "METADATA").write_text("Metadata-Version: 2.1\nName: scripted\nVersion: 1\n")
    (record / "entry_points.txt").write_text(f"[fedmill.aggregators]\nscripted = {__name__}:Scripted\n")
    return {"PYTHONPATH": os.pathsep.join([str(record.parent), str(ROOT)])}


class Script:
    """The test's end. ``spec`` is the run's aggregator."""

    def __init__(self, folder, order):
        self._folder = Path(folder)
        self.spec = {"type": "scripted", "folder": str(folder)}
        (self._folder / "order").write_text(order)

    @property
    def calls(self):
        return len((self._folder / "calls").read_text().split())

    def is_waiting(self):
        return (self._folder / "waiting").exists()

    def let_go(self):
        for name in ("order", "waiting"):
            (self._folder / name).unlink(missing_ok=True)

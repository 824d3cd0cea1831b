"""A handler that does what its run's ``config`` names."""

import os
import signal
import sys
import time
from fractions import Fraction

import notes
import numpy as np

from fedmill_client import FedmillError, SiteData, Transform, ValueType

DATA = SiteData(transforms={"total": Transform(lambda fields: fields["x"].sum(), {"x": "float64"})})
TYPES = [ValueType(Fraction, "fraction", str, Fraction)]


def handle(task):
    globals()[task.config["do"]](task)


def add_one(task, **answer):
    print(f"working on {task.run}")
    if task.kind == "evaluate":
        return task.report(examples=7, metrics={"score": task.weights()["w"].sum()})
    answer = {"examples": 30, "metrics": {"pid": os.getpid(), "loss": 0.5}} | answer
    return task.submit({"w": task.weights()["w"] + 1}, **answer)


def hold(task):
    notes.hold(task.run)
    add_one(task)


def read_receipt(task):
    receipt = add_one(task)
    notes.note(task.run, "submitted", True)
    notes.note(task.run, "receipt", [receipt.accepted, receipt.round])


def say_much(task):
    task.progress(0.5, notes.SECRET)
    add_one(task, metrics={"loss": 0.5, "oldest": 104}, extras={"who": notes.SECRET}, share=True)


def keep_count(task):
    own = task.weights(local=True).get("own", np.zeros(1)) + 10
    count = (task.site_state or {"count": np.zeros(1)})["count"] + 1
    task.submit({"w": task.weights()["w"] + own + count, "own": own}, examples=1, site_state={"count": count})


def use_own_parts(task):
    add_one(task, metrics={"total": task.data()}, extras={"half": Fraction(1, 2)})


def look_around(task):
    notes.note(task.run, "surroundings", notes.surroundings() | {"stdin": sys.stdin.read()})
    add_one(task)


def mend_a_mistake(task):
    try:
        task.submit({"w": np.zeros(3, np.float32)}, examples=1)
    except FedmillError as error:
        notes.note(task.run, "error", [type(error).__name__, error.tensor])
        add_one(task)


def decline(task):
    notes.note(task.run, "declined", True)
    task.decline("not this year")


def return_when_unwanted(task):
    notes.note(task.run, "holding", os.getpid())
    while task.progress():
        time.sleep(0.01)


def hang(task):
    print(notes.SECRET)
    notes.start_a_helper(task.run)
    time.sleep(600)


def throw(task):
    raise KeyError(notes.SECRET)


def crash(task):
    print(notes.SECRET)
    notes.start_a_helper(task.run)
    os.kill(os.getpid(), signal.SIGKILL)


def say_nothing(task):
    print(notes.SECRET)


def smuggle(task):
    print(notes.SECRET)
    task.submit({**task.weights(), "records": np.ones(5)}, examples=1)


def answer_and_exit(task):
    add_one(task)
    os._exit(3)


def declare_steps(task):
    add_one(task, dp_steps=task.config["steps"])

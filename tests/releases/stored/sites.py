"""How the sites of the stored runs answer. What the releases reached follows from it, so it must not change."""

import zlib

import numpy as np

from tests.support.processes import wait_until

EXAMPLES = {"a": 4, "b": 12, "c": 16, "d": 8, "e": 24}
SHARING = ("finished", "local-pending")
"""The runs in which site a shares its local model."""


def pattern(shape, *seeds):
    """Sixteenths from -½ to ½. They are the same on every processor, and so is the mean of a's and b's."""
    values = [zlib.crc32(repr((place, *seeds)).encode()) % 17 - 8 for place in range(int(np.prod(shape)))]
    return np.reshape(values, shape) / 16


def trained(task):
    """Site e's steps are a hundred times too long."""
    weights = {}
    for name, tensor in task.weights().items():
        step = pattern(tensor.shape, task.site, task.model, name) * (100 if task.site == "e" else 1)
        step = abs(step) * 16 if tensor.dtype.kind == "i" else step
        weights[name] = np.asarray(tensor + step).astype(tensor.dtype)
    return weights


def answer(task):
    version = task.completed_rounds if task.kind == "train" else sum(task.model.encode()) % 5
    figures = {
        "examples": EXAMPLES[task.site],
        "metrics": {"loss": 1 / (1 + version) + EXAMPLES[task.site] / 64},
        "extras": {"classes": np.arange(3), "ages": (18, 90)},
    }
    if task.kind == "train":
        receipt = task.submit(trained(task), share=task.site == "a" and task.run in SHARING, **figures)
    else:
        receipt = task.report(**figures)
    assert receipt.accepted, receipt.reason


class Sites:
    """They take turns, and wait for the workers after each, so that a run goes the same way every time."""

    def __init__(self, installation, tokens):
        self._clients = {site: installation.client(tokens[f"site:{site}"]) for site in EXAMPLES}

    def task(self, run, site, kinds=("train",)):
        task = self._clients[site].next_task(run.name, wait=60, kinds=kinds)
        assert task is not None, f"{site} got no task: {run.refresh().waiting_for}"
        return task

    def answer(self, run, sites, kinds=("train",)):
        """One task for each of these sites, with no waiting for a worker afterwards."""
        for site in sites:
            answer(self.task(run, site, kinds))

    def play(self, run, sites):
        self.answer(run, sites)
        settle(run)

    def finish(self, run):
        def has_ended():
            for site in run.spec["sites"]:
                if task := self._clients[site].next_task(run.name, kinds=("train", "evaluate")):
                    answer(task)
                    settle(run)
            return run.refresh().ended_at

        settle(run)
        wait_until(has_ended, timeout=90, what=f"{run.name} to end")


def settle(run):
    def is_busy(round):
        return round.state == "aggregating" or (round.verification or {}).get("state") == "pending"

    wait_until(lambda: not any(map(is_busy, run.rounds())), timeout=90, what=f"the jobs of {run.name}")

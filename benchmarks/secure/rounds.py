"""Whole rounds of eight site processes with ResNet-18, plain and secure by turns, on the embedded stack."""

import os
import statistics
from pathlib import Path

import numpy as np

from benchmarks.rounds import ours
from benchmarks.rounds.models import random_model
from benchmarks.tables import heading, row

SLOWER = 2
TURNS, ROUNDS = 2, 5


def measure(directory: Path, toy: bool) -> list[str]:
    np.savez(model := directory / "model.npz", **random_model("tiny" if toy else "resnet18"))
    seconds: dict[str, list[float]] = {"plain": [], "secure": []}
    with ours.fedmill(directory) as play:
        for kind in [*seconds] * (1 if toy else TURNS):
            os.sync()
            seconds[kind] += play(model, 1 if toy else ROUNDS, secure=kind == "secure").seconds
    medians = {kind: statistics.median(times) for kind, times in seconds.items()}
    heading("Round", "Median", "Range", "Rounds", "× plain")
    for kind, times in seconds.items():
        extremes = f"{min(times):.3g}–{max(times):.3g} s"
        row(kind, f"{medians[kind]:.3g} s", extremes, len(times), f"{medians[kind] / medians['plain']:.2f}")
    ratio = medians["secure"] / medians["plain"]
    return [f"a secure round takes {ratio:.2f} times a plain one, not under {SLOWER}"] * (ratio >= SLOWER)

"""Whole rounds with eight site processes that return the model unchanged, beside NVFlare and Flower.

Run ``python -m benchmarks.rounds`` from the repository's root, on Linux. It prints a Markdown table, and
fails if a target is missed.
"""

import argparse
import os
import statistics
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.rounds import ours, theirs
from benchmarks.rounds.figures import Figures
from benchmarks.rounds.models import MODELS, random_model
from benchmarks.tables import heading, row

SYSTEMS = {
    # How it starts, and the rounds that are timed for each model.
    "embedded": (ours.embedded, {"tiny": 30, "resnet18": 7}),
    "distributed": (ours.distributed, {"tiny": 30, "resnet18": 7}),
    "nvflare": (theirs.nvflare, {"tiny": 3, "resnet18": 5}),
    "flower-legacy": (theirs.flower_legacy, {"tiny": 30, "resnet18": 3}),
    "flower-superlink": (theirs.flower_superlink, {"tiny": 1, "resnet18": 1}),
}
SPEED_UPS = {"tiny": 10, "resnet18": 2}
COORDINATOR_MEGABYTES = 250


def measure(system: str, models: list[str], rounds: int | None) -> dict[str, Figures]:
    start, usual_rounds = SYSTEMS[system]
    results = {}
    with TemporaryDirectory() as directory, start(Path(directory)) as play:
        for model in models:
            file = Path(directory, f"{model}.npz")
            np.savez(file, **random_model(model))
            os.sync()  # What the last system left unwritten must not slow this one's writes.
            results[model] = figures = play(file, rounds or usual_rounds[model])
            times = " ".join(f"{each:.3f}" for each in figures.seconds)
            print(f"{system}, {model}: {figures.megabytes:.0f} MB; {times} s", file=sys.stderr)
    return results


def report(results: dict[str, dict[str, Figures]], model: str) -> list[str]:
    """Prints a model's table, and returns the targets that are missed."""
    medians = {system: statistics.median(figures[model].seconds) for system, figures in results.items()}
    misses = []
    heading(model, "Round", "Range", "Rounds", "× NVFlare's speed", "Server memory")
    for system, median in medians.items():
        seconds, megabytes = results[system][model]
        ratio = medians["nvflare"] / median if "nvflare" in medians else None
        extremes = f"{min(seconds):.3g}–{max(seconds):.3g} s"
        row(
            system,
            f"{median:.3g} s",
            extremes,
            len(seconds),
            f"{ratio:.3g}" if ratio else "",
            f"{megabytes:,.0f} MB",
        )
        if system in ("embedded", "distributed") and ratio and ratio < SPEED_UPS[model]:
            misses.append(
                f"{system} is {ratio:.2f} times as fast as NVFlare on {model}, not {SPEED_UPS[model]}"
            )
        if system == "distributed" and megabytes > COORDINATOR_MEGABYTES:
            misses.append(f"the coordinator took {megabytes:.0f} MB on {model}, over {COORDINATOR_MEGABYTES}")
    print()
    return misses


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--systems", nargs="+", choices=SYSTEMS, default=list(SYSTEMS))
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--rounds", type=int, help="to time; by default, fewer for the slower systems")
    options = parser.parse_args()
    if options.rounds is not None and options.rounds < 1:
        parser.error("--rounds must be at least 1")
    models = [model for model in MODELS if model in options.models]
    results = {system: measure(system, models, options.rounds) for system in options.systems}
    if misses := [miss for model in models for miss in report(results, model)]:
        sys.exit("Missed: " + "; ".join(misses))


if __name__ == "__main__":
    main()

"""Whole rounds with eight site processes that return the model unchanged, beside the first release and the peers.

Run ``python -m benchmarks.rounds`` from the repository's root, on Linux. It prints a Markdown table, and
fails if a target is missed.
"""

import argparse
import os
import statistics
import sys
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.rounds import ours, theirs
from benchmarks.rounds.figures import Figures
from benchmarks.rounds.models import MODELS, random_model
from benchmarks.tables import heading, row

OURS = {"tiny": 40, "resnet18": 4}
SYSTEMS = {
    # How it starts, and the rounds that are timed for each model in one turn.
    "embedded": (ours.fedmill, OURS),
    "embedded-release": (partial(ours.fedmill, released=True), OURS),
    "distributed": (partial(ours.fedmill, distributed=True), OURS),
    "distributed-release": (partial(ours.fedmill, distributed=True, released=True), OURS),
    "flower-legacy": (theirs.flower_legacy, {"tiny": 40, "resnet18": 3}),
    "nvflare": (theirs.nvflare, {"tiny": 3, "resnet18": 4}),
    "nvflare-tuned": (partial(theirs.nvflare, interval=0.02), {"tiny": 8, "resnet18": 4}),
    "flower-superlink": (theirs.flower_superlink, {"tiny": 1}),
}
TURNS = 3
"""A machine's speed drifts, so the systems that a target compares take turns."""
BY_TURNS = {"tiny": list(SYSTEMS)[:5], "resnet18": list(SYSTEMS)[:4]}
TARGETS = {"tiny": ("flower-legacy", 1 / 3), "resnet18": ("{}-release", 1.25)}
"""Whose speed, times what."""
COORDINATOR_MEGABYTES = 250


def measure(systems: list[str], model: str, rounds: int | None, turns: int) -> dict[str, Figures]:
    results = {system: Figures([], 0) for system in systems}
    with ExitStack() as exits:
        directory = Path(exits.enter_context(TemporaryDirectory()))
        np.savez(file := directory / f"{model}.npz", **random_model(model))
        plays = {}
        for system in systems:
            (directory / system).mkdir()
            plays[system] = exits.enter_context(SYSTEMS[system][0](directory / system))
        for system in systems * turns:
            os.sync()  # What the last system left unwritten must not slow this one's writes.
            seconds, megabytes = plays[system](file, rounds or SYSTEMS[system][1][model])
            print(f"{system}, {model}: {statistics.median(seconds):.3g} s", file=sys.stderr)
            results[system] = Figures(results[system].seconds + seconds, megabytes)
    return results


def report(results: dict[str, Figures], model: str) -> list[str]:
    """Prints a model's table, and returns the targets that are missed."""
    medians = {system: statistics.median(figures.seconds) for system, figures in results.items()}
    misses = []
    heading(model, "Round", "Range", "Rounds", "Server memory")
    for system, (seconds, megabytes) in results.items():
        extremes = f"{min(seconds):.3g}–{max(seconds):.3g} s"
        row(system, f"{medians[system]:.3g} s", extremes, len(seconds), f"{megabytes:,.0f} MB")
        rival, target = TARGETS[model][0].format(system), TARGETS[model][1]
        if (
            system in ("embedded", "distributed")
            and (ratio := medians.get(rival, 1e9) / medians[system]) < target
        ):
            misses.append(f"{system} has {ratio:.2f} times the speed of {rival} on {model}, not {target:.2f}")
        if system == "distributed" and megabytes > COORDINATOR_MEGABYTES:
            misses.append(f"the coordinator took {megabytes:.0f} MB on {model}, over {COORDINATOR_MEGABYTES}")
    print()
    return misses


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--systems", nargs="+", choices=SYSTEMS, default=list(SYSTEMS))
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--rounds", type=int, help="a turn; by default, fewer for the slower systems")
    parser.add_argument("--turns", type=int, default=TURNS)
    options = parser.parse_args()
    if min(options.turns, 1 if options.rounds is None else options.rounds) < 1:
        parser.error("--rounds and --turns must be at least 1")
    misses = []
    for model in options.models:
        systems = [system for system in options.systems if model in SYSTEMS[system][1]]
        together = [system for system in systems if system in BY_TURNS[model]]
        results = measure(together, model, options.rounds, options.turns)
        for system in systems:
            if system not in together:
                results |= measure([system], model, options.rounds, 1)
        misses += report(results, model)
    if misses:
        sys.exit("Missed: " + "; ".join(misses))


if __name__ == "__main__":
    main()

"""How long a site takes to answer each round of an analysis, and how much memory it adds to its data.

python -m benchmarks.analyses [--rows 1000000] [--fields 50]
"""

import argparse
import statistics
import time
import tracemalloc

import numpy as np

from benchmarks import tables
from fedmill_client.analyses import Participant, Step, load_analysis
from fedmill_client.data.declared import parse_type


def cohort(rows: int, fields: int) -> tuple[dict, dict]:
    """Floats, every tenth of them with gaps, and one field of categories, one of times and one of events."""
    random = np.random.default_rng(0)
    data = {f"x{index}": random.normal(100, 15, rows) for index in range(fields - 3)}
    risk = (data["x0"] - data["x1"]) / 30
    for name in list(data)[9::10]:
        data[name][random.random(rows) < 0.01] = np.nan
    declared = {name: {"dtype": "float64", "nullable": True} for name in data}
    data["arm"] = random.choice(["a", "b", "c"], rows)
    data["days"] = np.ceil(random.exponential(300 * np.exp(-risk)))
    data["died"] = random.random(rows) < 1 / (1 + np.exp(-risk))
    arm = {"dtype": "string", "categories": ["a", "b", "c"]}
    return data, {**declared, "arm": arm, "days": "float64", "died": "bool"}


def measure(options: dict, data: dict, declared: dict) -> tuple[list[float], int]:
    """The site's seconds in each round, the first with its preparation, and the bytes of its largest answer."""
    analysis = load_analysis(options, parse_type(declared))
    step, seconds, largest, site = analysis.start(), [], 0, None
    while isinstance(step, Step):
        began = time.perf_counter()
        site = site or Participant(analysis, data)
        sums = site.answer(step.request, len(seconds) + 1)
        seconds.append(time.perf_counter() - began)
        largest = max(largest, sum(array.nbytes for array in sums.values()))
        step = analysis.advance(step, sums)
    return seconds, largest


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--fields", type=int, default=50)
    arguments = parser.parse_args()
    data, declared = cohort(arguments.rows, arguments.fields)
    predictors = [name for name in data if name not in ("days", "died")]
    print(
        f"{arguments.rows} rows of {len(data)} fields: {sum(a.nbytes for a in data.values()) / 1e6:.0f} MB\n"
    )
    tables.heading("Type", "Rounds", "Median round", "Slowest round", "Added memory", "Largest answer")
    for options in [
        {"type": "statistics", "by": "arm"},
        {"type": "glm", "family": "binomial", "outcome": "died", "predictors": predictors},
        {"type": "kaplan_meier", "time": "days", "event": "died", "by": "arm"},
        {"type": "cox", "time": "days", "event": "died", "predictors": predictors},
        {
            "type": "boosted_trees",
            "objective": "binary",
            "outcome": "died",
            "predictors": predictors,
            "trees": 5,
        },
    ]:
        seconds, largest = measure(options, data, declared)
        tracemalloc.start()  # It slows every allocation, so memory gets a run of its own.
        measure(options, data, declared)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        times = (f"{value:.2f} s" for value in (statistics.median(seconds), max(seconds)))
        tables.row(
            f"`{options['type']}`", len(seconds), *times, f"{peak / 1e6:.0f} MB", f"{largest / 1e3:.0f} kB"
        )


if __name__ == "__main__":
    main()

"""The memory of an agent that waits for work: when it has started, and after it has served runs.

``python -m benchmarks.idle_agent [--megabytes 47]`` needs Linux.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import psutil

from benchmarks import tables
from tests.agent.sites import Site
from tests.support.processes import wait_until
from tests.support.stacks import Stack

TARGET_MEGABYTES = 80


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--megabytes", type=float, default=47, help="the size of the model")
    model = {"w": np.zeros(int(parser.parse_args().megabytes * 1e6 / 4), np.float32)}
    with tempfile.TemporaryDirectory() as directory, Stack(directory) as stack:
        site, peer = (Site(stack, Path(directory)) for _ in range(2))
        with site.process() as agent, peer.process():
            process, figures = psutil.Process(agent.pid), []

            def measure(when):
                # Handlers' processes end once the agent has seen that their runs have.
                wait_until(
                    lambda: site.status().get("connected") and not process.children(), 120, "an idle agent"
                )
                figures.append(process.memory_info().rss / 1e6)
                tables.row(when, f"{figures[-1]:.1f} MB")

            tables.heading("Idle agent", "Resident memory")
            measure("After starting")
            site.new_run("handler", model=model, rounds=10, evaluate={}).wait(600)
            measure("After ten rounds with evaluations")
            site.new_run("handler", model=model, rounds=3, others=[peer.name], secure={"min_sites": 2}).wait(
                600
            )
            measure("After three secure rounds as well")
    if max(figures) >= TARGET_MEGABYTES:
        sys.exit(f"the target is under {TARGET_MEGABYTES} MB")


if __name__ == "__main__":
    main()

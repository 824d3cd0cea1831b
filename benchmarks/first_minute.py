"""Time and disk from ``git clone`` to the result of ``make demo``, for an earlier revision and for the last commit.

Run ``python -m benchmarks.first_minute REVISION`` from the repository's root. It prints a Markdown table, and fails
if the last commit takes 800 MB, or more than half of that revision's time. No package is cached.
"""

import argparse
import os
import re
import statistics
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from benchmarks.tables import heading, row

ROOT = Path(__file__).parents[1]
MAX_MEGABYTES, MAX_SHARE_OF_TIME = 800, 0.5
NO_CACHES = {"PIP_NO_CACHE_DIR": "1", "UV_NO_CACHE": "1"}


class Outcome(NamedTuple):
    seconds: float
    megabytes: float
    percent: float


def clone_and_run(commit: str) -> Outcome:
    # Nothing of this checkout's, such as its path or its compiled kernels, may reach the clone.
    own = ("PYTHONPATH", "NUMBA_", "FEDMILL_")
    env = {name: value for name, value in os.environ.items() if not name.startswith(own)}
    with TemporaryDirectory() as clone:

        def run(*argv: str | Path) -> str:
            options = {"cwd": clone, "env": env | NO_CACHES, "text": True}
            return subprocess.check_output(argv, **options)

        start = time.monotonic()
        run("git", "clone", "--quiet", "--no-local", "--no-checkout", ROOT, ".")
        run("git", "checkout", "--quiet", commit)
        output = run("make", "demo")
        seconds = time.monotonic() - start
        kibibytes = int(run("du", "-sk").split()[0])
    return Outcome(seconds, kibibytes * 1024 / 1e6, float(re.findall(r"federated +([\d.]+)%", output)[-1]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("revision", help="to compare with")
    parser.add_argument("--repeats", type=int, default=1, help="of each, in turns; the medians are shown")
    options = parser.parse_args()
    commits = [
        subprocess.check_output(["git", "rev-parse", "--short", name], cwd=ROOT, text=True).strip()
        for name in (options.revision, "HEAD")
    ]
    turns = [[clone_and_run(commit) for commit in commits] for _ in range(options.repeats)]
    earlier, last = (
        Outcome(*map(statistics.median, zip(*own, strict=True))) for own in zip(*turns, strict=True)
    )

    heading("Commit", "Clone to result", "Share of the time", "On disk", "Federated accuracy")
    for commit, (seconds, megabytes, percent) in zip(commits, (earlier, last), strict=True):
        row(
            commit,
            f"{seconds:.0f} s",
            f"{seconds / earlier.seconds:.0%}",
            f"{megabytes:,.0f} MB",
            f"{percent}%",
        )
    if last.megabytes >= MAX_MEGABYTES or last.seconds > MAX_SHARE_OF_TIME * earlier.seconds:
        sys.exit(f"Missed: under {MAX_MEGABYTES} MB, in {MAX_SHARE_OF_TIME:.0%} of the time")


if __name__ == "__main__":
    main()

"""The long fault run: ``python -m benchmarks.faults``. It exits with 1 if anything was lost."""

import argparse
import shutil
import sys
import tempfile
import time
from collections import Counter

from tests.faults import site
from tests.faults.cluster import Cluster
from tests.faults.harness import SPEC, trial
from tests.support.processes import wait_until

VARIANTS = {
    "distributed": 48,
    "distributed+sharded": 36,
    "distributed+sharded+int8": 36,
    "distributed+async": 36,
    "distributed+sharded+secure": 40,
    "distributed+small": 24,
    "distributed+small+processes": 30,
    "embedded": 24,
    "embedded+small": 16,
    "embedded+int8": 16,
    "embedded+async": 16,
    "embedded+secure": 28,
}
"""With the number of faults that each gets."""


def takeover() -> float:
    """The worst case: the worker dies just after its claim, with the whole lease to run."""
    with (
        tempfile.TemporaryDirectory(prefix="fedmill-faults-") as directory,
        Cluster(directory, distributed=True) as cluster,
    ):
        run = cluster.stack.new_run(site.initial_model(), rounds=1000, **SPEC)
        cluster.start_sites(run.name)
        while not (caught := cluster.freeze_at_work()):
            time.sleep(0.004)
        worker, fence = caught
        killed = time.monotonic()
        worker.kill()
        wait_until(lambda: not cluster.rows(f"SELECT 1 FROM jobs WHERE fence = '{fence}'"), 120)
        return time.monotonic() - killed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("variants", nargs="*", default=VARIANTS, help=f"default: {' '.join(VARIANTS)}")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--faults", type=int, help="for each variant")
    parser.add_argument(
        "--takeover", action="store_true", help="only time the takeover of a dead worker's job"
    )
    options = parser.parse_args()
    if options.takeover:
        print(f"With the default settings, a killed worker's job was taken over after {takeover():.1f} s.")
        return 0

    print(
        "| Variant | Faults | Rounds | Acknowledged updates | Findings | Seconds |\n|---|--:|--:|--:|--:|--:|"
    )
    total, failed = Counter[str](), False
    for variant in options.variants:
        directory, started = tempfile.mkdtemp(prefix="fedmill-faults-"), time.monotonic()
        try:
            count = options.faults or VARIANTS.get(variant, 24)
            verdict = trial(directory, variant, count, f"{options.seed} {variant}")
        except (AssertionError, TimeoutError) as error:
            findings = [f"the run did not go on: {error}"]
        else:
            total, findings = total + verdict.faults, verdict.findings
            figures = (verdict.faults.total(), verdict.rounds, verdict.acknowledged, len(findings))
            print(
                f"| {variant} | {' | '.join(map(str, figures))} | {time.monotonic() - started:.0f} |",
                flush=True,
            )
        if findings:
            failed = True
            print(
                *findings[:20],
                f"the logs and data of {variant} are in {directory}",
                sep="\n",
                file=sys.stderr,
            )
        else:
            shutil.rmtree(directory)
    print(f"\n{total.total()} faults:", ", ".join(f"{kind} {count}" for kind, count in sorted(total.items())))
    return failed


if __name__ == "__main__":
    sys.exit(main())

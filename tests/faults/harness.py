"""One run under seeded faults, and the verdict on it.

The seed fixes which faults come, in which order and after which pauses. What they hit is up to the scheduler.
"""

import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from random import Random

from tests.faults import checks, faults, site
from tests.faults.cluster import SITES, Cluster
from tests.support.processes import wait_until

SPEC = {"sites": list(SITES), "optimizer": {"type": "adam", "lr": 0.02}}
FEATURES = {
    "embedded": {},
    "distributed": {},
    "small": {},
    "processes": {},
    # Clipping adds the stages that survey and plan, and a state of its own.
    "sharded": {"filters": [{"type": "clip", "norm": "adaptive"}]},
    "int8": {"compression": "int8"},
    "secure": {"secure": True},
    "async": {"mode": "async", "updates_per_round": 2, "max_staleness": 4, "keep_updates": 100_000},
}
LARGEST_BURST = 4
SWEEP_AFTER_SECONDS = 6


@dataclass(frozen=True)
class Verdict:
    faults: Counter
    rounds: int
    acknowledged: int
    findings: list[str]


def trial(directory, variant, count, seed):
    """Delivers ``count`` faults to a run. ``variant`` joins names from ``FEATURES`` with ``+``."""
    features = variant.split("+")
    spec = SPEC | {key: value for feature in features for key, value in FEATURES[feature].items()}
    if "secure" in features and "filters" in spec:
        spec["filters"] = [{"type": "clip", "norm": 50}]
    settings = {"shard_bytes": (1 << 19) * (1 if "int8" in features else 4)} if "sharded" in features else {}
    settings |= {"lease_seconds": faults.LEASE_SECONDS, "sweep_after_seconds": SWEEP_AFTER_SECONDS}
    if "processes" in features:
        settings["flags"] = ("--processes", 2)
    with Cluster(directory, "distributed" in features, **settings) as cluster:
        stack = cluster.stack
        run = stack.new_run(site.initial_model("small" in features), rounds=100_000, **spec)
        cluster.start_sites(run.name)
        delivered = _disturb(cluster, faults.kinds_for(features), count, Random(seed))

        cluster.until(lambda: all(map(cluster.is_up, cluster.coordinators)), "the coordinators")
        run.change(rounds=len(run.pause().rounds()) + 2).resume()
        cluster.until(lambda: not any(one.alive for one in cluster.sites), "the sites to end with the run")
        cluster.heal()

        receipts, rounds = cluster.receipts(), run.wait(60).completed_rounds
        findings = [
            *cluster.crashes,
            *checks.counted_once(stack, run, receipts),
            *checks.one_model_a_round(run),
        ]
        if "async" in features:
            findings += checks.replayed(stack, run)
        else:
            findings += checks.same_bytes(run, undisturbed(stack, rounds, spec, small="small" in features))
        if "sharded" in features and sum(round.shards > 1 for round in run.rounds()) < rounds / 2:
            findings.append("most rounds were not split into shards")
        with suppress(TimeoutError):
            wait_until(lambda: not any(checks.no_orphans(stack)), 3 * SWEEP_AFTER_SECONDS)
        findings += [*checks.no_orphans(stack), *checks.intact(stack), *checks.no_crashes(stack)]
        return Verdict(delivered, rounds, len({one["task"] for one in receipts}), findings)


def undisturbed(stack, rounds, spec, note=lambda receipt: None, small=False):
    run = stack.new_run(site.initial_model(small), rounds=rounds, **spec)
    states = {name: stack.directory / run.name / name if "secure" in spec else None for name in SITES}
    clients = [stack.site(name, state_dir=states[name]) for name in SITES]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda client: site.work(client, run.name, note), clients))
    return run.wait(60)


def _disturb(cluster, kinds, count, random):
    """Bursts of faults, dealt from shuffled decks of every kind. After each, the run must move on by itself."""
    later = [*kinds, *(kind for kind in kinds if kind in faults.QUICK)]
    delivered, deck, missed = Counter(), random.sample(kinds, len(kinds)), 0
    _await_round(cluster)
    while (left := count - delivered.total()) > 0:
        deck = deck or random.sample(later, len(later))
        size = min(random.randint(2, LARGEST_BURST), left)
        burst, deck = deck[:size], deck[size:]
        for fault in sorted(burst, key=kinds.index):
            time.sleep(random.uniform(0, 0.4))
            if fault(cluster, Random(random.random())):
                delivered[fault.__name__] += 1
            else:
                deck.insert(0, fault)
                assert (missed := missed + 1) < 10 + count, f"{fault.__name__} finds no moment to strike"
        cluster.heal()
        _await_round(cluster)
    return delivered


def _await_round(cluster):
    def progress():
        ((rounds, state, reason),) = cluster.rows("SELECT completed_rounds, state, reason FROM runs")
        assert state == "running", reason
        return rounds

    before = progress()
    cluster.until(lambda: progress() > before, f"round {before + 1} to complete")

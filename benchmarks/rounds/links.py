"""Rounds over TLS, on S3 and over a distant link, beside the first release.

Run ``python -m benchmarks.rounds.links`` from the repository's root. It prints Markdown tables.
"""

import argparse
import os
import statistics
import sys
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.rounds import ours
from benchmarks.rounds.models import random_model
from benchmarks.stacks import running
from benchmarks.tables import heading, row
from tests.support.daemons import Authority, Listener
from tests.support.processes import free_port
from tests.support.seaweedfs import SeaweedFS

ROUND_TRIP, BYTES_A_SECOND = 0.05, 125e6
TRAINING_SECONDS = 6
LINK = Path(__file__).parent / "programs" / "distant_link.py"


@contextmanager
def arranged(directory: Path, released: bool, *, tls=False, s3=None, distant=False):
    """Yields the function that plays a run. The stack is the embedded one."""
    directory.mkdir()
    env, flags = s3.create_bucket() if s3 else {}, ()
    if tls:
        authority = Authority(directory)
        env, flags = {"FEDMILL_CA": authority.path}, ("--tls-cert", authority.issue(directory / "server.pem"))
    with ExitStack() as exits:
        stack = exits.enter_context(
            running(directory, distributed=False, released=released, env=env, flags=flags)
        )
        url = stack.url
        if distant:
            port = free_port()
            argv = [sys.executable, LINK, port, stack.coordinator.port, ROUND_TRIP, BYTES_A_SECOND]
            (link := Listener(argv, log=directory / "link.log")).port = port
            exits.enter_context(link)
            url = f"{url.rpartition(':')[0]}:{port}"
        yield partial(ours.play, stack, url=url)


def compare(directory: Path, way: dict, plays: list[tuple[str, int, dict]]) -> list[list[float]]:
    """For each model, number of rounds and options: the release's median round, and today's."""
    seconds = [([], []) for _ in plays]
    with TemporaryDirectory(dir=directory) as own, ExitStack() as exits:
        both = [exits.enter_context(arranged(Path(own, str(old)), old, **way)) for old in (True, False)]
        for (model, rounds, options), its_seconds in zip(plays, seconds, strict=True):
            for play, times in zip(both, its_seconds, strict=True):
                os.sync()
                times += play(directory / f"{model}.npz", rounds, **options).seconds
    return [[statistics.median(times) for times in pair] for pair in seconds]


def nearby(directory: Path) -> None:
    heading("Eight sites", "10,000 values, the release", "Now", "ResNet-18, the release", "Now")
    (directory / "s3").mkdir()
    with SeaweedFS(directory / "s3") as s3:
        for name, way in {"Plain": {}, "TLS": {"tls": True}, "SeaweedFS": {"s3": s3}}.items():
            small, large = compare(directory, way, [("tiny", 20, {}), ("resnet18", 3, {})])
            row(name, *(f"{seconds:.3g} s" for seconds in (*small, *large)))


def distant(directory: Path) -> None:
    heading("One site over TLS, 50 ms and 1 Gbit/s", "The release", "Now", "On the wire")
    np.savez(directory / "large.npz", weight=np.zeros(100_000_000, np.float32))
    plays = {
        "10,000 values": ("tiny", 10, {"sites": 1}),
        f"The same, besides {TRAINING_SECONDS} s of training": (
            "tiny",
            1,
            {"sites": 1, "training": TRAINING_SECONDS},
        ),
        "ResNet-18": ("resnet18", 3, {"sites": 1}),
        "400 MB": ("large", 1, {"sites": 1}),
    }
    results = compare(directory, {"tls": True, "distant": True}, list(plays.values()))
    for (name, (model, _, options)), pair in zip(plays.items(), results, strict=True):
        wire = 2 * (directory / f"{model}.npz").stat().st_size / BYTES_A_SECOND
        row(name, *(f"{seconds - options.get('training', 0):.3g} s" for seconds in pair), f"{wire:.2g} s")


def main() -> None:
    parts = {"nearby": nearby, "distant": distant}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=parts, help="by default, both")
    chosen = parser.parse_args().part
    with TemporaryDirectory() as directory:
        for model in ("tiny", "resnet18"):
            np.savez(Path(directory, f"{model}.npz"), **random_model(model))
        for name in [chosen] if chosen else parts:
            parts[name](Path(directory))
            print()


if __name__ == "__main__":
    main()

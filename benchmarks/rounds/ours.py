"""fedmill's two stacks, with the default settings."""

import sys
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import pairwise
from pathlib import Path

from benchmarks.rounds.figures import SITES, Figures, peak_megabytes
from benchmarks.stacks import running
from tests.support.processes import Process
from tests.support.stacks import Stack

SITE = Path(__file__).parent / "programs" / "fedmill_site.py"


@contextmanager
def fedmill(directory: Path, *, distributed: bool = False, released: bool = False):
    with running(directory, distributed=distributed, released=released) as stack:
        yield partial(play, stack)


def play(
    stack: Stack,
    model: Path,
    rounds: int,
    url: str | None = None,
    sites: int = SITES,
    training: float = 0,
    **keys: object,
) -> Figures:
    """The first round, in which the sites start, is not timed."""
    names = [f"site-{number}" for number in range(sites)]
    run = stack.new_run(model, rounds=rounds + 1, sites=names, **keys)
    with ExitStack() as exits:
        processes = []
        for name in names:
            env = stack.env | {
                "FEDMILL_URL": url or stack.url,
                "FEDMILL_TOKEN": stack.token(name),
                "FEDMILL_CACHE_DIR": stack.directory / name,
                "XDG_STATE_HOME": stack.directory / "state",
            }
            log = stack.directory / f"{name}.log"
            processes.append(
                exits.enter_context(Process([sys.executable, SITE, run.name, training], env, log=log))
            )
        for site in processes:
            if site.wait(timeout=120 + 30 * rounds):
                raise RuntimeError(site.output())
    records, models = run.rounds(), run.models()
    assert [record.accepted for record in records] == [sites] * (rounds + 1)
    assert len({model.sha256 for model in models}) == len(models), "a site could skip a download"
    ends = [record.ended_at.timestamp() for record in records]
    return Figures([end - start for start, end in pairwise(ends)], peak_megabytes(stack.coordinator.pid))

"""Rounds of 10,000 sites on Postgres and Celery, beside the first release.

    python -m benchmarks.many_sites           a thousand connections take the sites in turn
    python -m benchmarks.many_sites waiting   every site waits on a connection of its own
    python -m benchmarks.many_sites processes one run, on more and more of a coordinator's processes

The sites speak bare HTTP from one event loop, so that the machine's cores go to the server. The command
fails if a target is missed.
"""

import argparse
import asyncio
import base64
import json
import os
import resource
import statistics
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import psutil
import uvloop

from benchmarks.rounds.figures import peak_megabytes
from benchmarks.stacks import running
from benchmarks.tables import heading, row
from fedmill_client.wire.tensors import TensorFile
from tests.support.stacks import ADMIN_TOKEN

VALUES = 10_000
AT_ONCE = 1000
WAITING_SECONDS = 2
OPEN_FILES = 1024

SPEED_UP, SHARE_OF_ADMINS_WAIT = 3, 0.5
"""Against the release."""
MOST_MEGABYTES = 1000
RATE, ADMINS_WAIT = "Sites a second, from task to update", "An admin's p95 while sites upload, ms"
ERRORS, MEMORY = "Errors (503)", "Coordinator's peak, MB"


class Link:
    """One connection that stays open. A 503 is counted in ``statuses``, and sent again after its Retry-After."""

    def __init__(self, streams, statuses):
        self._reader, self._writer = streams
        self._statuses = statuses

    @classmethod
    async def open(cls, port, statuses):
        return cls(await asyncio.open_connection("127.0.0.1", port), statuses)

    async def request(self, method, path, token, body=b""):
        head = f"{method} {path} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {token}\r\n"
        while True:
            self._writer.write(f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body)
            first, *lines = (await self._reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
            status, headers = int(first.split()[1]), dict(line.lower().split(": ", 1) for line in lines)
            content = await self._reader.readexactly(int(headers.get("content-length", 0)))
            self._statuses[status] += 1
            if status != 503:
                assert status < 300, content
                return content
            await asyncio.sleep(int(headers["retry-after"]))

    def close(self):
        self._writer.close()


async def one_round(stack, tokens, at_once=AT_ONCE):
    """Every site takes a task and the model, the first ``at_once`` after waiting. Then each uploads its number."""
    count, statuses = len(tokens), Counter()
    model = {"w": np.zeros(VALUES, np.float32)}
    run = stack.new_run(model, sites="*", updates_per_round=count, start=False)
    base, without_task, with_task = f"/v1/runs/{run.name}", iter(enumerate(tokens)), []
    head = b"".join(TensorFile(model, {"metrics": '{"loss": 0.5}'}).chunks())[: -4 * VALUES]

    async def take_tasks(link):
        for number, token in without_task:
            task = json.loads(await link.request("POST", f"{base}/tasks?wait=300&inline=true", token))
            if "model_file" in task:
                file = base64.b64decode(task["model_file"])
            else:
                file = await link.request("GET", f"{base}/models/{task['model']}/weights", token)
            assert len(file) == task["model_size"]
            with_task.append((number, token, task["id"]))

    async def upload(link):
        while with_task:
            number, token, task = with_task.pop()
            update = head + np.full(VALUES, number, np.float32).tobytes()
            await link.request("PUT", f"/v1/tasks/{task}/update?examples=1", token, update)

    async def admin_latencies(is_done):
        latencies = []
        while not is_done():
            for path in (base, "/v1/runs", "/v1/sites", f"{base}/rounds"):
                began = time.perf_counter()
                await admin.request("GET", path, ADMIN_TOKEN)
                latencies.append(time.perf_counter() - began)
                await asyncio.sleep(0.05)
        return np.percentile(latencies, 95) * 1000

    async def measure(work):
        began, cpu = time.perf_counter(), cpu_seconds(stack)
        watching = asyncio.create_task(admin_latencies(work.done))
        await work
        return time.perf_counter() - began, cpu_seconds(stack) - cpu, await watching

    admin, links, askers = await Link.open(stack.coordinator.port, statuses), [], []
    for _ in range(at_once):
        links.append(await Link.open(stack.coordinator.port, statuses))
        askers.append(asyncio.create_task(take_tasks(links[-1])))
    work = asyncio.gather(*askers)
    await until_idle(stack)
    start_at = time.perf_counter() + WAITING_SECONDS
    while_waiting = await admin_latencies(lambda: time.perf_counter() > start_at)

    statuses.clear()  # One that was told to come back has done so by now.
    await admin.request("POST", f"{base}/start", ADMIN_TOKEN)
    handing_out, handing_out_cpu, while_handing_out = await measure(work)
    accepting, accepting_cpu, while_uploading = await measure(asyncio.gather(*map(upload, links[:AT_ONCE])))
    for link in (admin, *links):
        link.close()

    round = run.wait().round(1)
    assert (round.accepted, round.rejected) == (count, 0)
    np.testing.assert_allclose(run.model().weights()["w"], (count - 1) / 2, rtol=1e-4)
    run.delete()
    return {
        "Handing out tasks and models, s": handing_out,
        "Accepting updates, s": accepting,
        RATE: count / (handing_out + accepting),
        "Coordinator's CPU for a task and model, ms": 1000 * handing_out_cpu / count,
        "Coordinator's CPU for an update, ms": 1000 * accepting_cpu / count,
        "Aggregating, s": round.aggregating_seconds,
        ERRORS: statuses[503],
        "An admin's p95 while sites wait, ms": while_waiting,
        "An admin's p95 while sites take tasks, ms": while_handing_out,
        ADMINS_WAIT: while_uploading,
        MEMORY: sum(peak_megabytes(process.pid) for process in processes_of(stack)),
    }


async def until_idle(stack):
    """Until every site has asked once, and waits."""
    before = None
    while before is None or cpu_seconds(stack) - before > 0.2:
        before = cpu_seconds(stack)
        await asyncio.sleep(1)


def processes_of(stack):
    return [head := psutil.Process(stack.coordinator.pid), *head.children()]


def cpu_seconds(stack):
    return sum(sum(process.cpu_times()[:2]) for process in processes_of(stack))


@contextmanager
def fleet(sites, **options):
    """A stack whose worker has its kernels loaded, and the tokens of its sites."""
    with (
        tempfile.TemporaryDirectory() as directory,
        running(Path(directory), distributed=True, **options) as stack,
    ):
        stack.play(stack.new_run(), {"a": [1, 1], "b": [1, 1]})
        worker = psutil.Process(stack.workers[0].pid)
        for process in (worker, *worker.children(recursive=True)):
            process.rlimit(resource.RLIMIT_NOFILE, (OPEN_FILES, OPEN_FILES))
        yield stack, [site.token for site in stack.admin.sites.create_many(f"site-{n}" for n in range(sites))]


def by_turns(contestants, sites, turns, **options):
    """Prints and returns the medians of each contestant's figures."""
    rounds = {name: [] for name in contestants}
    with ExitStack() as exits:
        fleets = {name: exits.enter_context(fleet(sites, **its)) for name, its in contestants.items()}
        for name in [*contestants] * turns:
            os.sync()
            rounds[name].append(uvloop.run(one_round(*fleets[name], **options)))
            print(f"{name}: {rounds[name][-1][RATE]:.0f} sites a second", file=sys.stderr)
    medians = {
        name: {figure: statistics.median(one[figure] for one in own) for figure in own[0]}
        for name, own in rounds.items()
    }
    heading(f"{sites:,} sites", *medians)
    for figure in next(iter(medians.values())):
        row(figure, *(f"{its[figure]:,.{0 if its[figure] >= 30 else 1}f}" for its in medians.values()))
    return medians


def beside_the_release(sites, turns):
    then, now = by_turns({"The release": {"released": True}, "Now": {}}, sites, turns).values()
    if now[ERRORS]:
        yield "sites met errors"
    if (ratio := now[RATE] / then[RATE]) < SPEED_UP:
        yield f"{ratio:.2f} times the release's sites a second, not {SPEED_UP}"
    if (ratio := now[ADMINS_WAIT] / then[ADMINS_WAIT]) >= SHARE_OF_ADMINS_WAIT:
        yield f"an admin waited {ratio:.2f} times as long as under the release, not under {SHARE_OF_ADMINS_WAIT}"


def waiting(sites, turns):
    (now,) = by_turns({"All waiting": {}}, sites, turns, at_once=sites).values()
    if now[ERRORS] or now[MEMORY] >= MOST_MEGABYTES:
        yield f"all must be served in under {MOST_MEGABYTES} MB"


def processes(sites, turns):
    counts = [count for count in (1, 2, 4, 8, 16, 32) if count <= 2 * os.cpu_count()]
    results = by_turns(
        {f"{count} processes": {"flags": ("--processes", count)} for count in counts}, sites, turns
    )
    if any(figures[ERRORS] for figures in results.values()):
        yield "sites met errors"


def main():
    parts = {"release": beside_the_release, "waiting": waiting, "processes": processes}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("part", choices=parts, nargs="?", default="release")
    parser.add_argument("--sites", type=int, default=10_000)
    parser.add_argument("--turns", type=int, default=1)
    options = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    if misses := list(parts[options.part](options.sites, options.turns)):
        sys.exit("Missed: " + "; ".join(misses))


if __name__ == "__main__":
    main()

"""A thousand sites waiting on one coordinator, and rounds of 1,000 and 10,000 updates, on Postgres and Celery.

    python -m benchmarks.many_sites

The sites speak bare HTTP from one event loop, so that the machine's cores go to the server. The command
fails if a target is missed.
"""

import argparse
import asyncio
import json
import resource
import sys
import tempfile
import time
from collections import Counter

import numpy as np
import psutil
import uvloop

from fedmill_client.wire.tensors import TensorFile
from tests.support.postgres import Postgres
from tests.support.redis import Redis
from tests.support.stacks import ADMIN_TOKEN, Stack

VALUES = 10_000
AT_ONCE = 1000
WAITING_SECONDS = 5
OPEN_FILES = 1024

MIN_UPDATES_A_SECOND = 200
MAX_ADMIN_MILLISECONDS = 200
"""At the 95th percentile, while the sites wait."""
MAX_SLOWDOWN = 1.5
"""Time must grow linearly with the sites: each may cost this much more than in the smallest round."""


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


async def one_round(stack, tokens):
    """Every site takes a task and the model, the first thousand after waiting. Then every site uploads its number."""
    count, statuses = len(tokens), Counter()
    run = stack.new_run({"w": np.zeros(VALUES, np.float32)}, sites="*", updates_per_round=count, start=False)
    base, without_task, with_task = f"/v1/runs/{run.name}", iter(enumerate(tokens)), []

    async def take_tasks(link):
        for number, token in without_task:
            task = json.loads(await link.request("POST", f"{base}/tasks?wait=120", token))
            await link.request("GET", f"{base}/models/{task['model']}/weights", token)
            with_task.append((number, token, task))

    async def upload(link):
        while with_task:
            number, token, task = with_task.pop()
            update = TensorFile({"w": np.full(VALUES, number, np.float32)}, {"metrics": '{"loss": 0.5}'})
            await link.request(
                "PUT", f"/v1/tasks/{task['id']}/update?examples=1", token, b"".join(update.chunks())
            )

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

    admin, *links = [await Link.open(stack.coordinator.port, statuses) for _ in range(AT_ONCE + 1)]
    work = asyncio.gather(*map(take_tasks, links))
    await until_idle(stack)
    start_at = time.perf_counter() + WAITING_SECONDS
    while_waiting = await admin_latencies(lambda: time.perf_counter() > start_at)

    await admin.request("POST", f"{base}/start", ADMIN_TOKEN)
    handing_out, handing_out_cpu, while_handing_out = await measure(work)
    accepting, accepting_cpu, while_uploading = await measure(asyncio.gather(*map(upload, links)))
    for link in (admin, *links):
        link.close()

    round = run.wait().round(1)
    assert (round.accepted, round.rejected) == (count, 0)
    np.testing.assert_allclose(run.model().weights()["w"], (count - 1) / 2, rtol=1e-4)
    return {
        "updates": count,
        "seconds to hand out tasks and models": f"{handing_out:.1f}",
        "seconds to accept": f"{accepting:.1f}",
        "updates accepted a second": f"{count / accepting:.0f}",
        "sites a second, from task to update": f"{count / (handing_out + accepting):.0f}",
        "coordinator CPU ms a task and model": f"{1000 * handing_out_cpu / count:.1f}",
        "coordinator CPU ms an update": f"{1000 * accepting_cpu / count:.1f}",
        "seconds to aggregate": f"{round.aggregating_seconds:.2f}",
        "errors (503)": statuses[503],
        "admin p95 ms, sites waiting": f"{while_waiting:.0f}",
        "admin p95 ms, sites taking tasks": f"{while_handing_out:.0f}",
        "admin p95 ms, sites uploading": f"{while_uploading:.0f}",
        "coordinator MB": psutil.Process(stack.coordinator.pid).memory_info().rss // 10**6,
    }


async def until_idle(stack):
    """Until every site has asked once, and waits."""
    before = None
    while before is None or cpu_seconds(stack) - before > 0.1:
        before = cpu_seconds(stack)
        await asyncio.sleep(0.5)


def cpu_seconds(stack):
    return sum(psutil.Process(stack.coordinator.pid).cpu_times()[:2])


def missed_targets(results):
    smallest = min(results, key=lambda result: result["updates"])
    for result in results:
        count = result["updates"]
        if result["errors (503)"]:
            yield f"{count} sites met errors"
        if float(result["updates accepted a second"]) < MIN_UPDATES_A_SECOND:
            yield f"{count} updates were accepted at under {MIN_UPDATES_A_SECOND} a second"
        if float(result["admin p95 ms, sites waiting"]) > MAX_ADMIN_MILLISECONDS:
            yield f"an admin waited over {MAX_ADMIN_MILLISECONDS} ms in the round of {count}"
        for figure in ("seconds to hand out tasks and models", "seconds to accept"):
            linear = float(smallest[figure]) * (count / smallest["updates"])
            if float(result[figure]) > MAX_SLOWDOWN * linear:
                yield f"the {figure} grew faster than the sites, at {count}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--updates", type=int, nargs="+", default=[1000, 10_000])
    sizes = parser.parse_args().updates
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)

    with (
        tempfile.TemporaryDirectory() as directory,
        Postgres(directory) as postgres,
        Redis(directory) as redis,
        Stack(directory, postgres, redis) as stack,
    ):
        stack.play(stack.new_run(), {"a": [1, 1], "b": [1, 1]})  # The worker is up, with its kernels loaded.
        worker = psutil.Process(stack.workers[0].pid)
        for process in (worker, *worker.children(recursive=True)):
            process.rlimit(resource.RLIMIT_NOFILE, (OPEN_FILES, OPEN_FILES))
        began = time.perf_counter()
        tokens = [
            site.token for site in stack.admin.sites.create_many(f"site-{n}" for n in range(max(sizes)))
        ]
        print(f"enrolled {len(tokens):,} sites in {time.perf_counter() - began:.1f} s")
        results = [uvloop.run(one_round(stack, tokens[:size])) for size in sizes]
    for figure in results[0]:
        print(f"{figure:38}", *(f"{result[figure]:>8}" for result in results))
    if misses := list(missed_targets(results)):
        sys.exit("Missed: " + "; ".join(misses))


if __name__ == "__main__":
    main()

"""Eight honest sites beside one that piles up all it can: ``python -m benchmarks.hostile_site`` (a minute).

The coordinator has 1,024 descriptors. The command fails if an honest site is answered with a 5xx or does not finish,
or if the coordinator grows by 300 MB. It starts that coordinator itself, on loopback, and takes no other's address.
"""

import argparse
import asyncio
import json
import multiprocessing
import resource
import statistics
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from multiprocessing.queues import Queue
from multiprocessing.synchronize import Event
from typing import Any

import numpy as np
import psutil

from benchmarks.tables import heading, row
from tests.support.files import file_of
from tests.support.postgres import Postgres
from tests.support.stacks import Stack

MIB = 1 << 20
MOST_GROWTH_MB = 300
SITES = [f"honest-{number}" for number in range(8)]
MODEL = {"w": np.zeros(MIB, np.float32)}


def loads(
    token: str, run: str, task: str, closed_task: str, only: str
) -> dict[str, tuple[int, Callable[[int], bytes], bool]]:
    """For each kind: its connections, what one sends at its n-th try, and whether it then reads the answer."""

    def request(line: str, body: bytes = b"", length: int | None = None) -> bytes:
        head = f"{line} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {token}\r\n"
        return f"{head}Content-Length: {len(body) if length is None else length}\r\n\r\n".encode() + body

    def always(*arguments: Any) -> Callable[[int], bytes]:
        sent = request(*arguments)
        return lambda _: sent

    def header(objects: int) -> bytes:
        text = b"{" + b",".join(b'"%d":{}' % number for number in range(objects)) + b"}"
        return len(text).to_bytes(8, "little") + text

    def failure(task: str) -> Callable[[int], bytes]:
        return lambda n: request(
            f"PUT /v1/tasks/{task}/failure", json.dumps({"reason": f"{n} " * 300}).encode()
        )

    update, report = f"PUT /v1/tasks/{task}/update?examples=1", f"PUT /v1/tasks/{task}/report"
    in_header = file_of(MODEL, extras='{"a":[' + "[]," * 300_000 + "0]}")[:-1]
    costly = json.dumps({"examples": 1, "extras": {"a": [[]] * 300_000}}, separators=(",", ":")).encode()
    kinds = {
        "Unfinished JSON bodies of 4 MiB": (400, always(report, b" " * (4 * MIB - 9), 4 * MIB), True),
        "Unfinished small uploads": (510, always(update, b"x", 100_000), True),
        "Headers of 16 MiB": (8, always(update, header(1_350_000)), True),
        "Headers of 4 MiB": (8, always(update, header(350_000)), True),
        "Extras of 300,000 lists, in a header": (8, always(update, in_header), True),
        "Extras of 300,000 lists, in a report": (8, always(report, costly), True),
        "Failures of an open task": (8, failure(task), True),
        "Failures of a closed task": (8, failure(closed_task), True),
        "Parts of one byte": (
            8,
            lambda n: request(f"PUT /v1/tasks/{task}/update/parts/{n % 10_000 + 1}", b"x"),
            True,
        ),
        "Lists of those parts": (8, always(f"GET /v1/tasks/{task}/update/parts"), True),
        "Waits for a task": (100, always(f"POST /v1/runs/{run}/tasks?wait=300&kinds=evaluate"), True),
        "Downloads that are never read": (40, always(f"GET /v1/runs/{run}/models/v0/weights"), False),
        "Silent connections": (600, lambda _: b"", True),
    }
    return {kind: load for kind, load in kinds.items() if only.lower() in kind.lower()}


def be_hostile(
    port: int, names: tuple[str, ...], stop: Event, results: "Queue[dict[str, Counter[str]]]"
) -> None:
    """What holds places would shut its own other loads out, so all connections are dropped every few seconds."""
    kinds = loads(*names)
    outcomes: dict[str, Counter[str]] = {kind: Counter() for kind in kinds}

    async def press(kind: str, start: float) -> None:
        _, sent, reads = kinds[kind]
        await asyncio.sleep(start)
        while True:
            writer, outcome = None, "closed"
            try:
                reader, writer = await asyncio.open_connection("127.0.0.1", port)
                writer.write(memoryview(sent(outcomes[kind].total())))
                outcome = "held"
                outcome = (await (reader.readline() if reads else asyncio.Future[bytes]()))[
                    9:12
                ].decode() or "closed"
            except OSError:
                outcome = "closed"
            finally:
                outcomes[kind][outcome] += 1
                if writer:
                    writer.transport.abort()
            await asyncio.sleep(kinds[kind][0] / 100)

    async def waves() -> None:
        random = np.random.default_rng(0)
        while not stop.is_set():
            starts = dict(zip(kinds, random.uniform(0, 4, len(kinds)), strict=True))
            pressing = [
                press(kind, starts[kind]) for kind, (count, *_) in kinds.items() for _ in range(count)
            ]
            with suppress(TimeoutError):
                await asyncio.wait_for(asyncio.gather(*pressing), 10)

    asyncio.run(waves())
    results.put(outcomes)


def honest_rounds(stack: Stack, rounds: int, statuses: Counter[int]) -> list[float]:
    run = stack.new_run(MODEL, sites=SITES, rounds=rounds)
    clients = [stack.site(name) for name in SITES]

    def work(client: Any) -> None:
        client._connection._http.event_hooks["response"].append(
            lambda one: statuses.update([one.status_code])
        )
        for task in client.tasks(run.name):
            assert task.submit({"w": task.weights()["w"] + 1}, examples=1).accepted

    with ThreadPoolExecutor(len(SITES)) as pool:
        list(pool.map(work, clients))
    assert (run.wait(60).model().weights()["w"] == rounds).all()
    return [(round.ended_at - round.opened_at).total_seconds() for round in run.rounds()]


def measure(stack: Stack, rounds: int, only: str) -> bool:
    statuses: Counter[int] = Counter()
    calm = honest_rounds(stack, 10, statuses)
    closed, run = (stack.new_run(MODEL, sites=["hostile"]) for _ in range(2))
    closed_task, task = (stack.task(one, "hostile").id for one in (closed, run))
    closed.cancel()
    coordinator, context = psutil.Process(stack.coordinator.pid), multiprocessing.get_context("spawn")
    stop, results = context.Event(), context.Queue()
    names = (stack.token("hostile"), run.name, task, closed_task, only)
    hostile = context.Process(
        target=be_hostile, args=(stack.coordinator.port, names, stop, results), daemon=True
    )
    before, logged = coordinator.memory_info().rss, len(stack.coordinator.output().splitlines())
    memory, descriptors = [before], [0]

    def watch() -> None:
        while not stop.wait(0.02):
            memory.append(coordinator.memory_info().rss)
            descriptors.append(coordinator.num_fds())

    threading.Thread(target=watch, daemon=True).start()
    hostile.start()
    time.sleep(8)
    pressed = honest_rounds(stack, rounds, statuses)
    stop.set()

    heading("The hostile site's load", "Connections", "Outcomes")
    kinds = loads(*names)
    for kind, outcomes in results.get(timeout=60).items():
        row(
            kind,
            kinds[kind][0],
            ", ".join(f"{outcome}: {count}" for outcome, count in sorted(outcomes.items())),
        )
    growth, errors = (
        (max(memory) - before) / 1e6,
        sum(count for status, count in statuses.items() if status >= 500),
    )
    events = sum(len(list(one.events())) for one in (closed, run))
    print(
        f"\nHonest answers: {statuses.total()}, of which {errors} were 5xx and {statuses[429]} were 429."
        f"\nMedian round: {statistics.median(calm):.2f} s alone, {statistics.median(pressed):.2f} s beside it."
        f"\nCoordinator: {before / 1e6:.0f} MB before, at most {growth:.0f} MB more; {max(descriptors)} descriptors."
        f"\nIn {sum(pressed):.0f} s of rounds: {len(stack.coordinator.output().splitlines()) - logged} log "
        f"lines; the hostile site's two runs have {events} events."
    )
    return errors == 0 and growth < MOST_GROWTH_MB


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=40)
    parser.add_argument(
        "--only",
        default="",
        help="the loads with this in their name, which then have the token's whole share",
    )
    parser.add_argument("--postgres", action="store_true", help="in place of SQLite")
    options = parser.parse_args()
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 8192), hard))
    with ExitStack() as exits:
        directory = exits.enter_context(tempfile.TemporaryDirectory(prefix="fedmill-hostile-"))
        postgres = exits.enter_context(Postgres(directory)) if options.postgres else None
        return not measure(
            exits.enter_context(Stack(directory, postgres, descriptors=1024)), options.rounds, options.only
        )


if __name__ == "__main__":
    sys.exit(main())

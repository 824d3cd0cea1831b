"""A thousand rounds on Postgres and Celery: memory, time and the database's work must stay flat.

python -m benchmarks.long_run
"""

import argparse
import tempfile
import time

import numpy as np
import psutil

from tests.support.postgres import Postgres
from tests.support.redis import Redis
from tests.support.stacks import Stack

SPEC = {
    "evaluate": {},
    "best": {"metric": "score"},
    "keep_models": 3,
    "keep_updates": 2,
    "optimizer": {"type": "adam", "lr": 0.1},
}
ROWS_READ = "select sum(seq_tup_read + coalesce(idx_tup_fetch, 0)) from pg_stat_user_tables"


def megabytes(process):
    head = psutil.Process(process.pid)
    return sum(member.memory_info().rss for member in (head, *head.children(recursive=True))) / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=1000)
    rounds = parser.parse_args().rounds
    stretch = rounds // 5
    with (
        tempfile.TemporaryDirectory() as directory,
        Postgres(directory) as postgres,
        Redis(directory) as redis,
        Stack(directory, postgres, redis) as stack,
    ):
        run = stack.new_run({"w": np.zeros(10_000, np.float32)}, rounds=rounds + 1, **SPEC)
        sites = [stack.site(name).tasks(run.name, ("train", "evaluate")) for name in "ab"]
        print("rounds  ms a round  rows read a round  coordinator MB  worker MB  files")
        began, rows = time.perf_counter(), 0
        for number in range(1, rounds + 1):
            for tasks in sites:
                while (task := next(tasks)).kind == "evaluate":
                    task.report(examples=1, metrics={"score": number})
                task.submit({"w": task.weights()["w"] + 1}, examples=1, metrics={"loss": 1 / number})
            if number % stretch == 0:
                stack.ended(run, number)
                seconds, rows_before, rows = (
                    time.perf_counter() - began,
                    rows,
                    int(stack.sql(ROWS_READ)[0][0]),
                )
                print(
                    f"{number:6}  {1000 * seconds / stretch:10.0f}  {(rows - rows_before) / stretch:17.0f}  "
                    f"{megabytes(stack.coordinator):14.1f}  {megabytes(stack.workers[0]):9.1f}  {len(stack.blobs()):5}"
                )
                began = time.perf_counter()


if __name__ == "__main__":
    main()

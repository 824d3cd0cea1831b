"""Takes two sites through a two-round run with the SDK and NumPy alone: ``numpy_run.py URL ADMIN_TOKEN``."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from fedmill_client import Client


def take_part(url, token, step, examples):
    with Client(url, token) as client:
        for task in client.tasks("steps"):
            task.submit({"w": task.weights("numpy")["w"] + step}, examples=examples)


def main(url, admin_token):
    start = np.arange(100_000, dtype=np.float32)
    with Client(url, admin_token) as admin, ThreadPoolExecutor() as pool:
        oslo, bergen = (admin.sites.create(name).token for name in ["oslo", "bergen"])
        run = admin.runs.create(
            {"name": "steps", "rounds": 2, "sites": ["oslo", "bergen"]}, model={"w": start}
        )
        run.start()
        for site in [pool.submit(take_part, url, oslo, 1, 3), pool.submit(take_part, url, bergen, 5, 1)]:
            site.result()
        run.wait()
        # Each round adds (3·1 + 1·5) / 4.
        np.testing.assert_array_equal(run.model("latest").weights("numpy")["w"], start + 4)


if __name__ == "__main__":
    main(*sys.argv[1:])

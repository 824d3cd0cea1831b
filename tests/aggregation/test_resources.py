"""Open files, memory, requests, and storage that fails."""

import errno
import os
import resource
import threading
import tracemalloc
from pathlib import Path

import numpy as np
import psutil
import pytest

from fedmill.aggregation.engine.aggregation import Aggregation, Update
from fedmill.aggregation.method import Method
from fedmill_client.errors import MalformedFile
from tests.aggregation.rounds import Requests, f32


@pytest.fixture
def usual_file_limit():
    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, before[1]))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, before)


@pytest.mark.usefixtures("usual_file_limit")
@pytest.mark.parametrize(
    ("rule", "sites", "values"), [("mean", 10_000, 1000), ("median", 10_000, 1000), ("mean", 1100, 40_000)]
)
def test_many_updates_need_few_open_files(bench, rule, sites, values):
    files = [
        bench.save({"w": np.full(values, value, np.float32), "n": np.array(value)})
        for value in (0, 1, 2, 3, 9)
    ]
    descriptors = psutil.Process().num_fds()
    got = bench.round(
        files[0], [Update(f"{row}", files[row % 5]) for row in range(sites)], {"aggregator": rule}
    )
    assert psutil.Process().num_fds() == descriptors
    assert {*got["w"].tolist(), got["n"].item()} == {3 if rule == "mean" else 2}


def test_memory_does_not_follow_the_model(bench):
    model, update = (bench.save(np.full(24 << 20, value, np.float32)) for value in (0, 1))
    aggregation = Aggregation(
        Method(optimizer={"type": "adam", "lr": 1}), model, bench.updates([update] * 8), threads=1
    )
    bench.round([0], [[1]] * 8)
    tracemalloc.start()
    try:
        aggregation.step("whole", 0, {}, bench.path(), bench.path())
        assert tracemalloc.get_traced_memory()[1] < model.stat().st_size / 2
    finally:
        tracemalloc.stop()


def test_ranges_are_few_large_and_concurrent(bench):
    tensors = {"big": np.ones(1 << 20, np.float32)}
    for layer in range(100):
        tensors |= {
            f"{layer}.weight": f32([1] * 10),
            f"{layer}.running_var": f32([1] * 10),
            f"{layer}.n": np.array(1),
        }
    together = threading.Barrier(4, timeout=20)

    class Waiting(Requests):
        def read(self, offset, length):
            together.wait()
            return super().read(offset, length)

    sources = [Waiting(bench.save(tensors)) for _ in range(4)]
    updates = [Update(f"{row}", source) for row, source in enumerate(sources)]
    Aggregation(Method(), bench.save(tensors), updates, threads=1).step(
        "whole", 0, {}, bench.path(), bench.path()
    )
    assert len(sources[0].log) <= 8
    assert sum(length for _, length in sources[0].log) < 1.05 * sources[0].size


def test_a_small_update_is_one_request(bench):
    source = Requests(bench.save({"w": f32([1]), "n": np.array(1)}))
    method = Method(filters={"type": "clip", "norm": 1}, measurements="cosine")
    Aggregation(method, source, [Update("a", source)]).step("whole", 0, {}, bench.path(), bench.path())
    assert source.log == [(0, source.size)] * 2  # once as the model


@pytest.mark.parametrize("method", [{}, {"aggregator": "geometric_median"}])
def test_a_failed_request_passes_through_and_leaves_no_thread(bench, method):
    class Failing(Requests):
        def read(self, offset, length):
            if offset > 2 << 20:
                raise failure
            return super().read(offset, length)

    failure, threads = ConnectionError("reset"), threading.active_count()
    path = bench.save(np.ones(1 << 20))
    updates = [Update(site, Failing(path)) for site in "abc"]
    with pytest.raises(ConnectionError) as raised:
        Aggregation(Method(**method), path, updates, threads=2).step(
            "whole", 0, {}, bench.path(), bench.path()
        )
    assert raised.value is failure
    assert threading.active_count() == threads


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize(("stage", "shards"), [("whole", 1), ("combine", 2)])
def test_a_full_disk_is_an_os_error(bench, stage, shards):
    aggregation = Aggregation(Method(), bench.save([0]), bench.updates([[1]]), shards=shards)
    with pytest.raises(OSError, match=os.strerror(errno.ENOSPC)):
        aggregation.step(stage, 0, {}, Path("/dev/full"), bench.path())


def test_a_cut_off_shard_is_refused(bench):
    aggregation = Aggregation(Method(), bench.save([0, 0]), bench.updates([[1, 1]]), shards=2)
    shards = [bench.path(), bench.path()]
    for index, path in enumerate(shards):
        assert aggregation.step("combine", index, {}, path, bench.path()) is None
    shards[1].write_bytes(shards[1].read_bytes()[:-4])
    with pytest.raises(MalformedFile, match="earlier job's output"):
        aggregation.step("assemble", 0, {"combine": shards}, bench.path(), bench.path())

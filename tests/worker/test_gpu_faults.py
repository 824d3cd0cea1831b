"""Rounds on GPUs that run out of memory, fail for good, or work beside CPUs. The errors are injected."""

import numpy as np
import pytest

from tests.support.stacks import Stack
from tests.worker.faulty_gpu import FaultyGpu

pytestmark = pytest.mark.long
WIDTH = 1 << 18
UPDATES = {
    site: {"w": np.random.default_rng(seed).normal(size=WIDTH).astype(np.float32)}
    for seed, site in enumerate("ab")
}
MEAN = (UPDATES["a"]["w"] + UPDATES["b"]["w"].astype(np.float64)) / 2


@pytest.fixture(scope="module")
def shared(tmp_path_factory, postgres, redis):
    gpu = FaultyGpu(directory := tmp_path_factory.mktemp("gpu"))
    with Stack(directory, postgres, redis, workers=0, shard_bytes=3 << 19) as stack:
        stack.add_worker(env=gpu.environment())
        yield stack, gpu


def answered(stack, updates=UPDATES, **spec):
    run = stack.new_run({"w": np.zeros_like(updates["a"]["w"])}, keep_updates=1, sites=list(updates), **spec)
    for site, update in updates.items():
        stack.task(run, site).submit(update, examples=1)
    return run


def assert_right(run, device):
    assert (run.wait(90).state, run.round(1).device, len(run.rounds())) == ("finished", device, 1)
    np.testing.assert_allclose(run.model().weights()["w"], MEAN, rtol=1e-6)
    assert run.verify(1, 60).state == "confirmed"


def retries(run):
    return [
        (event.detail["device"], event.detail["narrowing"])
        for event in run.events()
        if event.kind == "round.retried"
    ]


def test_out_of_memory_gives_smaller_tiles_which_verifying_uses_too(shared):
    stack, gpu = shared
    gpu.behave(widest=WIDTH // 10)
    assert_right(run := answered(stack), "cuda:0")
    assert retries(run) == [("auto", 1), ("auto", 2)]
    assert {width for _, width in gpu.tiles()} == {WIDTH // 64}


def test_with_no_memory_at_all_the_cpu_takes_over(shared):
    stack, gpu = shared
    gpu.behave(widest=0)
    assert_right(run := answered(stack), "cpu")
    assert retries(run)[-1] == ("cpu", 0)


def test_a_run_that_demands_cuda_waits_for_memory_and_keeps_its_updates(shared):
    stack, gpu = shared
    gpu.behave(widest=0)
    run, (worker,) = answered(stack, device="cuda"), stack.workers
    before = worker.output().count("a job's device failed it")
    while worker.output().count("a job's device failed it") < before + 8:
        stack.pass_time(run, 2)
        stack.sql("UPDATE jobs SET announced_at = NULL")
    assert "cuda:0 ran out of memory" in run.refresh().waiting_for
    gpu.behave()
    assert_right(run, "cuda:0")


def test_a_sticky_error_restarts_the_jobs_process(shared):
    stack, gpu = shared
    gpu.behave()
    answered(stack).wait(60)
    ((first, _),) = gpu.tiles()
    gpu.behave(fail_times=1)
    assert_right(answered(stack), "cuda:0")
    assert first not in {process for process, _ in gpu.tiles()}
    assert stack.workers[0].output().count("worker.restarting") == 1


def test_the_shards_of_a_round_run_on_one_kind_of_device_even_if_that_kind_goes(shared):
    stack, gpu = shared
    gpu.behave()
    for name in ("gone:1", "gone:2"):
        columns = "host, device, hardware, jobs_done, job_seconds, bytes_written, started_at, last_seen_at"
        stack.sql(
            f"INSERT INTO workers (name, {columns}) SELECT :name, {columns} FROM workers LIMIT 1",
            name=name,
        )
    cpu = stack.add_worker("--device", "cpu")
    cpu.wait_until(lambda: len(stack.admin.workers()) == 4)
    twice = {site: {"w": np.tile(update["w"], 3)} for site, update in UPDATES.items()}
    on_gpu = answered(stack, twice).wait(90)
    assert (on_gpu.round(1).shards, on_gpu.round(1).device, on_gpu.verify(1, 60).state) == (
        3,
        "cuda:0",
        "confirmed",
    )

    assert stack.workers[0].stop() == 0
    stack.sql("UPDATE workers SET last_seen_at = now() at time zone 'utc'")
    stranded = answered(stack, twice)
    assert stack.sql("SELECT device FROM jobs") == [("cuda",)] * 2
    stack.sql("DELETE FROM workers WHERE name LIKE :gone", gone="gone:%")
    assert (stranded.wait(90).round(1).device, retries(stranded)) == ("cpu", [("cpu", 0)])
    np.testing.assert_allclose(stranded.model().weights()["w"], np.tile(MEAN, 3), rtol=1e-6)


def test_serve_restarts_itself_after_a_sticky_error_and_in_the_end_uses_the_cpu(tmp_path):
    gpu = FaultyGpu(tmp_path)
    gpu.behave(fail_times=2)
    with Stack(tmp_path, env=gpu.environment()) as stack:
        assert_right(answered(stack), "cpu")
        assert stack.coordinator.output().count("coordinator.restarting") == 2
        assert_right(answered(stack), "cuda:0")

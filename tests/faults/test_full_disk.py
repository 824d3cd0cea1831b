"""A real disk that is really full: a small tmpfs, in a mount namespace of the test's own."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from fedmill_client.errors import StorageFull
from tests.support import stacks
from tests.support.processes import Process, wait_until
from tests.support.stacks import Stack

MODEL_BYTES = 4_000_000


@pytest.fixture
def disk(tmp_path, monkeypatch):
    """The data directory of a stack in ``tmp_path``, as the test sees it."""
    if not (shutil.which("unshare") and shutil.which("nsenter")):
        pytest.skip("needs Linux's unshare and nsenter")
    (data := tmp_path / "data").mkdir()
    mount = 'mount -t tmpfs -o size=48m none "$0" && echo mounted && exec sleep 600'
    with Process(["unshare", "-rm", "sh", "-c", mount, data], log=tmp_path / "disk.log") as holder:
        wait_until(lambda: "mounted\n" in holder.output() or not holder.alive)
        if not holder.alive:
            pytest.skip(f"this user cannot have a mount namespace: {holder.output()}")
        enter = ["nsenter", "--target", holder.pid, "--user", "--mount", "--preserve-credentials"]
        monkeypatch.setattr(stacks, "FEDMILL", [*enter, *stacks.FEDMILL])
        yield Path(f"/proc/{holder.pid}/root{data}")


def leave_free(disk, free):
    with (disk / "filler").open("ab") as filler:
        size = filler.tell() + shutil.disk_usage(disk).free - free
        filler.truncate(size)
        os.posix_fallocate(filler.fileno(), 0, size)


@pytest.mark.long
def test_a_full_disk_is_a_clear_error_and_loses_nothing(tmp_path, disk, services):
    def weights(value):
        return {"w": np.full(MODEL_BYTES // 4, value, np.float32)}

    with Stack(tmp_path, *services) as stack, ThreadPoolExecutor() as pool:
        run = stack.new_run(weights(0))
        stack.task(run, "a").submit(weights(2), examples=1)
        hasty, patient = stack.site("b", patience=0).next_task(run.name), stack.task(run, "b")

        for free in (MODEL_BYTES // 2, 0):
            leave_free(disk, free)
            with pytest.raises(StorageFull, match="disk is full; nothing was lost") as refusal:
                hasty.submit(weights(4), examples=1)
            assert refusal.value.retry_after > 0
            assert not list((disk / "blobs" / "scratch").iterdir())
        if not services:
            with pytest.raises(StorageFull, match="the database's disk is full"):
                stack.client(stacks.ADMIN_TOKEN, patience=0).sites.create("c")
        assert (run.round(1).accepted, run.round(1).rejected) == (1, 0)

        # Room for the update, which the SDK sends by itself, but not for the model that is made of it.
        upload = pool.submit(patient.submit, weights(4), examples=1)
        leave_free(disk, MODEL_BYTES * 3 // 2)
        assert upload.result().accepted
        wait_until(lambda: "disk is full" in run.refresh().waiting_for, 60)
        if services:
            wait_until(lambda: stack.workers[0].output().count("a job must wait") >= 2)
            assert stack.sql("SELECT attempts FROM jobs")[0].attempts <= 1

        (disk / "filler").unlink()
        assert np.array_equal(run.wait(60).model().weights()["w"], weights(3)["w"])

"""The backup commands of docs/durability.md, run as they are written, on a run that goes on meanwhile."""

import os
import re
import subprocess

import numpy as np
import pytest

from fedmill.federation import sweeping
from fedmill.settings import Settings
from tests.faults import checks
from tests.support.programs import ROOT, require
from tests.support.stacks import Stack

BLOCKS = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/durability.md").read_text(), re.DOTALL)
HOLD, COPY_SQLITE, COPY_POSTGRES, COPY_BLOBS, RESTORE_BLOBS, RESTORE_SQLITE, RESTORE_POSTGRES = BLOCKS


@pytest.mark.long
def test_a_backup_of_a_live_run_goes_on_to_the_same_bytes(tmp_path, services):
    tools = require("pg_dump" if services else "sqlite3").parent

    def shell(stack, commands):
        env = {
            "PATH": os.pathsep.join([str(tools), *os.get_exec_path()]),
            "FEDMILL_DATA_DIR": stack.data_dir,
            "FEDMILL_DATABASE_URL": stack.database_url,
            "BLOBS": stack.data_dir / "blobs",
            "BACKUP": tmp_path / "the backup",
        }
        subprocess.run(["sh", "-ec", commands], env=env, check=True)

    def submit(client, run, *values):
        task = client.next_task(run.name, wait=60)
        assert task.submit({"w": task.weights()["w"] + np.array(values, np.float32)}, examples=1).accepted

    # No broker: it holds nothing, and the built-in worker starts sooner.
    with Stack(tmp_path / "old", *services[:1]) as old:
        run = old.new_run(rounds=2, keep_models=1, optimizer={"type": "adam", "lr": 0.1})
        old.play(run, {"a": [1, 2], "b": [3, -5]})
        submit(old.site("a"), run, 1, 1)

        shell(old, HOLD)
        shell(old, COPY_POSTGRES if services else COPY_SQLITE)
        # The round completes before the blobs are copied. But for the hold, a's update and v1 would be gone.
        submit(old.site("b"), run, -4, 2)
        expected = run.wait(60).model().sha256
        assert run.model("v1").pruned
        store = Settings(
            data_dir=old.data_dir, database_url=old.database_url, sweep_after_seconds=1e-3
        ).open_store()
        sweeping.sweep(store)
        shell(old, COPY_BLOBS)

        assert list(checks.no_orphans(old))
        sweeping.sweep(store)
        store.close()
        assert not list(checks.no_orphans(old))

    new = Stack(tmp_path / "new", *services[:1])
    shell(new, RESTORE_BLOBS)
    shell(new, RESTORE_POSTGRES if services else RESTORE_SQLITE)
    with new:
        run = new.admin.runs.get(run.name)
        assert (run.state, run.latest, run.round(2).accepted) == ("running", "v1", 1)
        submit(new.client(old.token("b")), run, -4, 2)
        assert run.wait(60).model().sha256 == expected

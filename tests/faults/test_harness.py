"""Short runs of the fault harness, and proof that its checks can fail."""

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from tests.faults import checks, faults, harness
from tests.support.programs import require
from tests.support.stacks import Stack


@pytest.mark.long
@pytest.mark.parametrize("variant", ["embedded+async", "distributed+sharded+int8", "embedded+secure"])
def test_nothing_is_lost_under_one_fault_of_each_kind(tmp_path, variant):
    kinds = faults.kinds_for(variant.split("+"))
    if "distributed" in variant:
        require("postgres"), require("redis-server")
    verdict = harness.trial(tmp_path, variant, len(kinds), seed=1)
    assert verdict.findings == []
    assert verdict.faults.keys() == {kind.__name__ for kind in kinds}
    assert verdict.acknowledged >= verdict.rounds >= 5


@pytest.mark.long
def test_each_check_finds_the_damage_that_it_looks_for(tmp_path):
    with Stack(tmp_path) as stack:
        spec, receipts = harness.SPEC | {"keep_updates": 10}, []
        run = harness.undisturbed(stack, 2, spec, receipts.append)
        twin = harness.undisturbed(stack, 2, spec)

        def findings():
            return "\n".join(
                [
                    *checks.counted_once(stack, run, receipts),
                    *checks.one_model_a_round(run),
                    *checks.same_bytes(run, twin),
                    *checks.replayed(stack, run),
                    *checks.no_orphans(stack),
                    *checks.intact(stack),
                ]
            )

        assert findings() == ""
        of_run = "run_id = (SELECT MIN(id) FROM runs)"
        ((key,),) = stack.sql(f"SELECT blob FROM updates WHERE {of_run} AND round = 1 AND site = 'oslo'")
        blob = stack.data_dir / "blobs" / key
        update = load_file(blob)
        save_file(update | {"bias": update["bias"] + np.float32(0.01)}, blob)
        for finding in ("oslo did not make from v0", "bias of v1 is", "does not have its digest"):
            assert finding in findings()

        stack.sql(f"DELETE FROM updates WHERE {of_run} AND round = 1 AND site = 'oslo'")
        for finding in (
            "[1, 'oslo', 'v0'] is counted 0 times",
            "hidden of v1 is",
            f"no row names {blob.name}",
        ):
            assert finding in findings()

        receipts.append(receipts[0] | {"round": 2})
        stack.sql(
            f"UPDATE models SET sha256 = :other, round = NULL WHERE {of_run} AND name = 'v2'", other="0" * 64
        )
        for finding in ("acknowledged in 2 rounds", "round 2 has", "v2 differs"):
            assert finding in findings()

        ((key,),) = stack.sql(f"SELECT state_blob FROM models WHERE {of_run} AND name = 'v2'")
        (stack.data_dir / "blobs" / key).unlink()
        assert "is missing" in findings()

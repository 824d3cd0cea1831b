"""What compression has yet to send outlasts a run's end, for the case that the run is extended."""

import numpy as np
import pytest

from fedmill_client.transport.downloads import FINISHED_KEPT
from tests.support.files import w


def serve(client, run):
    for task in client.tasks(run.name):
        task.submit(w(127, 0.3), examples=1, delta=True)


def new_run(stack, rounds):
    return stack.new_run(w(0, 0), rounds=rounds, sites=["a"], compression="int8")


def test_an_extended_run_gives_the_bytes_of_one_that_was_planned_so(embedded, tmp_path):
    planned, extended = new_run(embedded, 2), new_run(embedded, 1)
    for run in (planned, extended):
        serve(embedded.site("a", cache_dir=tmp_path), run)
    assert not list(tmp_path.rglob("*.model"))
    serve(embedded.site("a", cache_dir=tmp_path), extended.extend(2))
    assert extended.model().sha256 == planned.model().sha256
    # Without the residual, 0.3 would have been rounded away twice.
    np.testing.assert_array_equal(extended.model().weights()["w"], [254, 1])


def test_only_the_latest_finished_runs_keep_theirs_and_a_run_that_goes_on_is_none_of_them(embedded, tmp_path):
    site = embedded.site("a", cache_dir=tmp_path)
    serve(site, oldest := new_run(embedded, 1))
    task = site.next_task(oldest.extend(2).name, wait=60)
    task.weights()
    for _ in range(FINISHED_KEPT + 2):
        serve(site, new_run(embedded, 1))
    assert len(list(tmp_path.rglob("*.residual"))) == FINISHED_KEPT + 1
    task.submit(w(127, 0.3), examples=1, delta=True)
    assert oldest.wait().model().weights()["w"][1] == 1


@pytest.mark.parametrize("is_deleted", [False, True])
def test_a_run_that_cannot_go_on_leaves_nothing(embedded, tmp_path, is_deleted):
    run = new_run(embedded, 5)
    for task in embedded.site("a", cache_dir=tmp_path).tasks(run.name):
        task.submit(w(127, 0.3), examples=1, delta=True)
        assert list(tmp_path.rglob("*.residual"))
        run.cancel()
        if is_deleted:
            run.delete()
    assert not list(tmp_path.rglob("*.residual"))

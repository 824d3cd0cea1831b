import pytest

from tests.support.stacks import Stack


@pytest.mark.long
def test_celery_workers_can_share_a_sqlite_file_with_the_coordinator(tmp_path, redis):
    with Stack(tmp_path, redis=redis) as stack:
        run = stack.new_run(rounds=3)
        for number in (1, 2, 3):
            stack.play(run, {"a": [number, 0], "b": [3 * number, 2]})
        assert run.wait(30).model().weights()["w"].tolist() == [6, 1]
        assert [worker.name.rpartition(":")[2] for worker in stack.admin.workers()] == [
            str(stack.workers[0].pid)
        ]

import pytest

from fedmill.federation import queue, workers
from fedmill.storage.store import Store
from fedmill.storage.tables import Round, Run


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_a_worker_goes_round_the_projects_that_have_jobs(database, request, tmp_path):
    url = (
        request.getfixturevalue("postgres").create_database()
        if database == "postgres"
        else f"sqlite:///{tmp_path}/db"
    )
    store = Store(url, (tmp_path / "blobs").as_uri(), tmp_path, 1)
    request.addfinalizer(store.close)
    store.migrate()
    names = {}
    with store.write() as tx:
        workers.heartbeat(tx, "worker", "host", "cpu", "")
        for project, jobs in (("busy", 5), ("another", 1), ("third", 2)):
            tx.add(
                run := Run(
                    name=project, project=project, state="running", spec={}, revision="", round_limit=1
                )
            )
            tx.flush()
            tx.add(
                Round(
                    run_id=run.id, number=1, state="", rounds=1, updates_per_round=1, min_updates=1, config={}
                )
            )
            tx.flush()
            queue.enqueue(tx, run.id, 1, "shard", range(jobs), "auto")
            names[run.id] = project
    order = []
    for _ in range(8):
        with store.write() as tx:
            claim = queue.claim(tx, "worker", "cpu", 600)
        order.append(f"{names[claim.run_id]} {claim.item}")
    assert order == ["another 0", "busy 0", "third 0", "busy 1", "third 1", "busy 2", "busy 3", "busy 4"]

"""The migration works out, from what the first release kept, what today's code writes down as it happens."""

import runpy

import numpy as np
import pytest
import sqlalchemy as sa
from alembic.operations import Operations
from alembic.runtime.migration import MigrationContext

from fedmill.storage.database import parse_url
from fedmill.storage.tables import Run
from tests.support.programs import ROOT
from tests.support.stacks import Stack

PRIVACY = {"noise_multiplier": 2, "clip_norm": 1}


@pytest.mark.long
def test_failed_rounds_ancestries_and_deleted_runs_are_recovered(services, tmp_path):
    with Stack(tmp_path, *services) as stack:

        def trained(name, model=None, **spec):
            run = stack.new_run(model, name=name, sites=["a"], **spec)
            stack.play(run, {"a": run.model().weights()})
            return run

        trained("failed", {"w": np.zeros(64, np.float16)}, privacy=PRIVACY | {"clip_norm": 1e7})
        first, plain, gone = trained("first", privacy=PRIVACY), trained("plain"), trained("gone")
        trained("third", trained("second", first.model(), privacy=PRIVACY).model(), privacy=PRIVACY)
        trained("of-plain", plain.model(), privacy=PRIVACY)
        trained("of-untrained", plain.model("v0"), privacy=PRIVACY)
        trained("orphan", gone.model(), privacy=PRIVACY)
        gone.delete()
        trained("gone", privacy=PRIVACY)

    migration = runpy.run_path(ROOT / "migrations/versions/0007_privacy_ledger.py")
    engine = sa.create_engine(parse_url(stack.database_url), poolclass=sa.NullPool)
    with engine.begin() as database, Operations.context(MigrationContext.configure(database)):

        def traces():
            return {
                name: rest
                for name, *rest in database.execute(sa.select(Run.name, Run.failed_releases, Run.ancestry))
            }

        written = traces()
        database.execute(sa.update(Run).values(failed_releases=0, ancestry=None))
        migration["_trace_runs"]()
        recovered, deleted = traces(), migration["_deleted_runs"]()
    assert (written["failed"][0], written["third"][1]["precision"]) == (1, 0.5)
    written["orphan"][1]["gap"] = "an ancestor was deleted with its record"
    assert recovered == written
    assert [(entry["site"], entry["run"]) for entry in deleted] == [("a", "gone")]

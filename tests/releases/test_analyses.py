"""A release's command line, against a coordinator that has runs of a kind that it does not know."""

import sys

import pytest

from tests.releases.catalog import RELEASES
from tests.support.cohorts import Cohort
from tests.support.processes import Process
from tests.support.stacks import ADMIN_TOKEN


@pytest.mark.long
@pytest.mark.parametrize("release", RELEASES, ids=str)
def test_a_released_client_lists_and_watches_analyses(embedded, tmp_path, release):
    source, cohort = release.export(tmp_path / "source"), Cohort(embedded, tmp_path)
    env = {"FEDMILL_URL": embedded.url, "FEDMILL_TOKEN": ADMIN_TOKEN} | source.environment(
        tmp_path / "imports"
    )

    def command(log, *arguments, **more):
        argv = [sys.executable, "-m", "fedmill", *arguments]
        return Process(argv, env | more, log=tmp_path / log, cwd=tmp_path)

    created, run = embedded.admin.runs.create(cohort.spec()), cohort.start()
    cohort.step(run)
    cohort.task(run, "a").analyse()
    cohort.task(run, "b")
    declined = cohort.start()
    cohort.task(declined, "a").decline("not agreed")
    assert [(task.kind, task.state) for task in declined.tasks(1)] == [("analyse", "declined")]
    terminal = {"FORCE_COLOR": "1", "TERM": "xterm", "COLUMNS": "120", "LINES": "40"}
    with command("piped", "watch", run.name) as piped, command("live", "watch", run.name, **terminal) as live:
        for watch in (piped, live):
            watch.wait_until(lambda watch=watch: "Round 2 has 1 of 3" in watch.output(), timeout=90)
        for number, arguments in enumerate([("runs", "list"), ("runs", "show", created.name)]):
            with command(f"once-{number}", *arguments) as once:
                assert once.wait(90) == 0, once.output()
                assert created.name in once.output()
        with command("declined", "watch", declined.name, **terminal) as watch:
            watch.wait_until(lambda: "not agreed" in watch.output(), timeout=90)
        declined.cancel()
        cohort.finish(run)
        assert (piped.wait(90), live.wait(90)) == (0, 0), piped.output() + live.output()
        assert f"Run {run.name} is finished." in piped.output()
        assert "━" in live.output()
    source.check(tmp_path / "imports")

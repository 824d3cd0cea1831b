"""Today's code on the data that each release stored, and against the list of what that release offered."""

import itertools
import json
import re

import ml_dtypes  # noqa: F401 (teaches NumPy the name bfloat16, which safetensors asks for)
import numpy as np
import pytest
import safetensors.numpy

from tests.releases.catalog import RELEASES, TODAY
from tests.releases.stored import outcomes, records
from tests.releases.stored.upgrade import upgraded
from tests.releases.surface import outline
from tests.releases.surface.listing import surface_of
from tests.support.programs import require


@pytest.fixture(scope="class", params=RELEASES, ids=str)
def release(request):
    return request.param


@pytest.fixture(scope="class")
def opened(release, request, tmp_path_factory):
    require("redis-server")
    database = request.cls.database
    postgres = request.getfixturevalue("postgres") if database == "postgres" else None
    directory = tmp_path_factory.mktemp(f"upgrade-{database}")
    with upgraded(release.folder / database, TODAY, directory, postgres) as opened:
        yield opened


@pytest.fixture(scope="class")
def ended(opened):
    """Each stored run, carried on to its end."""
    names = records.read(opened.folder / "reached.json")
    return outcomes.carry_on(opened.installation, opened.users, names)


class StoredData:
    def test_every_record_is_shown_as_the_release_showed_it(self, opened):
        then = records.read(opened.folder / "shown.json")
        assert_none(records.shown_differences(then, opened.shown))

    def test_every_run_and_its_events_are_in_the_default_project(self, opened):
        assert set(re.findall(r'"project": ("\w+")', json.dumps(opened.shown))) == {'"default"'}

    def test_the_sweep_takes_no_blob_that_is_in_use(self, opened):
        assert opened.swept == []

    def test_each_run_takes_the_course_that_it_took_under_the_release(self, opened, ended):
        then = records.read(opened.folder / "reached.json")
        assert_none(outcomes.record_differences(then, {run.name: outcomes.record_of(run) for run in ended}))

    def test_each_run_reaches_the_model_that_the_release_reached(self, opened, ended):
        then = safetensors.numpy.load_file(opened.folder / "reached.safetensors")
        now = {}
        for run in ended:
            now |= {} if run.spec["privacy"] else outcomes.weights_of(run)
        assert sorted(now) == sorted(then)
        assert_none(f"{name} differs" for name in then if not outcomes.is_same_tensor(then[name], now[name]))

    def test_the_ledger_covers_the_runs_that_the_release_stored(self, opened, ended):
        private = next(run for run in ended if run.name == "private")
        runs = {run["run"]: run for run in opened.installation.admin.sites.privacy("a").runs}
        assert (runs["private"]["unit"], runs["private"]["epsilon"]) == ("site", private.epsilon)
        assert (runs["finished"]["private"], runs["finished"]["epsilon"]) == (False, None)
        assert opened.installation.admin.runs.get("cancelled").privacy().ancestors == ["finished"]

    def test_a_private_run_goes_on_with_fresh_noise_of_its_own_size(self, ended):
        """The noise is secret, but it dwarfs the updates. Each bound lies over six standard errors out."""
        run = next(run for run in ended if run.name == "private")
        privacy, count = run.spec["privacy"], run.round(1).settings["updates_per_round"]
        deviation = privacy["noise_multiplier"] * privacy["clip_norm"] / count
        steps = np.diff([model.weights()["w"] for model in run.models()], axis=0) / deviation
        assert steps.std(axis=1) == pytest.approx([1, 1, 1], abs=0.1)
        assert steps.mean(axis=1) == pytest.approx([0, 0, 0], abs=0.15)
        for one, other in itertools.combinations(steps, 2):
            assert abs(np.corrcoef(one, other)[0, 1]) < 0.15


@pytest.mark.long
class TestOnSqlite(StoredData):
    database = "sqlite"

    def test_all_that_the_release_offered_is_still_offered(self, release, opened):
        """It is here to share a coordinator whose runs give each of Prometheus's figures a value."""
        assert_none(outline.breaks((release.folder / "surface.txt").read_text("utf-8"), surface_of(opened)))


@pytest.mark.long
class TestOnPostgres(StoredData):
    database = "postgres"


def assert_none(findings):
    findings = list(findings)
    assert not findings, "\n".join([f"{len(findings)} in all:", *findings[:50]])

"""Sites and servers are upgraded months apart, so each release's programs run with either side the newer."""

import pytest

from tests.releases.catalog import RELEASES, TODAY
from tests.releases.installation import ADMIN_TOKEN, Installation

pytestmark = [pytest.mark.long, pytest.mark.parametrize("release", RELEASES, ids=str, scope="module")]
MAX_MODEL_BYTES = 8 << 20
"""The programs count on this limit, to be refused by it."""


@pytest.fixture(scope="module")
def released(release, tmp_path_factory):
    return release.export(tmp_path_factory.mktemp("source"))


def test_the_released_sdk_works_with_todays_coordinator(release, released, tmp_path):
    run_programs(release, tmp_path, sdk=released, coordinator=TODAY)


def test_todays_sdk_works_with_the_released_coordinator(release, released, tmp_path):
    run_programs(release, tmp_path, sdk=TODAY, coordinator=released)


def run_programs(release, directory, *, sdk, coordinator):
    """A release offers what those before it did, so their programs run too. It fails if one of them does."""
    folders = [one.folder / "programs" for one in RELEASES if one.number <= release.number]
    programs = [file for folder in folders for file in sorted(folder.glob("*.py"))]
    assert (release.folder / "programs").is_dir(), f"release {release} has no programs"
    # A configuration of its own, so that nothing of today's test support is loaded beside a released SDK.
    configuration = directory / "pytest.ini"
    configuration.write_text(
        "[pytest]\naddopts = --noconftest --import-mode=importlib --tb=short -p no:cacheprovider\n"
        "  -p pytest_timeout -p program_fixtures\ntimeout = 90\n"
    )
    with Installation(coordinator, directory, max_model_bytes=MAX_MODEL_BYTES) as installation:
        installation.serve()
        env = {
            "FEDMILL_URL": installation.url,
            "FEDMILL_TOKEN": ADMIN_TOKEN,
            "FEDMILL_CACHE_DIR": directory / "cache",
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": 1,
        }
        options = ["-c", configuration, "--basetemp", directory / "programs"]
        installation.run(sdk, "-m", "pytest", *options, *programs, env=env)

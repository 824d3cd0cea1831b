"""Has a release write its stored data and the list of what it offers: ``python -m tests.releases.record 0.1.0``.

The release's folder must hold the file ``commit``. What is recorded already is left alone.
"""

import argparse
import tempfile
from pathlib import Path

import safetensors.numpy

from tests.releases.catalog import DATABASES, RELEASES
from tests.releases.installation import Installation
from tests.releases.stored import archive, outcomes, records, scenes
from tests.releases.stored.upgrade import upgraded
from tests.releases.surface.listing import surface_of
from tests.support.postgres import Postgres


def store(folder, source, directory, postgres):
    with Installation(
        source, directory, postgres, broker=True, shard_bytes=scenes.SHARD_BYTES
    ) as installation:
        installation.migrate()
        installation.serve()
        stage = scenes.play_all(installation)
        installation.coordinator.stop()
        archive.pack(installation, folder)
    records.write(folder / "users.json", {"tokens": stage.tokens, "uploads": stage.uploads})


def observe(folder, *where):
    """Notes what the release shows of its own data, and where it carries each run."""
    with upgraded(folder, *where) as opened:
        records.write(folder / "shown.json", opened.shown)
        reached, weights = {}, {}
        names = [run.name for run in opened.installation.admin.runs.list()]
        for run in outcomes.carry_on(opened.installation, opened.users, names):
            reached[run.name] = outcomes.record_of(run)
            weights |= {} if run.spec["privacy"] else outcomes.weights_of(run)
    records.write(folder / "reached.json", reached)
    (folder / "reached.safetensors").write_bytes(safetensors.numpy.save(weights))


def main():
    releases = {release.version: release for release in RELEASES}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("version", choices=releases)
    release = releases[parser.parse_args().version]
    with tempfile.TemporaryDirectory() as name, Postgres(name) as postgres:
        scratch = Path(name)
        source = release.export(scratch / "source")
        for database, server in zip(DATABASES, (None, postgres), strict=True):
            if not (folder := release.folder / database).exists():
                store(folder, source, scratch / f"store-{database}", server)
            if not (folder / "reached.json").exists():
                observe(folder, source, scratch / f"observe-{database}", server)
        if not (file := release.folder / "surface.txt").exists():
            with upgraded(release.folder / "sqlite", source, scratch / "surface") as opened:
                file.write_text(surface_of(opened), "utf-8")


if __name__ == "__main__":
    main()

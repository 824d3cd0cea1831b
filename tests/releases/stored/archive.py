"""A stopped installation's database and blobs, to and from a release's folder."""

import re
import subprocess
import tarfile
from datetime import UTC, datetime

import sqlalchemy

from tests.support.programs import locate

LONG_AGO, FAR_AHEAD = "2020-01-01 00:00:00.000000", "2200-01-01 00:00:00.000000"
DUE = {
    "runs": ["finish_by"],
    "rounds": ["deadline_at", "grace_at"],
    "tokens": ["expires_at"],
}
"""The instants that a server compares with its clock, and that stay on their side of it."""
PASSED = {
    "jobs": ["available_at", "announced_at"],
    "tasks": ["failed_at"],
    "workers": ["last_seen_at"],
}
"""Those whose few seconds pass during any upgrade: leases, pauses and heartbeats."""


def pack(installation, folder):
    folder.mkdir()
    _stop_the_clock(installation)
    if installation.postgres_url:
        (folder / "dump.sql").write_text(_dump(installation.postgres_url))
    data = installation.data_dir
    with tarfile.open(folder / "data.tar.xz", "w:xz") as tar:
        for file in sorted([*data.glob("fedmill.db"), *data.glob("blobs/[0-9a-f]*/*")]):
            entry = tarfile.TarInfo(file.relative_to(data).as_posix())
            entry.size = file.stat().st_size
            with file.open("rb") as content:
                tar.addfile(entry, content)


def unpack(folder, installation):
    with tarfile.open(folder / "data.tar.xz") as tar:
        tar.extractall(installation.data_dir, filter="data")
    if installation.postgres_url:
        options = ["--no-psqlrc", "--single-transaction", "--set=ON_ERROR_STOP=1"]
        _run("psql", *options, "--file", folder / "dump.sql", installation.postgres_url)


def _stop_the_clock(installation):
    """The one edit to what the release wrote, so that it means the same on any date."""
    url = installation.postgres_url or f"sqlite:///{installation.data_dir}/fedmill.db"
    url = url.replace("postgresql:", "postgresql+psycopg:")
    engine = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool, isolation_level="AUTOCOMMIT")
    now = f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S.%f}"
    with engine.connect() as connection:
        run = connection.exec_driver_sql
        for table, column in _columns(DUE):
            run(f"UPDATE {table} SET {column} = '{LONG_AGO}' WHERE {column} <= '{now}'")
            run(f"UPDATE {table} SET {column} = '{FAR_AHEAD}' WHERE {column} > '{now}'")
        for table, column in _columns(PASSED):
            run(f"UPDATE {table} SET {column} = '{LONG_AGO}' WHERE {column} IS NOT NULL")


def _columns(tables):
    return [(table, column) for table, columns in tables.items() for column in columns]


def _dump(url):
    """Without the comments, and the lines that only some versions of Postgres and psql know."""
    dump = _run("pg_dump", "--no-owner", "--no-privileges", "--no-tablespaces", url)
    dump = re.sub(r"^(--|\\(un)?restrict |SET transaction_timeout ).*\n", "", dump, flags=re.MULTILINE)
    return re.sub(r"\n{3,}", "\n\n", dump).strip() + "\n"


def _run(program, *arguments):
    done = subprocess.run([locate(program), *arguments], capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr
    return done.stdout

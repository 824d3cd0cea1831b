"""``fedmill doctor`` against real dependencies, sound and broken."""

import re
from datetime import UTC, datetime, timedelta

import pytest

from fedmill.doctor import examine
from fedmill.settings import Settings
from tests.support.daemons import Authority
from tests.support.postgres import Postgres
from tests.support.processes import free_port
from tests.support.stacks import ADMIN_TOKEN, run_fedmill


def doctor(*arguments, **variables):
    """The exit code, and each subject's verdict with what follows it."""
    ended = run_fedmill("doctor", *arguments, env=variables)
    assert "Traceback" not in ended.stderr
    found = re.findall(r"(?m)^(ok|FAILED) +(.{13})(.*(?:\n .*)?)", ended.stdout)
    return ended.returncode, {subject.strip(): f"{verdict} {text}" for verdict, subject, text in found}


def test_all_is_well_with_a_sound_installation_and_with_none_yet(distributed):
    code, found = doctor(**distributed.env, FEDMILL_URL=distributed.url, FEDMILL_TOKEN=ADMIN_TOKEN)
    assert (code, list(found)) == (
        0,
        ["database", "blob store", "workers", "broker", "device", "coordinator"],
    )
    code, found = doctor()
    assert (code, "will create it" in found["database"]) == (0, True)


@pytest.mark.long
def test_each_broken_dependency_gets_its_cause_and_remedy(tmp_path):
    certificate = Authority(tmp_path).issue(
        tmp_path / "server.pem", not_after=datetime.now(UTC) - timedelta(days=1)
    )
    with Postgres(tmp_path, password="right") as postgres:
        url = postgres.create_database()
        settings = {"FEDMILL_DATABASE_URL": url, "FEDMILL_BROKER_URL": f"redis://127.0.0.1:{free_port()}"}
        code, found = doctor(
            "--tls-cert", certificate, "--device", "cuda:99", **settings, PGPASSWORD="hunter2"
        )
        assert code == 7
        assert re.search("(?s)FAILED .*password authentication failed.*PGPASSWORD", found["database"])
        assert re.search("(?s)FAILED .*Connection refused.*Redis is running", found["broker"])
        assert re.search("FAILED .*expired; renew", found["certificate"])
        assert [found[subject].split()[0] for subject in ("blob store", "device")] == ["ok", "FAILED"]
        assert "hunter2" not in str(found)
        assert "run `fedmill migrate`" in doctor(FEDMILL_DATABASE_URL=url, PGPASSWORD="right")[1]["database"]

        refused = run_fedmill(
            "serve", "--port", "0", env={"FEDMILL_DATABASE_URL": url, "PGPASSWORD": "hunter2"}
        )
        assert "password authentication failed" in refused.stderr


def test_a_certificates_remaining_days_are_shown(tmp_path):
    ends = datetime.now(UTC) + timedelta(days=12, hours=1)
    certificate = Authority(tmp_path).issue(tmp_path / "server.pem", not_after=ends)
    assert doctor("--tls-cert", certificate)[1]["certificate"] == "ok valid for 12 more days"


def test_at_a_site_only_the_way_to_the_coordinator_is_tried():
    code, found = doctor(FEDMILL_URL=f"http://127.0.0.1:{free_port()}", FEDMILL_TOKEN="any")
    assert (code, list(found), "HTTPS_PROXY" in found["coordinator"]) == (7, ["coordinator"], True)


@pytest.mark.parametrize("command", [["serve", "--port", "0"], ["demo"]])
def test_serve_and_the_demo_refuse_a_device_that_is_not_there(command):
    ended = run_fedmill(*command, "--device", "cuda:99")
    assert (ended.returncode, "Traceback" in ended.stderr) == (1, False)
    assert "device cuda:99" in ended.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    ("setting", "value", "subject", "words"),
    [
        ("database_url", "sqlite:///{tmp}/absent/fedmill.db", "database", "make that folder"),
        ("database_url", "sqlite:///{tmp}/text", "database", "restore a backup"),
        ("metrics_dir", "{tmp}/text", "metrics", "FEDMILL_METRICS_DIR: cannot write"),
        ("broker_url", "redis://127.0.0.1:{port}/99", "broker", "such as /0"),
        ("broker_url", "redis://127.0.0.1:{port}/jobs", "broker", "must have the form"),
        ("broker_url", "redis://127.0.0.1:{port}/0", "workers", "start `fedmill serve` and then"),
    ],
)
def test_a_wrong_setting_gets_its_remedy_and_no_database_is_made(
    redis, tmp_path, setting, value, subject, words
):
    (tmp_path / "text").write_text("no database " * 100)
    settings = Settings(data_dir=tmp_path, **{setting: value.format(tmp=tmp_path, port=redis.port)})
    finding = next(finding for finding in examine(settings, "cpu", None) if finding.subject == subject)
    assert not finding.ok
    assert words in f"{finding.detail} {finding.remedy}"
    assert not (tmp_path / "fedmill.db").exists()

from datetime import datetime, timedelta
from pathlib import Path

import pytest

from fedmill.cli import session
from fedmill_client.errors import Unauthenticated
from tests.support.stacks import ADMIN_TOKEN


def test_enrolled_sites_get_tokens_that_work(cli, embedded):
    rows = cli.rows("sites create cli-oslo 'cli-bergen\r'")

    for name in ("cli-oslo", "cli-bergen"):
        assert embedded.client(rows[name][0]).whoami().site == name
    assert "cli-oslo" in cli.rows("sites list")


def test_sites_are_enrolled_all_or_none(cli):
    assert len(cli.json("sites create " + " ".join(f"cli-fleet-{n}" for n in range(20)))) == 20

    assert "cli-fleet-7" in cli("sites create cli-late cli-fleet-7", code=5).stderr
    assert "cli-late" not in [site["name"] for site in cli.json("sites list")]


def test_tokens_can_go_to_private_files_and_never_replace_one(cli, embedded):
    result = cli("sites create cli-filed --token-dir keys")

    file = Path("keys/cli-filed.token")
    assert file.stat().st_mode & 0o777 == 0o600
    assert file.read_text().strip() not in result.output
    assert embedded.client(file.read_text()).whoami().site == "cli-filed"

    Path("keys/cli-taken.token").write_text("in use")
    assert "exists already" in cli("sites create cli-taken --token-dir keys", code=1).stderr
    assert "cannot write tokens" in cli(f"sites create cli-taken --token-dir {file}", code=1).stderr
    assert "cli-taken" not in cli.rows("sites list")


def test_a_token_is_made_rotated_and_revoked(cli, embedded):
    first = embedded.client(cli("tokens create cli-grafana --expires-in 90d").stdout)
    assert first.whoami().role == "viewer"
    (listed,) = [token for token in cli.json("tokens list") if token["name"] == "cli-grafana"]
    life = datetime.fromisoformat(listed["expires_at"]) - datetime.fromisoformat(listed["issued_at"])
    assert abs(life - timedelta(days=90)) < timedelta(seconds=5)

    second = embedded.client(cli("tokens rotate cli-grafana").stdout)
    assert second.whoami().name == "cli-grafana"
    with pytest.raises(Unauthenticated):
        first.whoami()

    cli("tokens revoke cli-grafana")
    assert cli.rows("tokens list")["cli-grafana"][:2] == ["viewer", "revoked"]
    with pytest.raises(Unauthenticated):
        second.whoami()


def test_a_token_file_wins_over_the_environment(cli, embedded, finished):
    Path("site").write_text(f"\ufeff{embedded.token('a')}\r\n", "utf-8")

    assert cli.rows("runs list --token-file site")[finished.name] == ["finished"]
    assert "role admin" in cli("tokens list --token-file site", code=3).stderr


def test_a_refused_token_is_named_by_its_source_and_not_shown(cli, monkeypatch):
    monkeypatch.setenv("FEDMILL_TOKEN", "fm_admin_mistaken")

    message = cli("runs list", code=3).stderr
    assert "FEDMILL_TOKEN" in message
    assert "mistaken" not in message


def test_the_local_admin_token_goes_only_to_the_default_address(cli, embedded, monkeypatch):
    monkeypatch.delenv("FEDMILL_TOKEN")
    assert "fedmill-data/admin-token does not exist" in cli("workers", code=3).stderr

    Path("fedmill-data").mkdir()
    Path("fedmill-data/admin-token").write_text(f"{ADMIN_TOKEN}\n")
    assert "--token-file fedmill-data/admin-token" in cli("workers", code=3).stderr

    monkeypatch.setattr(session, "DEFAULT_URL", embedded.url)
    monkeypatch.delenv("FEDMILL_URL")
    assert [worker["alive"] for worker in cli.json("workers")] == [True]

    monkeypatch.setenv("FEDMILL_DATA_DIR", str(Path("fedmill-data").rename("elsewhere")))
    assert "alive" in cli("workers").stdout

"""site.yaml means what it says, or the error names the key."""

import sys

import pytest

from fedmill_client.agent import site_file
from fedmill_client.agent.settings import Settings
from fedmill_client.errors import Invalid

LEAST = "url: https://fl.example.org\ntoken_file: oslo.token\n"
WHOLE = f"""{LEAST}state_dir: kept
data_root: /srv/studies
timeout: 2h
apps:
  sepsis-lstm: {{handler: "sepsis_site:handle", timeout: 90, env: {{THREADS: 2}}}}
  legacy: {{command: [Rscript, train.R, 5]}}
policy:
  projects: [sepsis]
  never_send: ["embed.*"]
"""


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "site.yaml").write_bytes(text.encode(encoding))
        return site_file.read(tmp_path / "site.yaml")

    return read


def test_paths_are_relative_to_the_file_and_apps_inherit_the_timeout(read, tmp_path):
    site = read(WHOLE)
    assert (site.token_file, site.state_dir) == (tmp_path / "oslo.token", tmp_path / "kept")
    assert (site.concurrency, site.policy.never_send) == (1, ("embed.*",))
    handler, command = site.apps["sepsis-lstm"], site.apps["legacy"]
    assert (handler.handler, handler.python, handler.timeout) == ("sepsis_site:handle", (sys.executable,), 90)
    assert handler.variables == {"FEDMILL_DATA_ROOT": "/srv/studies", "THREADS": "2"}
    assert (command.command, command.timeout) == (("Rscript", "train.R", "5"), 7200)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_means_the_same(read, encoding):
    assert read(WHOLE.replace("\n", "\r\n"), encoding) == read(WHOLE)


def test_only_the_policy_and_what_the_apps_see_change_the_terms(read, tmp_path):
    terms = read(WHOLE).terms
    assert read(f"# A comment.\nconcurrency: 2\n{WHOLE}").terms == terms
    for old, new in [("[sepsis]", "[stroke]"), ("train.R", "other.R"), ("/srv/studies", "/srv")]:
        assert read(WHOLE.replace(old, new)).terms != terms

    (tmp_path / "policy.yaml").write_text("min_examples: 20")
    terms = read(f"{LEAST}policy: policy.yaml").terms
    (tmp_path / "policy.yaml").write_text("min_examples: 10")
    assert read(f"{LEAST}policy: policy.yaml").terms != terms


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("- url", "must hold keys"),
        ("url: https://fl.example.org", "the key token_file is missing"),
        ("url: fl.example.org\ntoken_file: t", "url: must begin with https://"),
        (f"{LEAST}Polcy: {{}}", "unknown key 'Polcy'; did you mean policy"),
        (f"{LEAST}token: abc", "name that with token_file"),
        (f"{LEAST}policy:\nmin_examples: 20", "unknown key 'min_examples'; it belongs under policy"),
        (f"{LEAST}policy:", "policy: must hold the policy's keys"),
        (f"{LEAST}policy: {{metric: [loss]}}", "policy: unknown key 'metric'; did you mean metrics"),
        (f"{LEAST}policy: nowhere.yaml", "cannot read .*nowhere.yaml"),
        (f"{LEAST}data_root:", "data_root: has no value"),
        (f"{LEAST}timeout: soon", "timeout: 'soon' is not a length of time"),
        (f"{LEAST}timeout: 0", "timeout: must be a length of time above zero"),
        (f"{LEAST}concurrency: true", "concurrency: must be a whole number"),
        (f"{LEAST}apps: [a]", "apps: must hold keys"),
        (f"{LEAST}apps: {{a: {{}}}}", "apps: a: give either a handler"),
        (f"{LEAST}apps: {{a: {{handler: 'm:f', command: [x]}}}}", "apps: a: give either a handler"),
        (f"{LEAST}apps: {{a: {{handler: site.py}}}}", "apps: a: handler: must be a module"),
        (f"{LEAST}apps: {{a: {{handler: 'site.py:handle'}}}}", "with no .py"),
        (f"{LEAST}apps: {{a: {{command: Rscript train.R}}}}", "command: must be a list .* no shell"),
        (f"{LEAST}apps: {{a: {{command: [train, 0.10]}}}}", "0.1 must be text; put it in quotes"),
        (f"{LEAST}apps: {{a: {{command: [x], python: [y]}}}}", "python goes with a handler"),
        (f"{LEAST}apps:\n\ta: 1", "line 4: YAML is indented with spaces"),
    ],
)
def test_a_mistake_is_named_with_its_file_and_key(read, text, error):
    with pytest.raises(Invalid, match=f"site.yaml.*{error}"):
        read(text)


@pytest.mark.parametrize("content", [b"abc", b"abc\n", b"\xef\xbb\xbfabc\r\n"])
def test_a_token_is_read_as_editors_save_it(read, tmp_path, content):
    (tmp_path / "oslo.token").write_bytes(content)
    assert read(LEAST).read_token() == "abc"


@pytest.mark.parametrize("content", [None, b"", b"token: s3cret", "s3cret".encode("utf-16")])
def test_a_file_that_is_no_token_is_named_and_not_quoted(read, tmp_path, content):
    if content is not None:
        (tmp_path / "oslo.token").write_bytes(content)
    with pytest.raises(Invalid, match=r"oslo\.token") as raised:
        read(LEAST).read_token()
    assert "s3cret" not in str(raised.value)


def test_half_of_a_file_that_is_being_saved_is_never_in_force(read, tmp_path, monkeypatch):
    (tmp_path / "oslo.token").write_text("abc")
    changes = []
    settings = Settings(read(WHOLE).path, changes.append)
    read(WHOLE.partition("  never_send:")[0])
    monkeypatch.setattr("time.sleep", lambda _: read(WHOLE.replace("embed", "head")))
    settings.refresh()
    assert (settings.site.policy.never_send, changes) == (("embed.*",), [])
    settings.refresh()
    assert (settings.site.policy.never_send, changes) == (("head.*",), [True])


def test_a_file_that_is_cut_short_above_its_policy_keeps_the_policy_in_force(tmp_path):
    (tmp_path / "oslo.token").write_text("secret")
    (file := tmp_path / "site.yaml").write_text(WHOLE)
    settings = Settings(file, lambda _: None)
    file.write_text(WHOLE.partition("policy:")[0])
    settings.refresh()
    assert settings.site.policy.never_send == ("embed.*",)
    assert "has lost its policy" in settings.problems[0]

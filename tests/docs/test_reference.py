"""What the manual names exists: links, commands and their flags, spec keys, settings, error codes."""

import re
import shlex

import pytest
import typer

from fedmill.cli.commands import app
from fedmill.federation.spec import Spec, parse_spec
from fedmill.settings import Settings
from fedmill_client import errors
from fedmill_client.files.spec_file import read_spec
from fedmill_client.site.policy import RULES, Policy
from tests.docs.pages import PAGES, ROOT, blocks


def anchors(text):
    return {
        re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")
        for title in re.findall(r"^#+ (.*)", text, re.MULTILINE)
    }


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", PAGES[page]):
        path = (ROOT / page).parent / target if target else ROOT / page
        assert path.exists(), target
        assert not anchor or anchor in anchors(path.read_text()), f"{target}#{anchor}"


def test_every_page_can_be_reached_from_the_readme():
    reached, queue = set(), [ROOT / "README.md"]
    while queue:
        if (page := queue.pop()) not in reached:
            reached.add(page)
            queue += [
                (page.parent / link).resolve() for link in re.findall(r"\]\(([^):#]+\.md)", page.read_text())
            ]
    assert {ROOT / page for page in PAGES} <= reached


def test_commands_and_their_flags_exist():
    lines = [
        line
        for page in PAGES
        for code in blocks(page, "sh", "console")
        for line in code.replace("\\\n", "").splitlines()
    ]
    commands = [match[1] for line in lines if (match := re.match(r"(?:\$ )?fedmill ([^>&|#]*)", line))]
    commands += [found for text in PAGES.values() for found in re.findall(r"`fedmill ([a-z][^`|\\]*)`", text)]
    assert len(commands) > 50
    for line in commands:
        command, words = typer.main.get_command(app), shlex.split(line.replace("[", "").replace("]", ""))
        while hasattr(command, "commands") and words:
            assert words[0] in command.commands, line
            command = command.commands[words.pop(0)]
        flags = {
            flag for parameter in command.params for flag in (*parameter.opts, *parameter.secondary_opts)
        }
        assert {word for word in words if word.startswith("--")} <= flags | {"--help"}, line


@pytest.mark.parametrize(
    "page",
    sorted(
        set(PAGES)
        - {
            "docs/agent.md",
            "docs/deployment.md",
            "docs/monitoring.md",
            "docs/plugins.md",
            "docs/site-policy.md",
        }
    ),
)
def test_specs_are_valid(page, tmp_path):
    for code in blocks(page, "yaml"):
        (tmp_path / "spec.yaml").write_text(code)
        keys = read_spec(tmp_path / "spec.yaml")
        keys = {"data": {"uri": "file:x.npz", **keys}} if "type" in keys else keys
        least = {"name": "x", "sites": list("abcdefghijk")} | ({} if "analysis" in keys else {"rounds": 1})
        assert parse_spec(least | keys).planned_rounds > 0


def test_the_policy_is_valid(tmp_path):
    (code,) = blocks("docs/site-policy.md", "yaml")
    (tmp_path / "policy.yaml").write_text(code)
    assert Policy.load(tmp_path / "policy.yaml").never_send == ("embed.*",)


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("docs/spec.md", list(Spec.model_fields)),
        ("docs/site-policy.md", [rule.key for rule in RULES]),
        ("docs/settings.md", [f"FEDMILL_{name.upper()}" for name in Settings.model_fields]),
        (
            "docs/api.md",
            {kind.code for kind in vars(errors).values() if hasattr(kind, "code")}
            - {"error", "transient", "data_error", "policy_error"},
        ),
    ],
)
def test_the_reference_is_whole(page, names):
    assert [name for name in names if f"`{name}`" not in PAGES[page]] == []

"""Everything that a source offers to programs, as one outline."""

import json
import tomllib
from pathlib import Path

from tests.releases.installation import ADMIN_TOKEN
from tests.releases.surface import outline, served


def surface_of(opened):
    """``opened`` is that source at work on stored data, whose runs give Prometheus's every figure a value."""
    installation = opened.installation
    return outline.render(
        [
            *served.routes(installation.http),
            *served.spec(installation.http),
            *served.plugin_groups(installation.http),
            *served.prometheus(opened.scraped),
            *_imported(installation),
            *_packaged(installation.source),
        ]
    )


def _imported(installation):
    file = installation.directory / "imported.json"
    env = {"FEDMILL_URL": installation.url, "FEDMILL_TOKEN": ADMIN_TOKEN}
    installation.run(installation.source, Path(__file__).with_name("imported.py"), file, env=env)
    return [(tuple(path), traits) for path, traits in json.loads(file.read_text())]


def _packaged(source):
    project = tomllib.loads((source.root / "pyproject.toml").read_text())["project"]
    yield from ((("extras", name), ()) for name in project["optional-dependencies"])
    yield from ((("scripts", name), ()) for name in project["scripts"])

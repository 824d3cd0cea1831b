"""What pyproject.toml asks for, and what constraints.txt pins."""

import tomllib

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.programs import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
FOLLOWERS = {"psycopg-binary", "pydantic-core"}
"""Packages whose exact version another one chooses."""


def requirements(*extras):
    """By name, those of the base install, of these extras, and of the extras that they name."""
    found = {}
    listed = [text for extra in extras for text in PROJECT["optional-dependencies"][extra]]
    for item in map(Requirement, PROJECT["dependencies"] + listed):
        is_own = item.name == PROJECT["name"]
        found |= requirements(*item.extras) if is_own else {canonicalize_name(item.name): item}
    return found


def pinned():
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    return dict(line.split("==") for line in lines if not line.startswith("#"))


def lowest(*extras):
    """Each requirement at its lower bound, which it must have, and what they bring along as it is pinned."""
    versions = {name: version for name, version in pinned().items() if name not in FOLLOWERS}
    for name, item in requirements(*extras).items():
        (versions[name],) = (bound.version for bound in item.specifier if bound.operator == ">=")
    return versions

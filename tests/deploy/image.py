"""What the Dockerfile says, and the files that a build of it would be given."""

import json
import shlex
import shutil

from tests.support.programs import ROOT


def instructions(keyword):
    """The arguments of each instruction of that kind."""
    lines = (ROOT / "Dockerfile").read_text().replace("\\\n", " ").splitlines()
    found = [line.removeprefix(keyword).strip() for line in lines if line.startswith(f"{keyword} ")]
    return [json.loads(text) if text.startswith("[") else shlex.split(text) for text in found]


def environment():
    """The variables of the final stage."""
    return dict(pair.split("=", 1) for pair in instructions("ENV")[-1])


def sources():
    """The paths that it copies from the repository."""
    return [
        path for words in instructions("COPY") if not words[0].startswith("--from") for path in words[:-1]
    ]


def copy_sources(directory):
    """Lay out the build stage's files, and nothing else of the repository, in a new ``directory``."""
    directory.mkdir()
    for path in sources():
        if (ROOT / path).is_dir():
            shutil.copytree(ROOT / path, directory / path, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(ROOT / path, directory)
    return directory

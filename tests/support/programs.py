"""The programs that tests need beside the Python packages: where they are, and what to install."""

import os
import shutil
from pathlib import Path

ROOT = Path(__file__).parents[2]
DEBIAN = {"postgres": "postgresql", "pg_dump": "postgresql", "pg_restore": "postgresql", "psql": "postgresql"}
DEBIAN |= {"setpriv": "util-linux", "systemd-analyze": "systemd"}
CONDA_FORGE = {
    "weed": "seaweedfs",
    "docker-compose": "docker-compose",
    "helm": "kubernetes-helm",
    "geckodriver": "geckodriver",
}


def locate(program):
    """The program's path, or ``FileNotFoundError`` saying what to install."""
    # Debian keeps Postgres's server programs off PATH, in a folder for each version.
    postgres = sorted(Path("/usr/lib/postgresql").glob("*/bin"), key=lambda path: -float(path.parent.name))
    folders = [ROOT / ".tools/bin", ROOT / ".venv/bin", *postgres, *os.get_exec_path(), "/usr/sbin"]
    if found := shutil.which(program, path=os.pathsep.join(map(str, folders))):
        return Path(found)
    if program in CONDA_FORGE:
        remedy = f"install conda-forge's {CONDA_FORGE[program]} (`make tools` does, with micromamba)"
    else:
        remedy = f"install it, on Debian with `apt-get install {DEBIAN.get(program, program)}`"
    raise FileNotFoundError(f"{program} is not installed: {remedy}")


def require(program):
    """The program's path. Without it the test is skipped, or under ``CI=true`` fails."""
    import pytest  # Benchmarks use locate() without pytest.

    try:
        return locate(program)
    except FileNotFoundError as missing:
        reason = str(missing)
    if os.environ.get("CI", "").lower() in ("true", "1"):
        raise pytest.fail.Exception(reason, pytrace=False)
    raise pytest.skip.Exception(reason, allow_module_level=True)

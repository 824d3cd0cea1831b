"""Write constraints.txt: the version of every package that the extras of pyproject.toml bring in."""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
CONSTRAINTS = ROOT / "constraints.txt"
HEADER = "# The versions that fedmill is tested with. Written by `make constraints`.\n"
TORCH = "torch==2.13.0"
# Each build of torch brings its own GPU libraries, so those are left to it.
UNPINNED = re.compile(r"fedmill|triton|(nvidia|cuda)-.*")


def resolve(pins: list[str]) -> list[str]:
    """What pip would install into an empty environment, holding to ``pins``."""
    with tempfile.TemporaryDirectory() as folder:
        held, report = Path(folder, "held.txt"), Path(folder, "report.json")
        held.write_text("\n".join(pins))
        options = ["--dry-run", "--ignore-installed", "--quiet", "--report", report, "--constraint", held]
        subprocess.run([sys.executable, "-m", "pip", "install", *options, f"{ROOT}[server,dev]"], check=True)
        packages = [entry["metadata"] for entry in json.loads(report.read_bytes())["install"]]
    # Without its local label, as in 2.13.0+cpu, a pin fits every build.
    versions = {re.sub(r"[_.]", "-", p["name"].lower()): p["version"].partition("+")[0] for p in packages}
    return [f"{name}=={versions[name]}" for name in sorted(versions) if not UNPINNED.fullmatch(name)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--upgrade", action="store_true", help="move the present pins too, all but torch's")
    present = [] if parser.parse_args().upgrade else CONSTRAINTS.read_text().splitlines()
    pins = resolve([TORCH, *(pin for pin in present if not pin.startswith("torch=="))])
    CONSTRAINTS.write_text(HEADER + "".join(f"{pin}\n" for pin in pins))

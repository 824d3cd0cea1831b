"""The systems that fedmill is measured against, each in a virtual environment of its own under ``.peers/``.

``python benchmarks/peers.py`` installs them all; a benchmark calls ``python_of(name)``, which installs on demand.
"""

import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent / ".peers"
PEERS = {
    "nvflare": ("nvflare==2.9.0", "torch==2.13.0", "safetensors"),
    "flower": ("flwr==1.42.0",),
}


def python_of(name: str) -> Path:
    """The interpreter of a peer's environment."""
    home = ROOT / name
    python, receipt = home / "bin" / "python", home / "installed.txt"
    wanted = "\n".join(PEERS[name])
    if not receipt.exists() or receipt.read_text() != wanted:
        print(f"installing {' '.join(PEERS[name])} into {home}", file=sys.stderr)
        venv.create(home, clear=True, with_pip=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *PEERS[name]], check=True)
        receipt.write_text(wanted)
    return python


if __name__ == "__main__":
    for peer in sys.argv[1:] or PEERS:
        print(python_of(peer))

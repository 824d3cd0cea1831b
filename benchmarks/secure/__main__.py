"""Secure aggregation: whole rounds beside plain ones, masking and unmasking beside Flower's, a crowd, and memory.

Run ``python -m benchmarks.secure [PART…]`` from the repository's root, on Linux. It prints Markdown tables, and
fails if a target is missed.
"""

import argparse
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.secure import crowd, masking, memory, rounds

PARTS = {"rounds": rounds, "masking": masking, "crowd": crowd, "memory": memory}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=f"default: {' '.join(PARTS)}")
    parser.add_argument("--toy", action="store_true", help="only check that it runs, at a tiny size")
    options = parser.parse_args()
    if unknown := set(options.parts) - PARTS.keys():
        parser.error(f"there is no part {min(unknown)!r}")
    misses = []
    for part in options.parts:
        with TemporaryDirectory(prefix="fedmill-secure-") as directory:
            misses += PARTS[part].measure(Path(directory), options.toy)
        print()
    if misses and not options.toy:
        sys.exit("Missed: " + "; ".join(misses))


if __name__ == "__main__":
    main()

"""Python runs this at the start of each process that the guards start."""

import os
import socket
import sys
from importlib.machinery import PathFinder
from pathlib import Path


class ImportNoter:
    """Notes where fedmill is imported from, since the installed one could stand in for a release unseen."""

    @staticmethod
    def find_spec(name, path=None, target=None):
        if name not in ("fedmill", "fedmill_client") or not (spec := PathFinder.find_spec(name, path)):
            return None
        with Path(os.environ["NOTE_IMPORTS_IN"]).open("a") as notes:
            notes.write(f"{name} {spec.origin}\n")
        return spec


sys.meta_path.insert(0, ImportNoter)
# Workers store their host's name, which must not get into the committed data.
socket.gethostname = lambda: "localhost"

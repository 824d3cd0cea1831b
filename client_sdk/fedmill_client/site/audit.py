"""The audit: one line of JSON for each thing that leaves a site, written before it does."""

import json
import logging
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from fedmill_client.records import Json
from fedmill_client.site.state import StateDirectory

FILE = "audit.jsonl"
VERSION = 1

log = logging.getLogger("fedmill_client")


def append(state: StateDirectory, entry: Mapping[str, Any]) -> None:
    time = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
    state.append(FILE, json.dumps({"version": VERSION, "time": time, **entry}).encode())


def read(folder: Path) -> Iterator[Json]:
    """The entries, oldest first. A line that was cut short describes nothing that left, and is skipped."""
    state = StateDirectory(folder)
    if (file := state.find(FILE)) is None:
        return
    with state.explaining(), file.open("rb") as lines:
        for number, line in enumerate(lines, 1):
            try:
                entry = json.loads(line)
            except ValueError:
                entry = None
            if isinstance(entry, dict):
                yield entry
            elif line.strip():
                log.warning("%s, line %d: this is not a whole entry", file, number)

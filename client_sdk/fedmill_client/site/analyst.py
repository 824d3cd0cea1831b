"""Computes a site's answers to an analysis, from the same data in every round."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path

from fedmill_client.analyses import Limits, Participant, load_analysis
from fedmill_client.data.declared import parse_type
from fedmill_client.data.table import Table
from fedmill_client.errors import DataError
from fedmill_client.records import TaskFields
from fedmill_client.site.outgoing import Tensors
from fedmill_client.site.state import StateDirectory, safe_name

FOLDER = "analyses"
RUNS_REMEMBERED = 1000
RUNS_PREPARED = 2
"""Of each table. What an analysis prepares may be as large as the table."""


class DataChanged(DataError):
    """The site cannot vouch that its data is that of the analysis's earlier rounds."""


class Analyst:
    """For one task. What the analysis prepares of the table is kept with that, for the next round."""

    def __init__(self, task: TaskFields, table: Table, limits: Limits) -> None:
        self._task, self._table, options = task, table, task.spec["analysis"]
        self._key = json.dumps([task.site, task.analysis_id, options, repr(limits)])
        # Taken out while it is in use, so that no two threads share one.
        self._site: Participant = table.prepared.pop(self._key, None) or Participant(
            load_analysis(options, parse_type(task["data"]["type"])), table.columns, limits
        )

    @property
    def rows(self) -> int:
        return self._site.examples

    def answer(self, state: StateDirectory) -> Tensors:
        """The site's terms of the round's sums."""
        sums = self._site.answer(self._task["request"], _note_step(self._task, self._table, state))
        prepared = self._table.prepared
        prepared[self._key] = self._site
        for oldest in list(prepared)[:-RUNS_PREPARED]:
            prepared.pop(oldest, None)
        return sums


def _note_step(task: TaskFields, table: Table, state: StateDirectory) -> int:
    """Holds the data against the first round's, and counts the different requests that this run has made.

    The site keeps the digest and compares it. Sent along, it would let a coordinator test guesses at the data.
    """
    file = Path(FOLDER, safe_name(task.site), f"{safe_name(str(task.analysis_id))}.json")
    request = hashlib.sha256(json.dumps(task["request"], sort_keys=True).encode()).hexdigest()[:16]
    digest = table.digest
    with state.lock(FOLDER):
        if (kept := state.read(file)) is not None:
            memory = json.loads(kept)
        elif task.completed_rounds:
            raise DataChanged(
                "this site has no record of the data that it used in the earlier rounds; it needs the same "
                "state directory throughout an analysis"
            )
        else:
            memory = {"data": digest, "requests": []}
            _forget_oldest(state, file.parent)
        if memory["data"] != digest:
            raise DataChanged("this site's data has changed since the analysis began")
        if request not in memory["requests"]:
            memory["requests"].append(request)
            state.write(file, json.dumps(memory).encode())
    return len(memory["requests"])


def _forget_oldest(state: StateDirectory, folder: Path) -> None:
    with suppress(OSError):
        files = sorted(state.folder(folder).iterdir(), key=lambda file: file.stat().st_mtime_ns)
        for file in files[:-RUNS_REMEMBERED]:
            file.unlink()

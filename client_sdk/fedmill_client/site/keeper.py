"""Keeps each task's state on disk under the task's id. A later task says which of them went into its model.

A state is durable before its update leaves, so whatever the coordinator counts, the site has the state for.
"""

import json
import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import accumulate
from pathlib import Path
from typing import Any

from fedmill_client.errors import FedmillError, Invalid, NotFound, Transient, UnknownRoute
from fedmill_client.records import Json, TaskFields
from fedmill_client.site.gate import Gate
from fedmill_client.site.kept import Kept
from fedmill_client.site.state import DRAFT, StateDirectory, safe_name
from fedmill_client.transport.connection import path

ALWAYS_KEPT = 4
MOST_KEPT = 100
MOST_BYTES = 1 << 30
"""Of one run, the site keeps its newest states within these limits, and those that are still in use."""
_FOLDER, _OWNER, _SUFFIX = "kept", "run.json", ".safetensors"

log = logging.getLogger("fedmill_client")


class Keeper:
    def __init__(self, gate: Gate) -> None:
        self._gate = gate

    def load(self, subject: Mapping[str, Any]) -> Kept | None:
        """The state that goes with a task's model, or with a run's result. Warns if there was one and it is gone."""
        if (counted := subject.get("last_counted")) is None:
            return None
        state, name = self._gate.state(subject["site"]), _file(subject, counted)
        try:
            if file := state.find(name):
                return Kept.load(file)
            cause = f"{state.path} does not hold it"
        except (OSError, FedmillError) as error:
            cause = str(error)
        log.warning(
            "site %s: the state that goes with model %s of run %s is gone, so site_state is None and local "
            "tensors are not restored. It was that of task %s, and %s",
            *(subject["site"], subject["model"], subject["run"], counted, cause),
        )
        return None

    @contextmanager
    def keeping(self, task: TaskFields, kept: Kept | None) -> Iterator[None]:
        """Around sending the update. If the task has been answered before and this answer is refused, the earlier
        state stays, since that is the one whose update may count."""
        state, name = self._gate.state(task.site), _file(task, task.id)
        earlier = name.with_suffix(".earlier")
        try:
            # An empty state tells "kept nothing" from "gone", in a run that keeps any.
            if kept is not None or state.find(name.parent):
                self._write(state, task, kept or Kept(), earlier)
                self._prune(state, task)
        except Invalid as error:
            if self._gate.audits:
                raise
            if kept is not None:
                log.warning("site %s cannot keep its state of run %s: %s", task.site, task.run, error)
        try:
            yield
        except FedmillError as error:
            if not isinstance(error, Transient):
                with suppress(OSError):
                    (state.path / earlier).replace(state.path / name)
            raise
        finally:
            with suppress(OSError):
                (state.path / earlier).unlink()

    def _write(self, state: StateDirectory, task: TaskFields, kept: Kept, earlier: Path) -> None:
        name = _file(task, task.id)
        if not state.find(name.parent / _OWNER):
            self._shrink_ended_runs(state, task.site)
            owner = {"coordinator": self._gate.connection.url, "run": task.run, "site": task.site}
            state.write(name.parent / _OWNER, json.dumps({**owner, "run_id": task.get("run_id")}).encode())
        with state.lock(name.parent.name), state.explaining():
            for leftover in state.folder(name.parent).iterdir():
                if leftover.suffix in (DRAFT, earlier.suffix):
                    leftover.unlink(missing_ok=True)
            if file := state.find(name):
                with file.open("rb") as stream:
                    state.write(earlier, iter(lambda: stream.read(1 << 20), b""))
            state.write(name, kept.file().chunks())

    def _prune(self, state: StateDirectory, task: TaskFields) -> None:
        folder = state.path / _file(task, task.id).parent
        most = min(((task.get("spec") or {}).get("keep_models") or MOST_KEPT) + ALWAYS_KEPT, MOST_KEPT)
        with state.lock(folder.name), state.explaining():
            files = _newest_first(folder)
            within = sum(total <= MOST_BYTES for total in accumulate(map(_size, files[:most])))
            if (spare := files[max(within, ALWAYS_KEPT) :]) and (needs := self._needs(task)):
                _remove(spare, [task.id, task.last_counted, task.last_accepted, *needs["tasks"]])

    def _shrink_ended_runs(self, state: StateDirectory, site: str) -> None:
        """Once the earlier runs hold more than one run may, those that have ended keep only their results."""
        with state.explaining():
            if sum(map(_size, state.path.glob(f"{_FOLDER}/*/*{_SUFFIX}"))) <= MOST_BYTES:
                return
            for file in state.path.glob(f"{_FOLDER}/*/{_OWNER}"):
                with state.lock(file.parent.name), suppress(ValueError):
                    owner, files = json.loads(file.read_bytes()), _newest_first(file.parent)
                    is_ours = (owner["coordinator"], owner["site"]) == (self._gate.connection.url, site)
                    if (
                        is_ours
                        and len(files) > ALWAYS_KEPT
                        and (needs := self._needs(owner))
                        and needs["ended"]
                    ):
                        _remove(files[ALWAYS_KEPT:], needs["tasks"])

    def _needs(self, subject: Mapping[str, Any]) -> Json | None:
        """The tasks whose states go with models that have an alias or are in use. None in an outage."""
        connection = self._gate.connection.of_run(subject.get("run_id"))
        try:
            needs: Json = connection.json(connection.send("GET", path("runs", subject["run"], "site-states")))
        except (NotFound, UnknownRoute):  # The run is gone, or the coordinator is too old to say.
            return {"tasks": [], "ended": True}
        except FedmillError:
            return None
        return needs


def _newest_first(folder: Path) -> list[Path]:
    return sorted(folder.glob(f"*{_SUFFIX}"), key=lambda file: -file.stat().st_mtime_ns)


def _size(file: Path) -> int:
    with suppress(FileNotFoundError):
        return file.stat().st_size
    return 0


def _remove(files: list[Path], needed_tasks: list[str | None]) -> None:
    needed = {safe_name(task) for task in needed_tasks if task}
    for file in files:
        if file.stem not in needed:
            with suppress(PermissionError):  # Windows keeps a file that is mapped.
                file.unlink()


def _file(subject: Mapping[str, Any], task_id: str) -> Path:
    run = safe_name(f"{subject['run']} {subject.get('run_id')} {subject['site']}")
    return Path(_FOLDER, run, safe_name(task_id) + _SUFFIX)

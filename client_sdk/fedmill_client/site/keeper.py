"""Keeps each task's state on disk under the task's id. A later task says which of them went into its model.

A state is durable before its update leaves, so whatever the coordinator counts, the site has the state for.
"""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from fedmill_client.errors import FedmillError, Forbidden, Invalid, NotFound, Transient
from fedmill_client.records import TaskFields
from fedmill_client.site.gate import Gate
from fedmill_client.site.kept import Kept
from fedmill_client.site.state import DRAFT, StateDirectory, safe_name
from fedmill_client.transport.connection import path

ALWAYS_KEPT = 4
MOST_KEPT = 100
MOST_BYTES = 1 << 30
"""Of one run, the site keeps its newest states within these limits, and those that are still in use."""
_SUFFIX = ".safetensors"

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
        with state.lock(folder.name), state.explaining():
            keep_models = (task.get("spec") or {}).get("keep_models") or MOST_KEPT
            spare = _beyond_limits(folder, min(keep_models + ALWAYS_KEPT, MOST_KEPT))
            if not spare or (in_use := self._in_use(task)) is None:
                return
            for file in set(spare) - {state.path / _file(task, id) for id in in_use if id}:
                with suppress(PermissionError):  # Windows keeps a file that is mapped.
                    file.unlink()

    def _in_use(self, task: TaskFields) -> list[str | None] | None:
        """The tasks whose states go with this model, or with one that has an alias. None in an outage."""
        own, connection = [task.id, task.last_counted, task.last_accepted], self._gate.connection
        try:
            response = connection.of_run(task.get("run_id")).send(
                "GET", path("runs", task.run, "site-states")
            )
        except (NotFound, Forbidden):
            return own
        except FedmillError:
            return None
        return [*own, *connection.json(response)["tasks"]]


def _beyond_limits(folder: Path, most: int) -> list[Path]:
    files = sorted(
        ((file.stat(), file) for file in folder.glob(f"*{_SUFFIX}")), key=lambda one: -one[0].st_mtime_ns
    )
    total = 0
    for place, (status, _) in enumerate(files):
        total += status.st_size
        if place >= ALWAYS_KEPT and (place >= most or total > MOST_BYTES):
            return [file for _, file in files[place:]]
    return []


def _file(subject: Mapping[str, Any], task_id: str) -> Path:
    run = safe_name(f"{subject['run']} {subject.get('run_id')} {subject['site']}")
    return Path("kept", run, safe_name(task_id) + _SUFFIX)

"""The folder through which a task reaches an app, and its answer the agent. It is all that the two share."""

import hashlib
import json
import os
import shutil
import stat
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, Self

from fedmill_client.agent.processes import AppFault
from fedmill_client.agent.site_file import SiteFile
from fedmill_client.errors import Invalid, TensorMismatch
from fedmill_client.records import TaskFields
from fedmill_client.site.backend import TaskBackend
from fedmill_client.wire import tensors
from fedmill_client.wire.patterns import first_of, matches
from fedmill_client.wire.strict_json import without_repeats
from fedmill_client.wire.tensors import CHUNK_BYTES

TASK, MODEL, KEPT = "task.json", "model.safetensors", "kept.safetensors"
ANSWER, UPDATE, TO_KEEP = "answer.json", "update.safetensors", "keep.safetensors"
LARGEST_ANSWER = 16 << 20


class BadAnswer(AppFault):
    def __init__(self, details: str) -> None:
        super().__init__("the app's answer is not valid", details)


class TaskFolder:
    """What an app leaves here is not trusted: it may be a link to a file that only the agent can read."""

    def __init__(self, site: SiteFile) -> None:
        self._private = site.state_dir
        site.work_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.path = Path(tempfile.mkdtemp(prefix=_prefix(site), dir=site.work_dir))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        shutil.rmtree(self.path, ignore_errors=True)

    def add(self, name: str, chunks: Iterable[bytes | memoryview]) -> None:
        """Only ever a new file, so never through a link that the app has put in its place."""
        with (self.path / name).open("xb") as file:
            os.fchmod(file.fileno(), 0o660)
            file.writelines(chunks)

    def add_model(self, task: TaskFields, outlet: TaskBackend) -> None:
        """A copy, since the app may write to it."""
        with outlet.model(task) as path, path.open("rb") as file:
            self.add(MODEL, iter(lambda: file.read(CHUNK_BYTES), b""))

    def hand_over(self, task: dict[str, Any]) -> None:
        """Adds the task, and opens the folder to its group, which an app of another user is in."""
        self.add(TASK, [json.dumps(task, indent=1).encode()])
        self.path.chmod(0o2770)

    def answer(self) -> dict[str, Any]:
        with self._open(ANSWER) as file:
            content = file.read(LARGEST_ANSWER + 1)
        if len(content) > LARGEST_ANSWER:
            raise BadAnswer(f"{ANSWER} is larger than {LARGEST_ANSWER >> 20} MiB")
        try:
            document = json.loads(content, object_pairs_hook=without_repeats)
        except (ValueError, RecursionError) as error:
            raise BadAnswer(f"{ANSWER} is not valid JSON: {error}") from None
        if not isinstance(document, dict):
            raise BadAnswer(f'{ANSWER} must hold an object, such as {{"examples": 100}}')
        return document

    def update(self, task: TaskFields, outlet: TaskBackend) -> dict[str, Any]:
        """A tensor that the model lacks is stopped here, since the coordinator would refuse it only once it had it."""
        with self.copy_of(UPDATE) as copy:
            weights = tensors.load(copy)
        with outlet.model(task) as path:
            known = tensors.map_file(path)[1].entries
        staying = [*task.frozen, *task.local, *outlet.never_send]
        if foreign := [name for name in weights if name not in known and not matches(name, staying)]:
            raise TensorMismatch(f"tensor {first_of(foreign)} is not in the run's model", tensor=foreign[0])
        return weights

    @contextmanager
    def copy_of(self, name: str) -> Iterator[Path]:
        """A file of the agent's own, so that the app cannot change what has been checked and audited."""
        with tempfile.NamedTemporaryFile(prefix="answer-", dir=self._private) as copy:
            with self._open(name) as file:
                shutil.copyfileobj(file, copy, CHUNK_BYTES)
            copy.flush()
            try:
                yield Path(copy.name)
            except Invalid as error:
                raise BadAnswer(f"{name}: {error.detail}") from None

    def _open(self, name: str) -> BinaryIO:
        try:
            descriptor = os.open(self.path / name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        except FileNotFoundError:
            raise BadAnswer(f"it left no {name} in FEDMILL_TASK_DIR") from None
        except OSError as error:
            raise BadAnswer(
                f"{name} must be a plain file that the agent may read: {error.strerror}"
            ) from None
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            os.close(descriptor)
            raise BadAnswer(f"{name} must be a plain file")
        return os.fdopen(descriptor, "rb")


def remove_leftovers(site: SiteFile) -> None:
    """What an agent that was killed left behind. Other agents may share the ``work_dir``."""
    for parent in (site.work_dir, site.state_dir):
        for folder in parent.glob(f"{_prefix(site)}*"):
            shutil.rmtree(folder, ignore_errors=True)
    for copy in site.state_dir.glob("answer-*"):
        copy.unlink()


def _prefix(site: SiteFile) -> str:
    return f"task-{hashlib.sha256(bytes(site.state_dir)).hexdigest()[:8]}-"

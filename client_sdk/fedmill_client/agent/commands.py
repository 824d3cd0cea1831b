"""An app that is a command: one process a task, which knows only the task's folder."""

import inspect
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial

from fedmill_client.agent.processes import TICK_SECONDS, Process, crash
from fedmill_client.agent.site_file import App
from fedmill_client.agent.task_folder import ANSWER, MODEL, BadAnswer, TaskFolder
from fedmill_client.agent.watch import Watch
from fedmill_client.data import files
from fedmill_client.errors import DataError
from fedmill_client.site.backend import TaskBackend
from fedmill_client.site.receipt import Receipt
from fedmill_client.site.task import Task
from fedmill_client.wire import tensors, values

TYPED = ("extras", "site_state")
"""The keys of an answer that hold typed values, which a command writes in their JSON form."""


def lay_out(app: App, task: Task, folder: TaskFolder, outlet: TaskBackend) -> None:
    """With ``local`` tensors in the model's file, a command keeps its own layers by just writing them back."""
    if task.local:
        folder.add(MODEL, tensors.TensorFile(task.weights(local=True)).chunks())
    else:
        folder.add_model(task, outlet)
    site_state = values.encode(task.site_state, path="site_state")
    folder.hand_over({**task, "site_state": site_state, "data_path": _data_path(app, task)})


def run(app: App, folder: TaskFolder, env: Mapping[str, str], watch: Watch) -> None:
    watch.allow(app.timeout)
    process = Process(app.name, app.command, {**env, "FEDMILL_TASK_DIR": str(folder.path)}, app.folder)
    try:
        while (code := process.exit_code()) is None:
            watch.check()
            time.sleep(TICK_SECONDS / 5)
    finally:
        process.stop()
    if code:
        raise crash(code)


def answer_of(task: Task, folder: TaskFolder, outlet: TaskBackend) -> Callable[[], Receipt]:
    """The call that sends it. The keys of ``answer.json`` are the keywords of ``submit`` or of ``report``."""
    answer = folder.answer()
    send: Callable[..., Receipt] = task.report
    if task.kind == "train":
        send = partial(task.submit, folder.update(task, outlet))
    known = list(inspect.signature(send).parameters)
    if unknown := [key for key in answer if key not in known]:
        raise BadAnswer(f"{ANSWER} has the key {unknown[0]!r:.80}; for this task it takes {', '.join(known)}")
    if "examples" not in answer:
        raise BadAnswer(f"{ANSWER} lacks examples, the number of records that the answer rests on")
    if flag := next((key for key in ("delta", "share") if type(answer.get(key, False)) is not bool), None):
        raise BadAnswer(f"{ANSWER}: {flag} must be true or false")
    return partial(send, **answer | {key: values.mark_encoded(answer[key]) for key in TYPED if key in answer})


def _data_path(app: App, task: Task) -> str | None:
    """The run's data file, if it is one that lies inside the data root."""
    uri = (task["data"] or {}).get("uri")
    with suppress(DataError):
        if uri and files.scheme_of(uri) == "file":
            return str(files.locate(uri, app.data_root).path)
    return None

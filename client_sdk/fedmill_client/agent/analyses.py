"""Computes the site's answers to analyses in a handler of fedmill's own.

So a table and its libraries stay out of the agent's memory, and one that is too large or too slow fails one task.
"""

import json
import sys
import traceback
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from fedmill_client.agent.handlers import Handler
from fedmill_client.agent.site_file import App, SiteFile
from fedmill_client.agent.task_folder import ANSWER, UPDATE, TaskFolder
from fedmill_client.agent.watch import Watch
from fedmill_client.analyses import Limits
from fedmill_client.data import SiteData
from fedmill_client.errors import DataError, FedmillError, PolicyError
from fedmill_client.records import Json, TaskFields
from fedmill_client.site.analyst import Analyst, DataChanged
from fedmill_client.site.outgoing import Tensors
from fedmill_client.site.state import StateDirectory
from fedmill_client.wire import problems, tensors

_data = SiteData()
"""In the handler's process, where it keeps a table from one round to the next."""


def app_of(site: SiteFile) -> App:
    """Its folder, which goes on the path, is not the site's: an app's module must not stand in for a library."""
    return App(
        name="analyses",
        folder=Path("/"),
        data_root=site.data_root,
        timeout=site.timeout,
        env={},
        command=(),
        handler=f"{__name__}:handle",
        python=(sys.executable,),
        data=None,
        types=None,
    )


@dataclass(frozen=True)
class Computed:
    """An ``Analyst`` whose work is done. Its error waits until the policy has judged the number of rows."""

    rows: int
    outcome: Tensors | FedmillError

    def answer(self, state: StateDirectory) -> Tensors:
        if isinstance(self.outcome, FedmillError):
            raise self.outcome
        return self.outcome


def compute(task: TaskFields, limits: Limits, site: SiteFile, handler: Handler, watch: Watch) -> Computed:
    # Not in a work_dir that apps of another user may write to.
    with TaskFolder(replace(site, work_dir=site.state_dir)) as folder:
        places = {"folder": str(folder.path), "state_dir": str(site.state_dir)}
        folder.hand_over({**task, **places, "limits": asdict(limits)})
        handler.work({"folder": str(folder.path), "never_send": [], "trial": False}, lambda _: {}, watch)
        found = folder.answer()
        if "rows" not in found:
            raise _error_of(found["problem"])
        if "problem" in found:
            return Computed(found["rows"], _error_of(found["problem"]))
        return Computed(found["rows"], tensors.load(folder.path / UPDATE))


def handle(task: TaskFields) -> None:
    folder, found = Path(task["folder"]), Json()
    try:
        analyst = Analyst(task, _data.table(task["data"]), Limits(**task["limits"]))
        found["rows"] = analyst.rows
        tensors.TensorFile(analyst.answer(StateDirectory(task["state_dir"]))).save(folder / UPDATE)
    except FedmillError as error:
        traceback.print_exception(error)
        found["problem"] = {"code": error.code, "changed": isinstance(error, DataChanged), **vars(error)}
    (folder / ANSWER).write_text(json.dumps(found))


def _error_of(problem: Json) -> FedmillError:
    if "key" in problem:
        return PolicyError(problem["detail"], problem["key"])
    if "field" in problem:
        return (DataChanged if problem["changed"] else DataError)(problem["detail"], problem["field"])
    return problems.error_of(problem)

"""A round's tasks in the words of the first release, whose ``watch`` fails on any other."""

from collections.abc import Collection

from fedmill.federation.states import TaskKind
from fedmill.federation.views.base import Page
from fedmill.federation.views.tasks import TaskRecord


def in_known_words(page: Page[TaskRecord], supported: Collection[str]) -> Page[TaskRecord]:
    for record in page.items:
        if record.kind == TaskKind.ANALYSE and record.kind not in supported:
            record.kind = TaskKind.TRAIN
        if record.state == "declined" and record.state not in supported:
            record.state = "failed"
    return page

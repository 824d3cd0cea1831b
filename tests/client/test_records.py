import typing

import pytest

from fedmill.federation.views import access, models, rounds, runs, tasks
from fedmill_client import Model, Run, Task
from fedmill_client.operator import records

VIEWS = {
    Task: tasks.Task,
    Run: runs.Run,
    Model: models.Model,
    records.Round: rounds.Round,
    records.TaskRecord: tasks.TaskRecord,
    records.Event: access.Event,
}


@pytest.mark.parametrize("record", VIEWS)
def test_a_record_declares_the_fields_of_the_api_and_which_may_be_null(record):
    declared = {name: kind for name, kind in typing.get_type_hints(record).items() if name[0] != "_"}
    # A task's config and data are reached through members of those names.
    served = {name: field for name, field in VIEWS[record].model_fields.items() if not hasattr(record, name)}
    assert declared.keys() == served.keys()
    for name, kind in declared.items():
        if kind is not typing.Any:
            assert (type(None) in typing.get_args(kind)) == (
                type(None) in typing.get_args(served[name].annotation)
            ), name


def test_a_newer_coordinators_field_passes():
    round = records.Round({"number": 3, "phase": "share"})
    assert (round.number, round.phase) == (3, "share")

"""Tasks as an operator sees them."""

from contextlib import suppress

from fedmill_client.context import Context
from fedmill_client.errors import Invalid
from fedmill_client.records import Record
from fedmill_client.wire import values


class TaskRecord(Record):
    """As an attribute ``extras`` is decoded, unless it holds a class that this client has not registered."""

    extras: object


def task_records(context: Context, route: str) -> list[Record]:
    records: list[Record] = []
    for fields in context.connection.items(route):
        record = TaskRecord(fields)
        with suppress(Invalid, ImportError):
            record.extras = values.decode(fields["extras"], context.types, "extras")
        records.append(record)
    return records

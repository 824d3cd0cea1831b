"""The fedmill SDK: a site's loop and an operator's calls."""

from fedmill_client import errors
from fedmill_client.client import Client
from fedmill_client.data import SiteData, Transform
from fedmill_client.errors import FedmillError
from fedmill_client.operator.models import Model
from fedmill_client.operator.run import Run
from fedmill_client.records import Record
from fedmill_client.site.task import Receipt, Task
from fedmill_client.wire.values import ValueType

__all__ = [
    "Client",
    "FedmillError",
    "Model",
    "Receipt",
    "Record",
    "Run",
    "SiteData",
    "Task",
    "Transform",
    "ValueType",
    "errors",
]

"""The fedmill SDK: a site's loop and an operator's calls."""

from fedmill_client import errors
from fedmill_client.client import Client
from fedmill_client.data import SiteData, Transform
from fedmill_client.errors import FedmillError, PolicyError
from fedmill_client.operator.models import Model
from fedmill_client.operator.run import Run
from fedmill_client.records import Record
from fedmill_client.site.receipt import Receipt
from fedmill_client.site.task import Task
from fedmill_client.wire.values import ValueType

__all__ = [
    "Client",
    "FedmillError",
    "Model",
    "PolicyError",
    "Receipt",
    "Record",
    "Run",
    "SiteData",
    "Task",
    "Transform",
    "ValueType",
    "errors",
]

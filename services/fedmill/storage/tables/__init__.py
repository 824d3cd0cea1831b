"""The tables. A change here needs a migration."""

from fedmill.storage.tables.access import Event, Installation, Project, Repeat, Site, Token
from fedmill.storage.tables.analyses import Analysis
from fedmill.storage.tables.base import Json, Table, now
from fedmill.storage.tables.jobs import Job, Worker
from fedmill.storage.tables.models import Alias, Evaluation, Evaluator, Model, SideFile
from fedmill.storage.tables.offers import Offer
from fedmill.storage.tables.privacy import LedgerEntry, SiteAccount
from fedmill.storage.tables.runs import Decline, Invitation, Round, Run
from fedmill.storage.tables.tasks import Part, Report, Task, Update

BLOB_COLUMNS = (Model.blob, Model.state_blob, Update.blob, Part.blob, Job.output, SideFile.blob)
"""Every column that names a blob. The sweep deletes whatever none of them does."""

__all__ = [
    "BLOB_COLUMNS",
    "Alias",
    "Analysis",
    "Decline",
    "Evaluation",
    "Evaluator",
    "Event",
    "Installation",
    "Invitation",
    "Job",
    "Json",
    "LedgerEntry",
    "Model",
    "Offer",
    "Part",
    "Project",
    "Repeat",
    "Report",
    "Round",
    "Run",
    "SideFile",
    "Site",
    "SiteAccount",
    "Table",
    "Task",
    "Token",
    "Update",
    "Worker",
    "now",
]

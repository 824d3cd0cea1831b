"""The ways in which an update can leave. The first sender that takes a task sends its update."""

from fedmill_client.site.senders.plain import PlainSender
from fedmill_client.site.senders.secure import SecureSender
from fedmill_client.site.senders.sender import Sender

SENDERS: list[type[Sender]] = [
    SecureSender,
    PlainSender,
]

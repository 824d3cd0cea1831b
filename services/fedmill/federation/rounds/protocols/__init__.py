"""Round protocols: who is offered a task, which round an update joins, and when a round closes."""

from fedmill.federation.lookup import spec_of
from fedmill.federation.rounds.protocols.asynchronous import Asynchronous
from fedmill.federation.rounds.protocols.base import RoundProtocol
from fedmill.federation.rounds.protocols.secure import Secure
from fedmill.federation.rounds.protocols.synchronous import Synchronous
from fedmill.storage.tables import Run

PROTOCOLS: list[RoundProtocol] = [Asynchronous(), Secure(), Synchronous()]
"""A run follows the first one that applies to its spec."""


def protocol_of(run: Run) -> RoundProtocol:
    return next(protocol for protocol in PROTOCOLS if protocol.applies(spec_of(run)))

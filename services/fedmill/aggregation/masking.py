"""What it takes to open the sum of a secure round's masked uploads."""

from collections.abc import Sequence
from dataclasses import dataclass

from fedmill_client.errors import Invalid
from fedmill_client.wire.secure.encoding import Encoding
from fedmill_client.wire.secure.opening import Reveals


@dataclass(frozen=True)
class Masking:
    encoding: Encoding
    sharers: Sequence[str]
    reveals: Reveals


class CannotOpen(Invalid):
    """A site has sent a wrong share or a wrong upload, so no further attempt would give the sum."""

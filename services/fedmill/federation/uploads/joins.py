"""Lets one join of an upload's parts run at a time, on whichever coordinator, and keeps its refusal for a retry."""

import hashlib
import time
from collections.abc import Sequence

from fedmill.federation.uploads.parts import Target
from fedmill.storage.store import Blob, Transaction
from fedmill.storage.tables import Part
from fedmill_client.errors import DigestMismatch, FedmillError, Invalid, TooLarge
from fedmill_client.wire import problems

_LASTING = (Invalid, TooLarge, DigestMismatch)
"""What the same parts on the same terms would meet again."""


def key_of(blobs: Sequence[Blob], terms: object) -> str:
    """Tells one join from another. A part that is sent again is another blob."""
    return hashlib.sha256(repr((terms, [blob.key for blob in blobs])).encode()).hexdigest()


def claim(tx: Transaction, target: Target, key: str, lease_seconds: float) -> bool | FedmillError:
    """Whether the caller is to do the join; or, if it has been done and refused, why."""
    if (part := _first(tx, target)) is None:
        return True
    earlier = part.joining or {}
    if earlier.get("until", 0) > time.time():
        return False
    if earlier.get("key") == key and (refusal := earlier.get("refusal")):
        error = problems.error_of(refusal)
        part.joining = earlier if isinstance(error, _LASTING) else None
        return error
    renew(tx, target, key, lease_seconds)
    return True


def renew(tx: Transaction, target: Target, key: str, lease_seconds: float) -> None:
    if part := _first(tx, target):
        part.joining = {"key": key, "until": time.time() + lease_seconds}


def refuse(tx: Transaction, target: Target, key: str, error: FedmillError) -> None:
    if part := _first(tx, target):
        part.joining = {
            "key": key,
            "refusal": {"code": error.code, "detail": error.detail, "tensor": error.tensor},
        }


def _first(tx: Transaction, target: Target) -> Part | None:
    return tx.get(Part, (target.run_id, target.name, 1))

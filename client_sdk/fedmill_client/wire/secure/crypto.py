"""Ed25519, X25519, HKDF-SHA256 and AES-256-GCM, as the protocol uses them. Public values are hex."""

import secrets
from typing import Any

from cryptography.exceptions import InvalidSignature, InvalidTag
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from fedmill_client.errors import Invalid
from fedmill_client.wire.secure.canonical import labelled
from fedmill_client.wire.secure.shamir import SHARE_BYTES

KEY_BYTES, SIGNATURE_BYTES, NONCE_BYTES, TAG_BYTES = 32, 64, 12, 16
BOX_BYTES = NONCE_BYTES + 2 * SHARE_BYTES + TAG_BYTES


def new_secret() -> bytes:
    """A seed, or a private key of either curve."""
    return secrets.token_bytes(KEY_BYTES)


class Identity:
    """A site's lasting key, with which it signs."""

    def __init__(self, secret: bytes) -> None:
        self._key = Ed25519PrivateKey.from_private_bytes(secret)
        self.public = self._key.public_key().public_bytes_raw().hex()

    def sign(self, purpose: str, *values: Any) -> str:
        return self._key.sign(labelled(purpose, *values)).hex()


def is_signed(public: str, signature: str, purpose: str, *values: Any) -> bool:
    try:
        key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(public))
        key.verify(bytes.fromhex(signature), labelled(purpose, *values))
    except (InvalidSignature, ValueError):
        return False
    return True


class AgreementKey:
    """A key of one round, from which any two sites get a secret in common."""

    def __init__(self, secret: bytes) -> None:
        self._key = X25519PrivateKey.from_private_bytes(secret)
        self.public = self._key.public_key().public_bytes_raw().hex()

    def agree(self, public: str) -> bytes:
        try:
            return self._key.exchange(X25519PublicKey.from_public_bytes(bytes.fromhex(public)))
        except ValueError:
            raise Invalid(
                f"the key {public} is of low order, so it would give a secret that all know"
            ) from None


def derive(secret: bytes, purpose: str, *values: Any) -> bytes:
    return HKDF(SHA256(), KEY_BYTES, salt=None, info=labelled(purpose, *values)).derive(secret)


def seal(key: bytes, content: bytes) -> str:
    nonce = secrets.token_bytes(NONCE_BYTES)
    return (nonce + AESGCM(key).encrypt(nonce, content, None)).hex()


def unseal(key: bytes, box: str) -> bytes | None:
    """None if the box was not sealed with this key, or has been changed."""
    try:
        sealed = bytes.fromhex(box)
        return AESGCM(key).decrypt(sealed[:NONCE_BYTES], sealed[NONCE_BYTES:], None)
    except (InvalidTag, ValueError):
        return None

"""Shamir's secret sharing (1979) of 32-byte secrets."""

import math
import secrets
from collections.abc import Mapping
from functools import lru_cache

PRIME = 2**256 + 297
"""The least prime above every secret."""
SECRET_BYTES, SHARE_BYTES = 32, 33


def split(secret: bytes, threshold: int, count: int) -> list[bytes]:
    """The values at 1 to ``count`` of a random polynomial of degree ``threshold`` − 1 that is the secret at 0."""
    coefficients = [*(secrets.randbelow(PRIME) for _ in range(threshold - 1)), int.from_bytes(secret)]

    def at(point: int) -> int:
        value = 0
        for coefficient in coefficients:
            value = (value * point + coefficient) % PRIME
        return value

    return [at(point).to_bytes(SHARE_BYTES) for point in range(1, count + 1)]


def join(shares: Mapping[int, bytes]) -> bytes | None:
    """The secret, from shares by their points. Wrong or too few shares give another value, or None."""
    factors = _lagrange(tuple(shares))
    terms = (factor * int.from_bytes(share) for factor, share in zip(factors, shares.values(), strict=True))
    secret = sum(terms) % PRIME
    return secret.to_bytes(SECRET_BYTES) if secret.bit_length() <= 8 * SECRET_BYTES else None


@lru_cache(maxsize=8)
def _lagrange(points: tuple[int, ...]) -> list[int]:
    """Each point's factor in the value at 0. All of a round's secrets have the same points."""
    return [
        math.prod(other for other in points if other != point)
        * pow(math.prod(other - point for other in points if other != point), -1, PRIME)
        % PRIME
        for point in points
    ]

"""Random numbers from a cryptographic generator. Each call has a key of its own, which is then forgotten."""

import secrets

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from numpy.typing import NDArray

_BLOCK = 1 << 14
"""Words that are drawn at once: few enough for their temporaries to stay in the processor's cache."""
_ZEROS = memoryview(bytes(8 * _BLOCK))


class _Keystream:
    """AES-256 in counter mode, keyed by the operating system."""

    def __init__(self) -> None:
        self._cipher = Cipher(algorithms.AES(secrets.token_bytes(32)), modes.CTR(bytes(16))).encryptor()

    def signed(self, count: int) -> NDArray[np.float64]:
        """Up to ``_BLOCK`` values that are uniform from −1 to 1, each made of 64 bits."""
        words = np.frombuffer(self._cipher.update(_ZEROS[: 8 * count]), np.int64)
        return np.asarray(words * 2.0**-63, np.float64)


def gaussian(count: int, deviation: float) -> NDArray[np.float64]:
    """Independent normal values, by Marsaglia's polar method. Its tails reach 13 deviations."""
    stream, out, filled = _Keystream(), np.empty(count + _BLOCK), 0
    while filled < count:
        pairs = min(count - filled + 4, _BLOCK // 2)
        x, y = stream.signed(2 * pairs).reshape(2, pairs)
        squares = x * x + y * y
        inside = np.flatnonzero((squares < 1) & (squares > 0))
        squares = squares[inside]
        scales = np.sqrt(-2 * np.log(squares) / squares) * deviation
        for coordinate in (x, y):
            np.multiply(coordinate[inside], scales, out=out[filled : filled + len(inside)])
            filled += len(inside)
    return out[:count]


def poisson_sample(count: int, rate: float) -> NDArray[np.intp]:
    """Indices below ``count``, each of which is in the sample with the probability ``rate``, independently."""
    stream = _Keystream()
    draws = [stream.signed(min(count - start, _BLOCK)) for start in range(0, count, _BLOCK)]
    return np.flatnonzero(np.abs(np.concatenate(draws)) <= rate)

"""Opens a round's sum: rebuilds the secrets from the revealed shares, removes the masks and decodes."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedmill_client.errors import Invalid
from fedmill_client.wire.secure import shamir
from fedmill_client.wire.secure.crypto import AgreementKey
from fedmill_client.wire.secure.encoding import Encoding
from fedmill_client.wire.secure.masks import Masks
from fedmill_client.wire.secure.messages import seed_hash
from fedmill_client.wire.secure.terms import Group

Reveals = Mapping[str, Mapping[str, Mapping[str, str]]]
"""By site, the ``seeds`` and ``mask_keys`` that it revealed its shares of, by their owners."""


class WrongShare(Invalid):
    """A secret's shares do not give the secret that its owner offered."""

    def __init__(self, owner: str, secret: str, holders: Collection[str]) -> None:
        super().__init__(
            f"the shares of the {secret} of {owner} do not match its offer: either {owner} dealt wrong ones, "
            f"or one of {', '.join(holders)} revealed a wrong one"
        )
        self.owner = owner


class Opening:
    def __init__(
        self, encoding: Encoding, sharers: Collection[str], uploads: Collection[str], reveals: Reveals
    ) -> None:
        self._encoding, self._uploads = encoding, sorted(uploads)
        self._masks = Masks(self._left_over(sharers, reveals))
        self.weight = sum(encoding.weights[site] for site in uploads)
        """The sum of the weights in a sum of integers."""
        shares = sum(encoding.share(site) for site in uploads)
        self._rescale = 1 / Fraction(shares) if encoding.terms.rule == "mean" else Fraction(1)

    def sum(self, name: str, start: int, size: int, rows: Iterable[Any]) -> NDArray[Any]:
        """Those values of the sum, from each upload's bytes for them.

        Floats are float64, and a mean is rescaled to the sites that uploaded. Integers are exact.
        """
        slot, units = self._encoding.slots[name], self.units(name, start, size, rows)
        if slot.group == "integers":
            return units
        values = units.astype(np.float64) if units.dtype == object else units
        return scaled(values, float(self._rescale), slot.scale.step)

    def units(self, name: str, start: int, size: int, rows: Iterable[Any]) -> NDArray[Any]:
        """The same as whole numbers of the tensor's step, before any rounding or rescaling."""
        ring = self._encoding.slots[name].scale.ring
        total, count = ring.zeros(size), 0
        for row in rows:
            np.add(total, ring.digits(row), out=total)
            count += 1
        if count != len(self._uploads):
            raise ValueError(f"the masks of {len(self._uploads)} uploads do not cancel in a sum of {count}")
        self._masks.apply(ring, total, self._encoding.span(name, start, size)[0])
        return ring.integers(ring.stored(total))

    @property
    def rounding_bound(self) -> float:
        """The most by which a float of ``sum`` can differ from the exact result.

        An exact sum has a rounding to float64 on top, like any other.
        """
        bound = max(map(self._error, self._encoding.scales), default=Fraction(0)) * self._rescale
        return math.nextafter(float(bound), math.inf) if bound else 0.0

    def _error(self, group: Group) -> Fraction:
        """Each site rounds once to the step, and before that its delta to float32 or float64."""
        encoding, terms = self._encoding, self._encoding.terms
        step = Fraction(2) ** encoding.scales[group].step
        relative = Fraction(1, 1 << 50) + (Fraction(1, 1 << 24) if group == "weights" else 0)
        if terms.rule == "sum":
            return len(self._uploads) * step / 2
        if terms.rule == "private":
            return len(self._uploads) * (step + 2 * relative * Fraction(terms.clip_norm or 0))
        # The norm that a site clips by has the delta's rounding in it too.
        relative *= 2 if terms.clip_norm else 1
        bounds = [bound for site in self._uploads if (bound := encoding.bound(site, group))]
        return len(bounds) * step / 2 + relative * sum(bounds)

    def _left_over(self, sharers: Collection[str], reveals: Reveals) -> Iterator[tuple[bytes, int]]:
        """What cancels each upload's own mask, and those that it shares with a site that did not upload."""
        offers = self._encoding.offers
        holders = sorted(reveals)[: self._encoding.terms.threshold(len(offers))]

        def rebuild(kind: str, owner: str, public: Callable[[bytes], str], offered: str) -> bytes:
            shares = {offers.point(site): bytes.fromhex(reveals[site][kind][owner]) for site in holders}
            secret = shamir.join(shares)
            if secret is None or public(secret) != offered:
                raise WrongShare(owner, "seed" if kind == "seeds" else "mask key", holders)
            return secret

        for site in self._uploads:
            yield offers.self_mask(rebuild("seeds", site, seed_hash, offers[site].seed_hash), site), -1
        for gone in sorted({*sharers} - {*self._uploads}):
            secret = rebuild(
                "mask_keys", gone, lambda secret: AgreementKey(secret).public, offers[gone].mask_key
            )
            key = AgreementKey(secret)
            yield from (offers.pair_mask(key, gone, site) for site in self._uploads)


def scaled(
    values: NDArray[Any], factor: float, exponent: int, out: NDArray[np.float64] | None = None
) -> NDArray[np.float64]:
    """values · factor · 2^exponent in float64, also where that power alone is beyond float64."""
    mantissa, more = math.frexp(factor)
    exponent += more
    result: NDArray[np.float64]
    with np.errstate(over="ignore"):
        if abs(exponent) < 1000:
            result = np.multiply(values, math.ldexp(mantissa, exponent), out=out, dtype=np.float64)
        else:
            result = np.asarray(np.ldexp(values, exponent - 1, out=out, dtype=np.float64))
            result *= 2 * mantissa
    return result

"""The ring and the scale of each tensor in a secure round, which follow from the spec and the offers alone."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from fractions import Fraction

from fedmill_client.errors import Invalid, TensorMismatch
from fedmill_client.wire.dtypes import BITS
from fedmill_client.wire.header import Header, Layout, Shape, build_header, in_byte_order
from fedmill_client.wire.secure.messages import Offers
from fedmill_client.wire.secure.rings import Ring
from fedmill_client.wire.secure.terms import Group, Terms

NARROW_BITS, FEWEST_BITS = 12, 8
"""The bits that every site's delta must keep for the narrow ring to be used, and that a site's own must keep at all."""
EXACT_RING, EXACT_FRACTION_BITS = Ring(256), 128
EXACT_LIMIT = 2.0**118
"""512 floats below this add up to less than 2^127."""
ROOM = 1 - Fraction(1, 1 << 20)
"""The share of a ring's half that a sum may fill. The rest, 2,048 steps or more, takes the roundings."""


@dataclass(frozen=True)
class Scale:
    """One unit of the ring stands for 2^``step``."""

    ring: Ring
    step: int = 0


@dataclass(frozen=True)
class Slot:
    """A tensor in the masked file. ``offset`` counts bytes from the start of the file's data."""

    group: Group
    scale: Scale
    count: int
    offset: int


class Encoding:
    def __init__(self, terms: Terms, layout: Layout, offers: Offers) -> None:
        self.terms, self.offers = terms, offers
        self.weights = {offer.site: offer.examples if terms.is_weighted else 1 for offer in offers}
        self._total = sum(self.weights.values())
        groups = {name: terms.group(name, dtype) for name, (dtype, _) in layout.items()}
        self.scales = {group: self._float_scale(group) for group in {*groups.values()} - {"integers"}}
        scales = {
            name: self.scales.get(groups[name]) or self._integer_scale(dtype)
            for name, (dtype, _) in layout.items()
        }
        counts = {name: math.prod(shape) for name, (_, shape) in layout.items()}
        self._stored = in_byte_order({name: _stored(scales[name].ring, counts[name]) for name in layout})
        self.slots: dict[str, Slot] = {}
        offset = 0
        for name in self._stored:
            self.slots[name] = Slot(groups[name], scales[name], counts[name], offset)
            offset += counts[name] * scales[name].ring.width

    def share(self, site: str) -> Fraction:
        """What the site multiplies its float deltas by."""
        return Fraction(self.weights[site], self._total) if self.terms.rule == "mean" else Fraction(1)

    def bound(self, site: str, group: Group) -> Fraction:
        """Under a mean, what the site's weighted deltas in that group stay below."""
        exponent = self.offers[site].exponents.get(group)
        return Fraction(0) if exponent is None else self.share(site) * Fraction(2) ** exponent

    def starved_group(self, site: str) -> Group | None:
        """A group in which others' deltas are so much larger that too little would be left of this site's."""
        for group, scale in sorted(self.scales.items()):
            if self.terms.rule == "mean" and not self._keeps(site, group, scale, FEWEST_BITS):
                return group
        return None

    def span(self, name: str, start: int, size: int) -> tuple[int, int]:
        """The offset in the file's data, and the length, of the bytes of those values."""
        slot = self.slots[name]
        return slot.offset + start * slot.scale.ring.width, size * slot.scale.ring.width

    def header(self, sharers: Collection[str]) -> tuple[bytes, Header]:
        return build_header(self._stored, {"sharers": self.offers.sharers_digest(sharers)})

    def check(self, header: Header, sharers: Collection[str]) -> None:
        """Refuses a file that is not a masked upload of this round."""
        if header.metadata != {"sharers": self.offers.sharers_digest(sharers)}:
            raise Invalid(
                "a masked upload's metadata must hold just `sharers`, the digest of this round's sharers"
            )
        for name in header.entries.keys() - self.slots.keys():
            raise TensorMismatch(f"tensor {name!r} is not one that this round sums", tensor=name)
        data_start = min(entry.start for entry in header.entries.values())
        for name, (dtype, shape) in self._stored.items():
            entry, offset = header.entries.get(name), self.slots[name].offset
            if not entry or (entry.dtype, entry.shape, entry.start - data_start) != (dtype, shape, offset):
                raise TensorMismatch(
                    f"the masked tensor {name!r} must be {dtype} {list(shape)}, at byte {offset} of the data",
                    tensor=name,
                )

    def _float_scale(self, group: Group) -> Scale:
        if self.terms.rule == "sum":
            return Scale(EXACT_RING, -EXACT_FRACTION_BITS)
        if self.terms.rule == "private":
            assert self.terms.clip_norm is not None
            return _fit(len(self.offers) * Fraction(self.terms.clip_norm), 32 if group == "weights" else 64)
        bound = sum((self.bound(site, group) for site in self.weights), Fraction(0))
        narrow = _fit(bound, 32)
        if group == "weights" and all(self._keeps(site, group, narrow, NARROW_BITS) for site in self.weights):
            return narrow
        return _fit(bound, 64)

    def _keeps(self, site: str, group: Group, scale: Scale, bits: int) -> bool:
        return not 0 < self.bound(site, group) < Fraction(2) ** (scale.step + bits)

    def _integer_scale(self, dtype: str) -> Scale:
        """A delta is below 2^bits of its type in size, and a sum has a sign."""
        return Scale(Ring(64 * math.ceil((BITS[dtype] + self._total.bit_length() + 1) / 64)))


def _fit(bound: Fraction, bits: int) -> Scale:
    """The finest scale at which a sum of that size fits the ring."""
    if not bound:
        return Scale(Ring(bits))
    least = bound / (ROOM * 2 ** (bits - 1))
    step = least.numerator.bit_length() - least.denominator.bit_length()
    return Scale(Ring(bits), step if least <= Fraction(2) ** step else step + 1)


def _stored(ring: Ring, count: int) -> tuple[str, Shape]:
    return ("U64", (count, ring.bits // 64)) if ring.is_wide else (f"U{ring.bits}", (count,))

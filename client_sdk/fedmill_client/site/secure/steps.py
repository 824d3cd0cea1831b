"""A site's steps through one round, with every check of what the coordinator tells it. No I/O.

These are rounds 0 to 4 of Bonawitz et al. (2017), figure 4, with the parts against active adversaries.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from fedmill_client.errors import Invalid
from fedmill_client.wire.header import Layout
from fedmill_client.wire.secure import crypto, shamir
from fedmill_client.wire.secure.crypto import AgreementKey, Identity
from fedmill_client.wire.secure.encoding import FEWEST_BITS, Encoding
from fedmill_client.wire.secure.masks import Masks
from fedmill_client.wire.secure.messages import MAX_SITES, Offer, Offers, seed_hash
from fedmill_client.wire.secure.terms import Terms

Held = Mapping[str, str]
"""By sharer, this site's share of its seed followed by that of its mask key, in hex."""


class Withdrawal(Invalid):
    """Why the site goes no further in this round. The operator is told, so it holds nothing of the data."""


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise Withdrawal(otherwise)


@dataclass(frozen=True)
class Secrets:
    """One round's, in hex."""

    seed: str = field(repr=False)
    box_key: str = field(repr=False)
    mask_key: str = field(repr=False)

    @classmethod
    def fresh(cls) -> Self:
        return cls(*(crypto.new_secret().hex() for _ in range(3)))

    def offer(
        self, identity: Identity, site: str, context: str, examples: int, exponents: Mapping[str, int]
    ) -> Offer:
        box_key, mask_key = (AgreementKey(bytes.fromhex(key)).public for key in (self.box_key, self.mask_key))
        committed = seed_hash(bytes.fromhex(self.seed))
        offer = Offer(site, identity.public, box_key, mask_key, committed, examples, exponents, context)
        return offer.signed(identity)


def checked_offers(own: Offer, terms: Terms, listed: Any) -> Offers:
    """The list, if it is sound in itself. Whose the identities are is for the roster to say."""
    require(
        isinstance(listed, list) and len(listed) <= MAX_SITES, f"the offers are no list of up to {MAX_SITES}"
    )
    try:
        offers = Offers(map(Offer.parse, listed))
    except Invalid as error:
        raise Withdrawal(error.detail) from None
    require(own in list(offers), "the list of offers lacks this site's own, or holds it changed")
    require(not (twice := _repeated(offers.sites)), f"the list of offers names {named(twice)} twice")
    repeated = _repeated(key for offer in offers for key in offer.keys)
    copies = [offer.site for offer in offers if repeated & {*offer.keys}]
    require(not copies, f"a key stands twice in the offers of {named(copies)}")
    forged = [offer.site for offer in offers if not offer.is_signed()]
    require(not forged, f"the signature does not hold on the offer of {named(forged)}")
    others = [offer.site for offer in offers if offer.context != own.context]
    require(
        not others, f"another round, model, spec or request than this site's was given to {named(others)}"
    )
    threshold = terms.threshold(len(offers))
    require(len(offers) >= threshold, f"there are {len(offers)} offers, and the threshold is {threshold}")
    return offers


class Participant:
    """A site among a list of offers that it has checked."""

    def __init__(
        self, site: str, identity: Identity, secrets: Secrets, terms: Terms, layout: Layout, offers: Offers
    ) -> None:
        self.site, self.offers, self.encoding = site, offers, Encoding(terms, layout, offers)
        self._identity, self._secrets, self._threshold = identity, secrets, terms.threshold(len(offers))
        box_key, mask_key = (AgreementKey(bytes.fromhex(key)) for key in (secrets.box_key, secrets.mask_key))
        self._agreed: dict[str, bytes] = {}
        self._pair_masks: dict[str, tuple[bytes, int]] = {}
        for other in (name for name in offers.sites if name != site):
            try:
                self._agreed[other] = box_key.agree(offers[other].box_key)
                self._pair_masks[other] = offers.pair_mask(mask_key, site, other)
            except Invalid as error:
                raise Withdrawal(f"in the offer of {other}, {error.detail}") from None

    def deal(self) -> tuple[dict[str, str], str]:
        """A box for every other site, and the shares that this one keeps of its own secrets."""
        starved = self.encoding.starved_group(self.site)
        require(
            not starved,
            f"other sites' deltas of the {starved} are so much larger that this site's would keep under "
            f"{FEWEST_BITS} bits; one of them has probably diverged",
        )
        seeds, keys = (
            shamir.split(bytes.fromhex(secret), self._threshold, len(self.offers))
            for secret in (self._secrets.seed, self._secrets.mask_key)
        )
        shares = {site: seed + key for site, seed, key in zip(self.offers.sites, seeds, keys, strict=True)}
        boxes = {
            other: crypto.seal(self.offers.box_key(agreed, self.site, other), shares[other])
            for other, agreed in self._agreed.items()
        }
        return boxes, shares[self.site].hex()

    def open_boxes(self, boxes: Any, own_shares: str) -> Held:
        require(_maps_text(boxes), "the boxes are no object of names and hex")
        strangers = boxes.keys() - self._agreed.keys()
        require(
            not strangers, f"there is a box from {named(strangers)}, which is no other site with an offer"
        )
        opened = {
            sender: crypto.unseal(self.offers.box_key(self._agreed[sender], sender, self.site), box) or b""
            for sender, box in boxes.items()
        }
        shut = [sender for sender, shares in opened.items() if len(shares) != 2 * shamir.SHARE_BYTES]
        require(not shut, f"the box from {named(shut)} does not open")
        held = {sender: shares.hex() for sender, shares in opened.items()} | {self.site: own_shares}
        require(
            len(held) >= self._threshold, f"{len(held)} sites shared, and the threshold is {self._threshold}"
        )
        return held

    def masks(self, sharers: Collection[str]) -> Masks:
        pairs = [self._pair_masks[other] for other in sharers if other != self.site]
        return Masks([(self.offers.self_mask(bytes.fromhex(self._secrets.seed), self.site), 1), *pairs])

    def checked_uploads(self, listed: Any, held: Held) -> list[str]:
        require(
            isinstance(listed, list) and all(isinstance(site, str) for site in listed),
            "the uploads are no list",
        )
        require(not (twice := _repeated(listed)), f"the list of uploads names {named(twice)} twice")
        require(self.site in listed, "the list of uploads lacks this site, which has uploaded")
        strangers = {*listed} - held.keys()
        require(not strangers, f"the list of uploads holds {named(strangers)}, which did not share")
        count = len(listed)
        require(count >= self._threshold, f"{count} sites uploaded, and the threshold is {self._threshold}")
        return sorted(listed)

    def confirmation(self, uploads: Collection[str]) -> str:
        return self.offers.confirmation(self._identity, uploads)

    def reveal(self, uploads: Collection[str], confirmations: Any, held: Held) -> dict[str, dict[str, str]]:
        """For each sharer one kind of share, never both. ``uploads`` is the list that this site confirmed."""
        require(_maps_text(confirmations), "the confirmations are no object of names and hex")
        strangers = confirmations.keys() - {*uploads}
        require(not strangers, f"the uploads are confirmed by {named(strangers)}, which is not among them")
        others = [
            site
            for site, signed in confirmations.items()
            if not self.offers.is_confirmed(site, uploads, signed)
        ]
        require(not others, f"the confirmation of {named(others)} is not of this site's list of uploads")
        count = len(confirmations)
        require(count >= self._threshold, f"{count} sites confirmed, and the threshold is {self._threshold}")
        cut = 2 * shamir.SHARE_BYTES
        return {
            "seeds": {site: held[site][:cut] for site in sorted(held) if site in uploads},
            "mask_keys": {site: held[site][cut:] for site in sorted(held) if site not in uploads},
        }


def _maps_text(document: Any) -> bool:
    return isinstance(document, dict) and all(isinstance(value, str) for value in document.values())


def _repeated(items: Iterable[str]) -> set[str]:
    return {item for item, count in Counter(items).items() if count > 1}


def named(sites: Collection[str]) -> str:
    """The names may be a hostile coordinator's, and go into logs."""
    shown = [site if site.isprintable() else repr(site) for site in sorted(sites)[:5]]
    return ", ".join(site[:64] for site in shown) + (f" and {len(sites) - 5} more" if len(sites) > 5 else "")

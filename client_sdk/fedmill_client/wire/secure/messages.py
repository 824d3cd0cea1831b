"""A round's context and offers, and every digest, key and signature that is bound to them."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Self

from fedmill_client.errors import Invalid
from fedmill_client.wire.header import Layout
from fedmill_client.wire.secure import crypto
from fedmill_client.wire.secure.canonical import digest
from fedmill_client.wire.secure.crypto import KEY_BYTES, SIGNATURE_BYTES, AgreementKey, Identity

MAX_SITES = 300
ROUND_ID_BYTES = 16
SCALED_GROUPS = ("weights", "float64", "buffers", "auxiliary")
"""The groups of tensors for each of which an offer can have an exponent."""
EXPONENTS = range(-1100, 1025)
CONTEXT_FIELDS = (
    *("secure_round", "kind", "project", "run", "run_id", "round", "rounds", "completed_rounds"),
    *("model", "model_sha256", "model_size", "spec", "config", "frozen", "local", "buffers"),
    *("compression", "contract", "analysis_id", "request"),
)
"""Whatever a site's code may go by. A coordinator could silence a site through any that it alone was given."""


def threshold(offers: int, min_sites: int, colluders: int) -> int:
    """Above half of the offers and colluders, so that two different lists cannot both be confirmed."""
    return max(min_sites, colluders + 2, (offers + colluders) // 2 + 1)


def context(task: Mapping[str, Any], layout: Layout) -> str:
    """The digest of all that must be the same at every site. ``layout`` is that of the tensors that are sent."""
    data = task.get("data") and {key: value for key, value in task["data"].items() if key != "uri"}
    shared = {name: task.get(name) for name in CONTEXT_FIELDS}
    return digest("context", shared, data, layout, list(_keys_in_order([*shared.values(), data])))


def _keys_in_order(value: Any) -> Iterator[str]:
    """A digest sorts keys, but a site goes by their order: that of the data's fields is that of its columns."""
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield key
            yield from _keys_in_order(item)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _keys_in_order(item)


def seed_hash(seed: bytes) -> str:
    return digest("seed", seed.hex())


def is_hex(value: object, size: int) -> bool:
    """Whether it is that many bytes in lower-case hex, so that equal bytes are equal text."""
    return isinstance(value, str) and len(value) == 2 * size and bool(re.fullmatch("[0-9a-f]*", value))


@dataclass(frozen=True)
class Offer:
    site: str
    identity: str
    box_key: str
    mask_key: str
    seed_hash: str
    examples: int
    exponents: Mapping[str, int]
    """For each group, an e such that all of the site's deltas are below 2^e. None is sent for all zeros."""
    context: str
    signature: str = ""

    @classmethod
    def parse(cls, document: Any) -> Self:
        names = [field.name for field in fields(cls)]
        if not isinstance(document, Mapping) or set(document) != set(names):
            raise Invalid(f"an offer is an object with exactly the fields {', '.join(names)}")
        offer = cls(**document)
        if not (isinstance(offer.site, str) and re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}", offer.site)):
            raise Invalid("an offer's site must be a site's name")
        for name in ("identity", "box_key", "mask_key", "seed_hash", "context", "signature"):
            if not is_hex(document[name], size := SIGNATURE_BYTES if name == "signature" else KEY_BYTES):
                raise Invalid(
                    f"the {name} in the offer of {offer.site} must be {size} bytes in lower-case hex"
                )
        if type(offer.examples) is not int or not 0 < offer.examples < 1 << 63:
            raise Invalid(f"the examples in the offer of {offer.site} must be a positive integer")
        if not isinstance(offer.exponents, Mapping) or not all(
            group in SCALED_GROUPS and type(exponent) is int and exponent in EXPONENTS
            for group, exponent in offer.exponents.items()
        ):
            raise Invalid(
                f"the exponents in the offer of {offer.site} must map some of {', '.join(SCALED_GROUPS)} "
                f"to integers from {EXPONENTS[0]} to {EXPONENTS[-1]}"
            )
        return offer

    def to_json(self) -> dict[str, Any]:
        return {**vars(self), "exponents": dict(self.exponents)}

    @property
    def keys(self) -> tuple[str, str, str]:
        return self.identity, self.box_key, self.mask_key

    def signed(self, identity: Identity) -> Self:
        return replace(self, signature=identity.sign("offer", self._unsigned()))

    def is_signed(self) -> bool:
        return crypto.is_signed(self.identity, self.signature, "offer", self._unsigned())

    def has_usable_keys(self) -> bool:
        trial = AgreementKey(crypto.new_secret())
        try:
            return all(map(trial.agree, (self.box_key, self.mask_key)))
        except Invalid:
            return False

    def _unsigned(self) -> dict[str, Any]:
        return {name: value for name, value in self.to_json().items() if name != "signature"}


class Offers:
    """A round's list of offers, in the order of the sites' names."""

    def __init__(self, offers: Iterable[Offer]) -> None:
        self._offers = sorted(offers, key=lambda offer: offer.site)
        self.sites = [offer.site for offer in self._offers]
        self._places = {site: place for place, site in enumerate(self.sites)}
        self.digest = digest("offers", self.to_json())

    def __iter__(self) -> Iterator[Offer]:
        return iter(self._offers)

    def __len__(self) -> int:
        return len(self._offers)

    def __getitem__(self, site: str) -> Offer:
        return self._offers[self._places[site]]

    def to_json(self) -> list[dict[str, Any]]:
        return [offer.to_json() for offer in self._offers]

    def point(self, site: str) -> int:
        """Where on every polynomial this site's shares lie."""
        return self._places[site] + 1

    def box_key(self, agreed: bytes, sender: str, recipient: str) -> bytes:
        """Each direction has its own key, so that a box cannot be handed back to its sender."""
        return crypto.derive(agreed, "box", self.digest, sender, recipient)

    def self_mask(self, seed: bytes, site: str) -> bytes:
        return crypto.derive(seed, "self mask", self.digest, site)

    def pair_mask(self, key: AgreementKey, site: str, other: str) -> tuple[bytes, int]:
        """The key of the mask that two sites share, and its sign at ``site``, whose mask key is ``key``."""
        agreed = key.agree(self[other].mask_key)
        return crypto.derive(
            agreed, "pair mask", self.digest, *sorted((site, other))
        ), 1 if site < other else -1

    def sharers_digest(self, sharers: Iterable[str]) -> str:
        return digest("sharers", self.digest, sorted(sharers))

    def confirmation(self, identity: Identity, uploads: Iterable[str]) -> str:
        return identity.sign("confirmation", self.digest, sorted(uploads))

    def is_confirmed(self, site: str, uploads: Iterable[str], signature: str) -> bool:
        return crypto.is_signed(self[site].identity, signature, "confirmation", self.digest, sorted(uploads))

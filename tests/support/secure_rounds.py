"""The sites of a secure round in memory, with no HTTP and no journal."""

import io
from dataclasses import dataclass

import numpy as np

from fedmill_client.site.secure import steps
from fedmill_client.site.secure.deltas import Deltas
from fedmill_client.site.secure.masking import masked_chunks
from fedmill_client.wire.secure import crypto, messages
from fedmill_client.wire.secure.encoding import Encoding
from fedmill_client.wire.secure.opening import Opening
from fedmill_client.wire.secure.terms import Terms
from fedmill_client.wire.tensors import TensorFile

SPEC = {
    "secure": {"min_sites": 3, "colluders": 0, "wait": 60},
    "aggregator": {"type": "mean", "weighted": True},
    "filters": [],
    "privacy": None,
    "frozen": [],
    "buffers": ["*running_*"],
}


class Site:
    """One site's answer to ``task``, which is its JSON. Call the steps in the order in which they stand."""

    def __init__(self, task, model, tensors, examples=1, *, delta=False, name=None, identity=None):
        self.name = name or task["site"]
        self.identity = identity or crypto.Identity(crypto.new_secret())
        self.terms = Terms.of(task["spec"], task["kind"])
        self.layout = self.terms.layout(TensorFile(model or tensors).header.layout)
        deltas, self._deltas = Deltas(self.terms, self.layout, tensors, model, delta), io.BytesIO()
        self._deltas.writelines(deltas.chunks())
        self._magnitude, self.secrets = deltas.magnitude(), steps.Secrets.fresh()
        context = messages.context(task, self.layout)
        self.offer = self.secrets.offer(
            self.identity, self.name, context, examples, self._magnitude.exponents
        )

    def boxes(self, listed):
        offers = steps.checked_offers(self.offer, self.terms, listed)
        self.steps = steps.Participant(
            self.name, self.identity, self.secrets, self.terms, self.layout, offers
        )
        boxes, self._own_shares = self.steps.deal()
        return boxes

    def upload(self, boxes):
        self.held = self.steps.open_boxes(boxes, self._own_shares)
        masks, file = self.steps.masks(self.held), io.BytesIO()
        clip = self._magnitude.clip
        file.writelines(masked_chunks(self._deltas, self.steps.encoding, self.name, clip, self.held, masks))
        return file.getvalue()

    def confirmation(self, uploads):
        self._uploads = self.steps.checked_uploads(uploads, self.held)
        return self.steps.confirmation(self._uploads)

    def shares(self, confirmations):
        return self.steps.reveal(self._uploads, confirmations, self.held)


@dataclass
class Round:
    """What the coordinator holds at the end."""

    encoding: Encoding
    sharers: list[str]
    files: dict[str, bytes]
    reveals: dict[str, dict]

    def open(self):
        return Opening(self.encoding, self.sharers, list(self.files), self.reveals)

    def sums(self, width=1 << 16):
        """Each tensor's sum, flat."""
        opening, sums = self.open(), {}
        data = [memoryview(file)[8 + int.from_bytes(file[:8], "little") :] for file in self.files.values()]
        for name, slot in self.encoding.slots.items():
            tiles = []
            for start in range(0, slot.count or 1, width):
                size = min(width, slot.count - start)
                offset, length = self.encoding.span(name, start, size)
                tiles.append(opening.sum(name, start, size, (one[offset : offset + length] for one in data)))
            sums[name] = np.concatenate(tiles)
        return sums


def play(model, updates, examples=None, *, spec=None, kind="train", delta=False, unshared=(), gone=()):
    """A whole round of ``updates``, by site. Those in ``unshared`` only offer, and those ``gone`` do not upload."""
    task = {"kind": kind, "spec": SPEC | (spec or {})}
    sites = [
        Site(task, model, tensors, (examples or {}).get(name, 1), delta=delta, name=name)
        for name, tensors in updates.items()
    ]
    listed = [site.offer.to_json() for site in sites]
    boxes = {site.name: site.boxes(listed) for site in sites if site.name not in unshared}
    sites = [site for site in sites if site.name in boxes and site.name not in gone]
    files = {site.name: site.upload(addressed_to(site.name, boxes)) for site in sites}
    confirmations = {site.name: site.confirmation(list(files)) for site in sites}
    reveals = {site.name: site.shares(confirmations) for site in sites}
    return Round(sites[0].steps.encoding, list(boxes), files, reveals)


def addressed_to(site, boxes):
    return {sender: sent[site] for sender, sent in boxes.items() if sender != site}

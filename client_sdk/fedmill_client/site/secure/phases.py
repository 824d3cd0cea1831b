"""Takes a site through the phases of one round, from wherever its journal stands."""

import hashlib
import logging
import threading
from collections.abc import Iterator
from contextlib import suppress
from io import BufferedRandom
from typing import Any

from fedmill_client.errors import Conflict, Forbidden, NotFound, PolicyError, Pruned, RunOver, TooLate
from fedmill_client.records import Json, TaskFields
from fedmill_client.site.gate import Gate
from fedmill_client.site.outgoing import Outgoing
from fedmill_client.site.policy.secure import Secure
from fedmill_client.site.receipt import Receipt
from fedmill_client.site.secure import steps
from fedmill_client.site.secure.journal import Journal
from fedmill_client.site.secure.masking import masked_chunks
from fedmill_client.site.secure.steps import Participant, Secrets, Withdrawal, require
from fedmill_client.transport.connection import ENDLESS, path
from fedmill_client.wire.secure.messages import Offer, Offers
from fedmill_client.wire.secure.terms import Terms
from fedmill_client.wire.tensors import CHUNK_BYTES

WAIT_SECONDS = 30
"""Below the idle timeout of the usual proxies."""
GONE = (NotFound, RunOver, Pruned, Forbidden)
"""The run was deleted or restored from a backup, or the site is no longer in it."""

log = logging.getLogger("fedmill_client")


class _Declined(Withdrawal):
    """The site's policy stands against going on."""

    def __init__(self, refusal: PolicyError) -> None:
        super().__init__(refusal.detail)
        self.key = refusal.key


class Phases:
    def __init__(self, gate: Gate, journal: Journal) -> None:
        self._gate, self._journal, self._keyring = gate, journal, journal.keyring
        self._facts = facts = journal.facts
        self.task = TaskFields(facts["task"])
        self._offer, self._terms = Offer.parse(facts["offer"]), Terms.of(self.task["spec"], self.task.kind)
        self._is_offered = "offers" in facts

    def offer(self) -> None:
        """Raises whatever the coordinator has against it."""
        if not self._is_offered:
            self._check_policy(self._facts["figures"])
            entry = {**self._facts["audit"], "exponents": self._offer.exponents}
            self._put("offer", {**self._facts["figures"], "offer": self._offer.to_json()}, entry)
            self._is_offered = True

    def finish(self) -> Receipt:
        """Blocks until the round has ended for this site. What it raises leaves the journal to be taken up again."""
        try:
            if "withdrawal" not in self._facts:
                self._take_part()
            receipt = self._withdraw() if "withdrawal" in self._facts else self._outcome()
        except GONE as error:
            receipt = Receipt(accepted=False, reason=error.detail)
        self._journal.end()
        return receipt

    def _take_part(self) -> None:
        try:
            self.offer()
            site = self._share()
            self._gate.under_policy(lambda: self._upload(site))
            self._confirm(site)
            self._reveal(site)
        except TooLate:
            pass  # The outcome says whether the update counts all the same.
        except (Withdrawal, Conflict) as error:
            key = error.key if isinstance(error, _Declined) else None
            self._journal.record(withdrawal={"key": key, "reason": error.detail[:2000]})

    def _share(self) -> Participant:
        if "offers" in self._facts:
            site = self._among(Offers(map(Offer.parse, self._facts["offers"])))
        else:
            offers = steps.checked_offers(self._offer, self._terms, self._fetch("offers").get("offers"))
            self._check_identities(offers)
            site = self._among(offers)
            boxes, own_shares = site.deal()
            self._journal.record(offers=offers.to_json(), boxes=boxes, own_shares=own_shares)
        if "held" not in self._facts:
            self._put("boxes", {"boxes": self._facts["boxes"]}, {"sites": list(self._facts["boxes"])})
        return site

    def _check_policy(self, figures: Json) -> None:
        """As it is now: the journal may be older than it. ``figures`` are those that have yet to leave."""
        policy, terms = self._gate.policy, self._gate.terms(self.task)
        # An analysis offers 1 in place of its number of rows.
        examples = None if self.task.kind == "analyse" else self._offer.examples
        try:
            policy.check(terms)
            for key in policy.screen(Outgoing("update", examples, **figures), terms).withheld:
                raise PolicyError(f"the site's policy key {key} now withholds a part of this answer", key)
        except PolicyError as refusal:
            raise _Declined(refusal) from None

    def _check_identities(self, offers: Offers) -> None:
        """Under the policy as it is now, which may have changed since the offer."""
        rule = self._gate.policy.rule(Secure)
        others = {offer.site: offer.identity for offer in offers if offer.site != self.task.site}
        if rule and (why := rule.refusal(self._gate.terms(self.task)) or rule.stranger(others)):
            raise _Declined(rule.refuse(why))
        if not (rule and rule.has_roster):
            self._keyring.remember_keys(offers)

    def _upload(self, site: Participant) -> None:
        held = self._facts.get("held")
        if held is None:
            held = site.open_boxes(self._fetch("boxes").get("boxes"), self._facts["own_shares"])
            require(self._journal.has_update, "the update is missing from this site's journal")
        elif not self._journal.has_update:
            return
        self._check_policy({})
        with self._journal.masking() as (update, file):
            digest = hashlib.sha256()
            for chunk in masked_chunks(
                update, site.encoding, site.site, self._facts["clip"], held, site.masks(held)
            ):
                digest.update(chunk)
                file.write(chunk)
            if "held" not in self._facts:
                self._journal.record(held=held, sha256=digest.hexdigest())
            # Two different uploads under the same masks would give away their difference.
            require(
                digest.hexdigest() == self._facts["sha256"], "the update in this site's journal has changed"
            )
            examples, tensors = self._offer.examples, list(site.encoding.slots)
            self._gate.upload(
                self.task,
                path("tasks", self.task.id, "update"),
                _Masked(file),
                {"kind": "update", "masked": True, "examples": examples, "tensors": tensors},
                examples=examples,
                masked=True,
                sha256=digest.hexdigest(),
            )
        self._journal.drop_update()

    def _confirm(self, site: Participant) -> None:
        if "uploads" not in self._facts:
            uploads = site.checked_uploads(self._fetch("uploads").get("uploads"), self._facts["held"])
            if self.task.kind == "analyse":
                self._keyring.pin_sites(self.task.run, self.task.get("run_id"), uploads)
            self._journal.record(uploads=uploads)
        uploads = self._facts["uploads"]
        with suppress(TooLate):  # Enough others have confirmed, and this site's shares may yet be needed.
            self._put("confirmation", {"signature": site.confirmation(uploads)}, {"sites": uploads})

    def _reveal(self, site: Participant) -> None:
        confirmations = self._fetch("confirmations").get("confirmations")
        shares = site.reveal(self._facts["uploads"], confirmations, self._facts["held"])
        self._put("shares", shares, {kind: list(owners) for kind, owners in shares.items()})

    def _withdraw(self) -> Receipt:
        withdrawal = self._facts["withdrawal"]
        reason = withdrawal["reason"]
        log.warning(
            "site %s withdraws from round %s of run %s: %s",
            self.task.site,
            self.task.round,
            self.task.run,
            reason,
        )
        self._journal.drop_update()
        with suppress(Conflict, *GONE):
            self._put("withdrawal", {"reason": reason}, {"declined": withdrawal})
            # The others can open a sum that holds its upload.
            if "sha256" in self._facts and (outcome := self._outcome()).accepted:
                return outcome
        return Receipt(accepted=False, reason=reason)

    def _outcome(self) -> Receipt:
        outcome = self._fetch("outcome")
        if outcome.get("accepted") is True:
            return Receipt(accepted=True, round=outcome.get("round"))
        log.warning("the update of site %s did not count: %s", self.task.site, outcome.get("reason"))
        return Receipt(accepted=False, reason=outcome.get("reason"))

    def _among(self, offers: Offers) -> Participant:
        secrets, identity = Secrets(**self._facts["secrets"]), self._keyring.identity()
        return Participant(self.task.site, identity, secrets, self._terms, self._facts["layout"], offers)

    def _put(self, message: str, body: Json, entry: Json) -> None:
        route = path("tasks", self.task.id, "secure", message)
        self._gate.send(self.task, "PUT", route, body, {**entry, "kind": f"secure_{message}"})

    def _fetch(self, message: str) -> dict[str, Any]:
        route, answer = path("tasks", self.task.id, "secure", message), None
        while answer is None:
            answer = self._gate.connection.call("GET", route, patience=ENDLESS, wait=WAIT_SECONDS)
        return answer if isinstance(answer, dict) else {}


class _Masked:
    """A file that has just been written, as an upload reads it."""

    def __init__(self, file: BufferedRandom) -> None:
        self._file, self.size, self._lock = file, file.tell(), threading.Lock()

    def chunks(self, start: int = 0, end: int | None = None) -> Iterator[memoryview]:
        end = self.size if end is None else end
        for offset in range(start, end, CHUNK_BYTES):
            with self._lock:
                self._file.seek(offset)
                chunk = self._file.read(min(CHUNK_BYTES, end - offset))
            yield memoryview(chunk)
